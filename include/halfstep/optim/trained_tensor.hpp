#pragma once

#include <halfstep/autograd/loss.hpp>
#include <halfstep/autograd/parameter_list.hpp>
#include <halfstep/optim/row_update.hpp>

#include <memory>
#include <string>

namespace halfstep::detail {

/// A parameter as an optimizer holds it.
struct TrainedTensor {
  /// First, so that it finds the parameter gone if nothing else holds that.
  std::shared_ptr<RowUpdate> row_update{};
  std::string path;
  std::shared_ptr<ParameterState> parameter;
  std::shared_ptr<void> claim;  ///< What StepHistory::optimizers refers to.
  const StepKernels* kernels;
  double rate, weight_decay;
  Moments moments{};     ///< Allocated by the first gradient.
  bool reached = false;  ///< By any gradient so far.
  std::shared_ptr<Shard> shard{};
  int moments_made = 0;         ///< Here, or on the shard's owner.
  bool averaged = false;        ///< Likewise.
  Buffer<std::byte> average{};  ///< Of its weights, in the accumulator's type.

  /// A frozen parameter stays as it is.
  bool has_average() const { return averaged && !parameter->frozen; }
  void drop_average() {
    averaged = false;
    average = {};
  }
  bool is_elsewhere() const { return shard && shard->owner != parameter->runtime().options.replicas.rank(); }
};

}  // namespace halfstep::detail
