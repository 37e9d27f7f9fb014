#pragma once

#include <halfstep/data/dataset.hpp>
#include <halfstep/ops/token_batch.hpp>
#include <halfstep/text/tokenizer.hpp>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

namespace halfstep {

/// Texts or pairs of them, tokenized once, each with a class, with a row of numbers, or with neither.
class TextDataset {
 public:
  struct Batch {
    std::vector<std::vector<std::int32_t>> ids, type_ids;
    std::vector<std::int32_t> labels;
    std::vector<float> targets;  ///< Row after row.
  };

  explicit TextDataset(std::vector<Encoding> encodings) : encodings_(std::move(encodings)) {}

  TextDataset(std::vector<Encoding> encodings, std::vector<std::int32_t> labels)
      : encodings_(std::move(encodings)), labels_(std::move(labels)) {
    detail::require(encodings_.size() == labels_.size(), "TextDataset: ", size(), " texts, but ", labels_.size(),
                    " labels");
  }

  /// `targets` are [texts, outputs].
  TextDataset(std::vector<Encoding> encodings, HostTensor<float> targets)
      : encodings_(std::move(encodings)), targets_(std::move(targets)) {
    const Shape& shape = targets_.shape;
    detail::require(shape.rank() == 2 && shape[0] == size() && shape.elements() == std::ssize(targets_.values),
                    "TextDataset: ", size(), " texts, but targets of shape ", shape, " with ", targets_.values.size(),
                    " values");
  }

  TextDataset(const Tokenizer& tokenizer, const std::vector<std::string>& texts, std::vector<std::int32_t> labels,
              const EncodeOptions& options)
      : TextDataset(tokenizer.encode_batch(texts, options), std::move(labels)) {}

  Index size() const { return std::ssize(encodings_); }
  Index size_of(Index row) const { return std::ssize(encoding(row).ids); }
  const std::vector<std::int32_t>& labels() const { return labels_; }
  const HostTensor<float>& targets() const { return targets_; }

  /// How many texts were cut to the maximum length.
  Index truncated() const {
    return std::count_if(encodings_.begin(), encodings_.end(), [](const Encoding& text) { return text.truncated > 0; });
  }

  Batch batch(std::span<const Index> rows) const {
    Batch result;
    for (const Index row : rows) {
      result.ids.push_back(encoding(row).ids);
      result.type_ids.push_back(encodings_[row].type_ids);
      if (!labels_.empty()) result.labels.push_back(labels_[row]);
      if (targets_.values.empty()) continue;
      const auto first = targets_.values.begin() + row * targets_.shape[1];
      result.targets.insert(result.targets.end(), first, first + targets_.shape[1]);
    }
    return result;
  }

 private:
  const Encoding& encoding(Index row) const {
    detail::require(row >= 0 && row < size(), "TextDataset: there is no row ", row, " among ", size());
    return encodings_[row];
  }

  std::vector<Encoding> encodings_;
  std::vector<std::int32_t> labels_;
  HostTensor<float> targets_{};
};

}  // namespace halfstep
