#pragma once

#include <halfstep/tensor/tensor.hpp>

#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace halfstep::detail::tasks {

/// Examples as a model takes them. Each task fills in what it needs.
struct Batch {
  std::vector<std::vector<std::int32_t>> ids{};
  std::vector<std::vector<std::int32_t>> type_ids{};
  HostTensor<std::uint8_t> pixels{};  ///< [images, height, width, 3].

  std::vector<std::int32_t> classes{};    ///< One for each example.
  std::vector<float> values{};            ///< [examples, outputs].
  std::vector<std::int32_t> positions{};  ///< Each answer's first and last token.

  /// For predicting: the examples that could not be read, each with the reason. A blank stands in for each.
  std::vector<std::pair<Index, std::string>> faults{};
};

/// What a model gives for a batch, on the host.
struct Outputs {
  std::vector<float> logits{};  ///< [examples, outputs], or for questions [tokens, 2].
  std::vector<float> types{};   ///< [examples, answer types], if the model has those.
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
