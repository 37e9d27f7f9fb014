#pragma once

#include <halfstep/autograd/tape.hpp>

namespace halfstep::detail {

class OptimizerState;
struct TrainedTensor;

/// Keeps a context's steps the same on all ranks. Only programs with replicas compile what is behind it.
class Team {
 public:
  virtual ~Team() = default;

  /// The sum over the ranks.
  virtual double total(double own) = 0;
  /// The same for floats or doubles on the device.
  virtual void sum_now(void* values, Index count, Index element_bytes) = 0;

  /// If the options ask for it, gives each trainable tensor an owner, and drops what the others need not keep.
  virtual void shard(OptimizerState& optimizer) = 0;
  virtual void keep_own_part(TrainedTensor& tensor) = 0;

  /// Ahead of a step's last backward pass, which is then to report to Pass::after_node.
  virtual void overlap(OptimizerState& optimizer, const Tape& tape, Pass& pass) = 0;
  /// Afterwards the optimizer's gradients and the window's loss are those of all ranks.
  virtual void sum_gradients(OptimizerState& optimizer, const std::shared_ptr<Window>& window) = 0;
  /// After an exception in a step.
  virtual void abandon() = 0;
  /// Sends out the weights that only their owners have updated.
  virtual void publish(OptimizerState& optimizer) = 0;
};

/// While it lives, a context works without the other ranks.
class Alone {
 public:
  explicit Alone(Runtime& runtime) : runtime_(runtime), team_(std::move(runtime.team)) {}
  Alone(const Alone&) = delete;
  Alone& operator=(const Alone&) = delete;
  ~Alone() { runtime_.team = std::move(team_); }

 private:
  Runtime& runtime_;
  std::shared_ptr<Team> team_;
};

}  // namespace halfstep::detail
