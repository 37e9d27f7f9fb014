#pragma once

#include <halfstep/tensor/tensor.hpp>

#include <compare>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace halfstep::detail::tasks {

/// Names one sequence or image of a batch, whichever model scores it.
struct ItemKey {
  Index example;   ///< The number in the source.
  Index part = 0;  ///< Which of the example's windows or texts.

  auto operator<=>(const ItemKey&) const = default;
};

/// Examples as a model takes them. Each task fills in what it needs.
struct Batch {
  std::vector<std::vector<std::int32_t>> ids{};
  std::vector<std::vector<std::int32_t>> type_ids{};
  HostTensor<std::uint8_t> pixels{};                   ///< [images, height, width, 3].
  std::vector<HostTensor<std::uint8_t>> more_views{};  ///< Of the same images, to average over.

  std::vector<std::int32_t> classes{};    ///< One for each example, or for each token.
  std::vector<float> values{};            ///< [examples, outputs].
  std::vector<std::int32_t> positions{};  ///< Each answer's first and last token.
  std::vector<float> weights{};           ///< Of each example's loss, unless all are 1.
  /// For mixup: the class of the image that each one is blended with, and the weight of that class's loss.
  std::vector<std::int32_t> partner_classes{};
  std::vector<float> partner_weights{};
  /// For a loss that splits its batch itself: the examples in one pass through the model. 0 takes all.
  Index micro_batch = 0;

  /// For scoring: one for each sequence or image.
  std::vector<ItemKey> keys{};
  /// For predicting: the examples that could not be read, each with the reason. A blank stands in for each.
  std::vector<std::pair<Index, std::string>> faults{};
};

/// What several models' or views' logits are averaged as.
enum class Averaging { numbers, softmax, sigmoid };

/// What a model gives for a batch, on the host.
struct Outputs {
  std::vector<float> logits{};      ///< [examples, outputs], or if `per_token`, [tokens, outputs].
  std::vector<float> types{};       ///< [examples, answer types], if the model has those.
  std::vector<float> embeddings{};  ///< [examples, width], if they are wanted.
  bool per_token = false;
  Averaging averaging = Averaging::numbers;
};

/// Examples to train on. Several threads may fetch from them at once.
class Inputs {
 public:
  virtual ~Inputs() = default;

  virtual Index size() const = 0;
  virtual bool differ_in_size() const { return true; }
  /// In tokens.
  virtual Index size_of(Index row) const = 0;
  /// Without an epoch the batch is for the memory plan, and needs only the largest shapes that these rows can have.
  virtual Batch fetch(std::span<const Index> rows, std::optional<Index> epoch) const = 0;

  // As a Dataset.
  Batch batch(std::span<const Index> rows) const { return fetch(rows, std::nullopt); }
  Batch batch(std::span<const Index> rows, Index epoch) const { return fetch(rows, epoch); }
};

}  // namespace halfstep::detail::tasks
