#pragma once

#include <halfstep/optim/optimizer_state.hpp>
#include <halfstep/optim/owned.hpp>

namespace halfstep {

/// What the optimizers share. A loss scaler's `step` drives it, and it serves any mix of policies on one context.
class Optimizer {
 public:
  Optimizer(Optimizer&&) = default;
  Optimizer& operator=(Optimizer&&) = default;

  /// The steps that were not skipped. Waits for the device.
  Index updates() const { return state_->updates(); }

  /// The policies of its parameters, such as "bf16" or "fp16 and fp32".
  std::string precision() const { return state_->precision(); }

  /// Multiplies every group's rate from now on, for a schedule of your own.
  void set_lr_factor(double factor);
  double lr_factor() const { return state_->rate_factor; }

  /// From now on, each step that is not skipped also moves an exponential average (EMA) of the weights and running
  /// statistics, on the device. A Trainer evaluates that, and leaves it in the model.
  ///
  /// The average starts at the present weights, and checkpoints and the memory plan include it. Embedding tables are
  /// then updated whole. With sharded replicas, each rank keeps its own part, so all ranks must call this and the next
  /// two.
  void keep_average(const AverageOptions& options = {}) { state_->keep_average(options); }

  /// Gives the model the averaged weights, to evaluate or save, and its own back when the result is dropped. Until
  /// then, a step or a checkpoint is an error.
  [[nodiscard]] AverageScope use_average() { return state_->use_average(); }

  /// Gives it them for good. A further step begins a new average from there.
  void adopt_average() { state_->adopt_average(); }

  /// For Checkpoints, which restores the model first.
  void visit_state(const State& state) { state_->visit_state(state); }

 protected:
  Optimizer(const std::string& name, const detail::ParameterList& parameters, const detail::CommonOptions& options,
            const detail::kernel::UpdateRule& rule);

 private:
  friend detail::Access;
  detail::Owned<detail::OptimizerState> state_;
};

namespace detail {

OptimizerState& state_of(const Optimizer& optimizer);

/// Keeps a constructor that takes any model from standing in for the deleted copy.
template <class Model>
concept NotAnOptimizer = !std::is_base_of_v<Optimizer, Model>;

}  // namespace detail
}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/optim/optimizer.ipp>
#endif
