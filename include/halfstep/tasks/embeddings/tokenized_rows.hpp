#pragma once

#include <halfstep/tasks/embeddings/text_rows.hpp>
#include <halfstep/tasks/encoder/text_encoder.hpp>
#include <halfstep/tasks/length_counts.hpp>

namespace halfstep::detail::tasks::embedding_task {

struct TextSettings {
  const TextEncoder& encoder;
  Index max_length;
  std::string prompt;
  int threads;
};

/// Rows as tokens, in a spool. As a data set, it gives the batches that `in_batch_loss` takes.
class TokenizedRows final : public Inputs {
 public:
  struct Text {
    std::vector<std::int32_t> ids;
    std::uint64_t identity;

    static void fields(auto& archive, auto& self) { archive(self.ids, self.identity); }
  };

  /// Takes the first `count` texts of each row.
  TokenizedRows(const Selection& examples, Index count, const TextSettings& settings) : texts_in_row(count) {
    constexpr std::size_t most_bytes = std::size_t{4} << 20;
    std::vector<std::string> waiting;
    std::size_t bytes = 0;
    for (Index row = 0; row < examples.size(); ++row) {
      const TextRow own = examples.source_as<TextRows>()[examples[row]];
      for (Index i = 0; i < count; ++i) bytes += waiting.emplace_back(settings.prompt + own.texts[i]).size() + 256;
      if (bytes < most_bytes && row + 1 < examples.size()) continue;
      add(std::exchange(waiting, {}), settings);
      bytes = 0;
    }
  }

  Index size() const override { return std::ssize(sizes_); }
  Index size_of(Index row) const override { return sizes_[row]; }

  std::vector<Text> operator[](Index row) const {
    std::vector<Text> texts;
    rows_.read(row, 1, [&](Unpacker& record) { record(texts); });
    return texts;
  }

  Batch fetch(std::span<const Index> rows, std::optional<Index> /*epoch*/) const override {
    Batch batch;
    std::vector<std::uint64_t> identities;
    for (const Index row : rows) {
      batch.classes.push_back(static_cast<std::int32_t>(std::ssize(batch.classes) * (texts_in_row - 1)));
      for (Text& text : (*this)[row]) {
        batch.ids.push_back(std::move(text.ids));
        identities.push_back(text.identity);
      }
    }
    batch.values = hide_other_matches(identities);
    return batch;
  }

  const Index texts_in_row;
  Index cut = 0;  ///< Texts that were longer than the maximum.
  LengthCounts lengths;
  Fingerprint fingerprint;

 private:
  void add(const std::vector<std::string>& texts, const TextSettings& settings) {
    std::vector<Encoding> all = settings.encoder.tokenizer.encode_batch(
        texts, {.max_length = settings.max_length, .threads = settings.threads});
    fill_empty(all, settings.encoder.config.info);
    for (Index first = 0; first < std::ssize(all); first += texts_in_row) {
      std::vector<Text> row;
      sizes_.push_back(0);
      for (Encoding& text : std::span(all).subspan(first, texts_in_row)) {
        cut += text.truncated > 0 ? 1 : 0;
        sizes_.back() += static_cast<std::int32_t>(text.ids.size());
        lengths.add(std::ssize(text.ids));
        fingerprint.add(text.ids);
        // Texts are copies if the model cannot tell them apart.
        const std::uint64_t identity = Identity().add_bytes(std::as_bytes(std::span(text.ids))).value();
        row.push_back({.ids = std::move(text.ids), .identity = identity});
      }
      rows_.add(row);
    }
  }

  /// What to add to the logits. A copy of an anchor's positive, and the positive of a copy of it, are no negatives.
  std::vector<float> hide_other_matches(const std::vector<std::uint64_t>& identities) const {
    constexpr float hidden = -30000;
    const Index rows = std::ssize(identities) / texts_in_row;
    std::vector<float> mask;
    mask.reserve(rows * rows * (texts_in_row - 1));
    for (Index own = 0; own < std::ssize(identities); own += texts_in_row) {
      for (Index other = 0; other < std::ssize(identities); other += texts_in_row) {
        for (Index text = 1; text < texts_in_row; ++text) {
          const bool matches =
              identities[other + text] == identities[own + 1] || (text == 1 && identities[other] == identities[own]);
          mask.push_back(matches && other + text != own + 1 ? hidden : 0);
        }
      }
    }
    return mask;
  }

  RecordSpool rows_;
  std::vector<std::int32_t> sizes_;
};

}  // namespace halfstep::detail::tasks::embedding_task
