#pragma once

#include <halfstep/models/text/pretrained.hpp>
#include <halfstep/tasks/length_counts.hpp>
#include <halfstep/tasks/texts/text_source.hpp>

// From rows to a model's inputs.
namespace halfstep::detail::tasks::text_task {

struct RowEncoder {
  Tokenizer tokenizer;
  AnyTextConfig config;
  Index max_length;
  bool pairs;
  /// For training only.
  std::optional<TargetEncoder> targets{};
  TargetScale to_standard_units{};
  std::optional<double> weight_factor{};  ///< If the rows have weights.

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
    fill_empty(all, config.info);
    return all;
  }
};

/// Reads a few thousand rows at a time.
inline void for_each_part(const Selection& examples, const std::function<void(const std::vector<Row>&)>& take) {
  constexpr std::size_t most_rows = 4096;
  constexpr std::size_t most_bytes = std::size_t{8} << 20;
  std::vector<Row> rows;
  std::size_t bytes = 0;
  examples.source_as<TextSource>().for_each(examples, [&](Index /*number*/, Row row) {
    bytes += row.text.size() + row.second_text.size();
    rows.push_back(std::move(row));
    if (rows.size() < most_rows && bytes < most_bytes) return;
    take(rows);
    rows.clear();
    bytes = 0;
  });
  take(rows);
}

/// Training texts that are tokenized once, and held in memory.
class EncodedTexts final : public Inputs {
 public:
  void add(const std::vector<Row>& rows, const RowEncoder& encoder, int threads) {
    for (Encoding& text : encoder.tokens_of(rows, threads)) {
      cut_ += text.truncated > 0 ? 1 : 0;
      ids_.push_back(std::move(text.ids));
      type_ids_.push_back(std::move(text.type_ids));
    }
    if (!encoder.targets) return;
    outputs_ = encoder.targets->outputs();
    std::vector<float> earlier = std::exchange(targets_.values, {});
    for (const Row& row : rows) {
      const auto place = [&] { return row.place; };
      encoder.targets->append(row.labels, place, targets_);
      if (encoder.weight_factor) weights_.push_back(static_cast<float>(*row.weight * *encoder.weight_factor));
    }
    const std::vector<float> scaled = encoder.to_standard_units(std::move(targets_.values));
    earlier.insert(earlier.end(), scaled.begin(), scaled.end());
    targets_.values = std::move(earlier);
  }

  Index size() const override { return std::ssize(ids_); }
  Index size_of(Index row) const override { return std::ssize(ids_[row]); }
  /// How many texts were cut to the maximum length.
  Index cut() const { return cut_; }

  Batch fetch(std::span<const Index> rows, std::optional<Index> /*epoch*/) const override {
    Batch batch;
    for (const Index row : rows) {
      batch.ids.push_back(ids_[row]);
      batch.type_ids.push_back(type_ids_[row]);
      targets_.append_to(batch, row, outputs_);
      if (!weights_.empty()) batch.weights.push_back(weights_[row]);
    }
    return batch;
  }

 private:
  std::vector<std::vector<std::int32_t>> ids_;
  std::vector<std::vector<std::int32_t>> type_ids_;
  Targets targets_;
  std::vector<float> weights_;
  Index outputs_ = 0;
  Index cut_ = 0;
};

/// Training texts that stay on disk, and are tokenized a batch at a time.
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

/// Texts to score. They are tokenized once, and wait in a spool.
class SpooledTexts final : public OrderedInputs {
 public:
  void add(const std::vector<Row>& rows, const RowEncoder& encoder, int threads) {
    const std::vector<Encoding> texts = encoder.tokens_of(rows, threads);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      cut_ += texts[i].truncated > 0 ? 1 : 0;
      lengths_.add(std::ssize(texts[i].ids));
      records_.add(rows[i].id, texts[i].ids, texts[i].type_ids);
    }
  }

  /// How many texts were cut to the maximum length.
  Index cut() const { return cut_; }

  Batch batch(Index first, Index count) const override {
    Batch result;
    records_.read(first, count, [&](Unpacker& record) {
      ExampleId id;
      record(id, result.ids.emplace_back(), result.type_ids.emplace_back());
    });
    return result;
  }

  std::vector<ExampleId> ids(Index first, Index count) const override {
    std::vector<ExampleId> result;
    std::vector<std::int32_t> tokens;
    records_.read(first, count, [&](Unpacker& record) { record(result.emplace_back(), tokens, tokens); });
    return result;
  }

  Batch largest_batch(Index count) const override { return lengths_.largest_batch(count); }

 private:
  RecordSpool records_;
  LengthCounts lengths_;
  Index cut_ = 0;
};

}  // namespace halfstep::detail::tasks::text_task
