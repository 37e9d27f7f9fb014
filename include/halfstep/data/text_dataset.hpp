#pragma once

#include <halfstep/data/dataset.hpp>
#include <halfstep/ops/token_batch.hpp>
#include <halfstep/text/tokenizer.hpp>

#include <string>
#include <utility>
#include <vector>

namespace halfstep {

/// Texts, tokenized once, each with a class.
class TextDataset {
 public:
  struct Batch {
    std::vector<std::vector<std::int32_t>> ids;
    std::vector<std::int32_t> labels;
  };

  TextDataset(const Tokenizer& tokenizer, const std::vector<std::string>& texts, std::vector<std::int32_t> labels,
              const EncodeOptions& options)
      : labels_(std::move(labels)) {
    detail::require(texts.size() == labels_.size(), "TextDataset: ", texts.size(), " texts, but ", labels_.size(),
                    " labels");
    ids_.reserve(texts.size());
    for (const std::string& text : texts) {
      ids_.push_back(tokenizer.encode(text, options).ids);
      if (std::ssize(ids_.back()) != options.max_length) continue;
      truncated_ += tokenizer.encode(text, {options.max_length + 1, options.special_tokens}).ids != ids_.back() ? 1 : 0;
    }
  }

  Index size() const { return std::ssize(ids_); }
  const std::vector<std::int32_t>& labels() const { return labels_; }
  /// How many texts were cut to the maximum length.
  Index truncated() const { return truncated_; }

  Batch batch(std::span<const Index> rows) const {
    Batch result;
    for (const Index row : rows) {
      detail::require(row >= 0 && row < size(), "TextDataset: there is no row ", row, " among ", size());
      result.ids.push_back(ids_[row]);
      result.labels.push_back(labels_[row]);
    }
    return result;
  }

 private:
  std::vector<std::vector<std::int32_t>> ids_;
  std::vector<std::int32_t> labels_;
  Index truncated_ = 0;
};

}  // namespace halfstep
