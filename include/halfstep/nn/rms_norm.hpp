#pragma once

#include <halfstep/nn/dropout.hpp>
#include <halfstep/ops/layer_norm.hpp>

namespace halfstep {

/// For `RmsNorm`.
struct RmsNormOptions {
  double epsilon = 1e-6;
};

/// Divides the last axis by its root mean square, which is taken in the accumulator's type.
template <class P, class D = Cpu>
class RmsNorm {
 public:
  explicit RmsNorm(Index width, const RmsNormOptions& options = {})
      : weight({width}, init::constant(1)), epsilon_(options.epsilon) {
    detail::require(epsilon_ >= 0, "RmsNorm: epsilon must not be negative, but is ", epsilon_);
  }

  Activation<P, D> operator()(const Activation<P, D>& x) const {
    return detail::layer_norm(x, nullptr, weight, nullptr, {.epsilon = epsilon_, .centres = false});
  }

  /// The norm of dropout(x) + residual, in one pass.
  Activation<P, D> operator()(const Activation<P, D>& x, const Activation<P, D>& residual,
                              const Dropout& drop = Dropout(0)) const {
    return detail::layer_norm(x, &residual, weight, nullptr,
                              {.epsilon = epsilon_, .dropout = drop.rate(), .centres = false});
  }

  void visit(auto&& f) { f("weight", weight); }

  Parameter<P, D> weight;

 private:
  double epsilon_;
};

}  // namespace halfstep
