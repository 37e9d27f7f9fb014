#pragma once

#include <halfstep/optim/trained_tensor.hpp>

namespace halfstep::detail {

class OptimizerState;

/// Keeps a context's steps the same on all ranks. It is the AllReduce that a context with replicas has.
class Reducer : public AllReduce {
 public:
  /// If the options ask for it, gives each trainable tensor an owner, and drops what the others need not keep.
  virtual void shard(OptimizerState& optimizer) = 0;
  virtual void keep_own_part(TrainedTensor& tensor) = 0;
  /// Ahead of a step's last backward pass, which is then to report to Pass::after_node.
  virtual void overlap(OptimizerState& optimizer, const Tape& tape, Pass& pass) = 0;
  /// Afterwards the optimizer's gradients and the accumulated loss are those of all ranks.
  virtual void sum_gradients(OptimizerState& optimizer, const std::shared_ptr<Accumulation>& accumulation) = 0;
  /// After an exception in a step.
  virtual void abandon() = 0;
  /// Sends out the weights that only their owners have updated.
  virtual void publish(OptimizerState& optimizer) = 0;
  /// The same after they have replaced those by their averages.
  virtual void publish_averages(std::span<const TrainedTensor> tensors) = 0;
};

/// Null without replicas.
inline Reducer* reducer_of(const Runtime& runtime) { return static_cast<Reducer*>(runtime.all_reduce.get()); }

}  // namespace halfstep::detail
