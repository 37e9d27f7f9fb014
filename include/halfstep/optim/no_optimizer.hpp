#pragma once

#include <halfstep/optim/custom_optimizer.hpp>

namespace halfstep {

/// Moves no weight: for using a scaler with an update of your own. Its step checks the gradients and moves the scale.
///
/// `scaler.unscale` turns each view's `gradient` into the true one. Then step, and update unless the result is
/// `skipped()`. A `compute_gradient` is never written, so divide it by the result's `scale()`. After your update,
/// refresh any `compute_weights` with `context.convert`.
class NoOptimizer : public Optimizer {
 public:
  template <detail::NotAnOptimizer Model>
  explicit NoOptimizer(Model& model)
      : Optimizer("NoOptimizer", detail::parameters_of<detail::Use::updates>(model),
                  detail::CommonOptions::of(CustomOptimizerOptions{.lr = 0}), detail::no_rule) {
    detail::OptimizerState& state = detail::state_of(*this);
    for (const detail::TrainedTensor& tensor : state.tensors()) {
      if (!tensor.parameter->statistic)
        state.add_special_update({.policy = tensor.kernels, .own_rule = [](const auto&... /*unused*/) {}});
    }
  }
};

}  // namespace halfstep
