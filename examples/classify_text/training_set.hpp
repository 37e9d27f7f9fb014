#pragma once

#include <halfstep/data/epoch_order.hpp>

#include "head.hpp"

namespace classify_text {

/// Turns rows into the model's inputs and targets.
struct Encoder {
  hs::Tokenizer tokenizer;
  hs::BertConfig config;
  Classes classes;
  hs::Index max_length;
  bool pairs;

  std::vector<hs::Encoding> texts(const std::vector<Row>& rows, int threads) const {
    const hs::EncodeOptions options{.max_length = max_length, .threads = threads};
    const std::vector<std::string> first = values_of(rows, &Row::text);
    auto all = pairs ? tokenizer.encode_pair_batch(first, values_of(rows, &Row::second_text), options)
                     : tokenizer.encode_batch(first, options);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      if (!rows[i].tokens) continue;
      all[i] = *rows[i].tokens;
      try {
        require_own_tokens(all[i].ids, tokenizer, config);
      } catch (const hs::Error& error) {
        throw hs::Error(rows[i].place + ": " + error.what());
      }
    }
    return all;
  }

  hs::TextDataset labelled(const std::vector<Row>& rows, int threads) const {
    if (config.problem != hs::Problem::single_label) return {texts(rows, threads), targets_of(rows, config)};
    std::vector<std::int32_t> labels;
    labels.reserve(rows.size());
    for (const Row& row : rows) labels.push_back(classes.of(row.labels[0], [&] { return row.place; }));
    return {texts(rows, threads), std::move(labels)};
  }
};

/// The training rows, less a seeded random share that is held out. Small data is tokenized once; large data stays on
/// disk, and is tokenized a batch at a time.
class TrainingSet {
 public:
  /// For rows as they are read. Their tokens take about as much again.
  static constexpr std::size_t most_bytes_in_memory = std::size_t{64} << 20;
  static std::size_t bytes_of(const Row& row) {
    return sizeof row + 64 + row.text.size() + row.second_text.size() + (row.tokens ? 8 * row.tokens->ids.size() : 0);
  }

  /// `leading` are all the rows, if they fit in memory. No row has more tokens than `longest`.
  TrainingSet(Rows rows, const std::vector<Row>& leading, Encoder encoder, hs::Index longest, const Flags& flags)
      : rows_(std::move(rows)),
        encoder_(std::move(encoder)),
        longest_(longest),
        held_out_(std::lround(flags.valid_fraction * static_cast<double>(rows_.size()))),
        order_(rows_.size(), held_out_ > 0, flags.seed, -1, 1, rows_.size()) {
    if (flags.valid_fraction > 0 && (held_out_ == 0 || size() == 0))
      throw hs::Error("--valid-fraction leaves no rows on one side of " + std::to_string(rows_.size()));
    if (std::ssize(leading) == rows_.size()) all_ = encoder_.labelled(leading, flags.threads);
  }

  bool streams() const { return !all_; }
  hs::Index truncated() const { return all_ ? all_->truncated() : 0; }
  hs::Index size() const { return rows_.size() - held_out_; }
  hs::Index size_of(hs::Index row) const { return all_ ? all_->size_of(own(row)) : rows_.size_of(own(row)); }

  hs::TextDataset::Batch batch(std::span<const hs::Index> rows) const {
    std::vector<hs::Index> places;
    std::vector<Row> read;
    for (const hs::Index row : rows) {
      if (!all_) read.push_back(rows_[own(row)]);
      places.push_back(all_ ? own(row) : std::ssize(places));
    }
    return all_ ? all_->batch(places) : encoder_.labelled(read, 1).batch(places);
  }

  /// Streamed texts have not been tokenized yet, so the memory plan takes each for as long as can be.
  hs::TextDataset::Batch at_worst(hs::TextDataset::Batch batch) const {
    for (std::size_t i = 0; !all_ && i < batch.ids.size(); ++i) {
      batch.ids[i].resize(longest_, batch.ids[i].empty() ? 0 : batch.ids[i][0]);
      batch.type_ids[i].resize(longest_);
    }
    return batch;
  }

  std::vector<Row> held_out() const {
    std::vector<Row> rows;
    for (hs::Index i = 0; i < held_out_; ++i) rows.push_back(rows_[order_[i]]);
    return rows;
  }

 private:
  hs::Index own(hs::Index row) const { return order_[held_out_ + row]; }

  Rows rows_;
  Encoder encoder_;
  hs::Index longest_, held_out_;
  hs::detail::EpochOrder order_;
  std::optional<hs::TextDataset> all_;
};

}  // namespace classify_text
