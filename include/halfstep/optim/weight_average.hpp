#pragma once

#include <halfstep/optim/trained_tensor.hpp>

#include <memory>
#include <span>
#include <utility>

namespace halfstep {

/// For `Optimizer::keep_average`.
struct AverageOptions {
  /// The share of the average that each update keeps.
  double decay = 0.999;
  /// Update n keeps at most (1 + n) / (10 + n), so that a short run's average is not mostly its first weights.
  bool warmup = true;
};

/// While it or a copy lives, a model has its averaged weights.
class AverageScope {
 public:
  AverageScope() = default;

 private:
  friend detail::Access;
  explicit AverageScope(std::shared_ptr<void> swap) : swap_(std::move(swap)) {}

  std::shared_ptr<void> swap_;
};

namespace detail {

/// Ahead of an update. A tensor is constant until its first gradient, so only then does it need an average of its own.
void begin_averages(std::span<TrainedTensor> tensors);

/// After an update, unless the device finds that it was skipped.
void move_averages(std::span<TrainedTensor> tensors, const AverageOptions& options, const kernel::StepRecord* record);

/// Overwrites the weights.
void write_averages(std::span<TrainedTensor> tensors);

/// The same, until the result is dropped. Putting the weights back needs no other rank, so an exception may do it.
std::shared_ptr<void> swap_in_averages(std::span<TrainedTensor> tensors);

}  // namespace detail
}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/optim/weight_average.ipp>
#endif
