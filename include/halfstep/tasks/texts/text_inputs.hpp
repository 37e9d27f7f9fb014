#pragma once

#include <halfstep/tasks/texts/text_source.hpp>

// From rows to a model's inputs.
namespace halfstep::detail::tasks::text_task {

struct RowEncoder {
  Tokenizer tokenizer;
  BertConfig config;
  Index max_length;
  bool pairs;
  /// For training only.
  std::optional<TargetEncoder> targets{};
  TargetScale to_standard_units{};

  std::vector<Encoding> tokens_of(const std::vector<Row>& rows, int threads) const {
    const EncodeOptions options{.max_length = max_length, .threads = threads};
    std::vector<std::string> firsts;
    std::vector<std::string> seconds;
    for (const Row& row : rows) {
      firsts.push_back(row.text);
      if (pairs) seconds.push_back(row.second_text);
    }
    auto all = pairs ? tokenizer.encode_pair_batch(firsts, seconds, options) : tokenizer.encode_batch(firsts, options);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      if (!rows[i].tokens) continue;
      all[i] = *rows[i].tokens;
      try {
        require_own_tokens(all[i].ids, tokenizer, config);
      } catch (const Error& error) {
        fail(rows[i].place, ": ", error.what());
      }
    }
    return all;
  }
};

/// Texts that are tokenized once, and held in memory.
class EncodedTexts final : public Inputs {
 public:
  void add(const std::vector<Row>& rows, const RowEncoder& encoder, int threads) {
    for (Encoding& text : encoder.tokens_of(rows, threads)) {
      cut_ += text.truncated > 0 ? 1 : 0;
      ids_.push_back(std::move(text.ids));
      type_ids_.push_back(std::move(text.type_ids));
    }
    if (!encoder.targets) return;
    Targets own;
    for (const Row& row : rows)
      encoder.targets->append(
          row.labels, [&] { return row.place; }, own);
    own.values = encoder.to_standard_units(std::move(own.values));
    targets_.classes.insert(targets_.classes.end(), own.classes.begin(), own.classes.end());
    targets_.values.insert(targets_.values.end(), own.values.begin(), own.values.end());
  }

  /// Reads and tokenizes a few thousand rows at a time. `look` sees each.
  void add(const Selection& examples, const RowEncoder& encoder, int threads,
           const std::function<void(const Row&)>& look) {
    constexpr std::size_t together = 4096;
    std::vector<Row> rows;
    examples.source_as<TextSource>().for_each(examples, [&](Index /*number*/, Row row) {
      look(row);
      rows.push_back(std::move(row));
      if (rows.size() == together) add(std::exchange(rows, {}), encoder, threads);
    });
    add(rows, encoder, threads);
  }

  Index size() const override { return std::ssize(ids_); }
  Index size_of(Index row) const override { return std::ssize(ids_[row]); }
  /// How many texts were cut to the maximum length.
  Index cut() const { return cut_; }

  Batch fetch(std::span<const Index> rows, std::optional<Index> /*epoch*/) const override {
    const Index outputs = std::ssize(targets_.values) / size();
    Batch batch;
    for (const Index row : rows) {
      batch.ids.push_back(ids_[row]);
      batch.type_ids.push_back(type_ids_[row]);
      if (!targets_.classes.empty()) batch.classes.push_back(targets_.classes[row]);
      const auto first = targets_.values.begin() + row * outputs;
      batch.values.insert(batch.values.end(), first, first + outputs);
    }
    return batch;
  }

 private:
  std::vector<std::vector<std::int32_t>> ids_;
  std::vector<std::vector<std::int32_t>> type_ids_;
  Targets targets_;
  Index cut_ = 0;
};

/// Texts that stay on disk, and are tokenized a batch at a time.
class StreamedTexts final : public Inputs {
 public:
  StreamedTexts(Selection examples, RowEncoder encoder)
      : examples_(std::move(examples)), encoder_(std::move(encoder)) {}

  Index size() const override { return examples_.size(); }
  Index size_of(Index row) const override { return source().size_of(examples_[row]); }

  Batch fetch(std::span<const Index> rows, std::optional<Index> epoch) const override {
    std::vector<Row> read;
    read.reserve(rows.size());
    for (const Index row : rows) read.push_back(source()[examples_[row]]);
    EncodedTexts texts;
    texts.add(read, encoder_, 1);
    Batch batch = texts.fetch(row_range(0, texts.size()), epoch);
    // The lengths of the others are not known, so the memory plan takes each text for as long as can be.
    const Index longest = most(encoder_.max_length, source().longest_record);
    for (std::size_t i = 0; !epoch && i < batch.ids.size(); ++i) {
      batch.ids[i].resize(longest, batch.ids[i].empty() ? 0 : batch.ids[i][0]);
      batch.type_ids[i].resize(longest);
    }
    return batch;
  }

 private:
  const TextSource& source() const { return examples_.source_as<TextSource>(); }

  Selection examples_;
  RowEncoder encoder_;
};

}  // namespace halfstep::detail::tasks::text_task
