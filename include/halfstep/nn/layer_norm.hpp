#pragma once

#include <halfstep/nn/dropout.hpp>
#include <halfstep/ops/layer_norm.hpp>

namespace halfstep {

struct LayerNormOptions {
  double epsilon = 1e-5;
};

/// Normalises the last axis, with statistics in the accumulator's type.
template <class P, class D = Cpu>
class LayerNorm {
 public:
  explicit LayerNorm(Index width, const LayerNormOptions& options = {})
      : weight({width}, init::constant(1)), bias({width}), epsilon_(options.epsilon) {
    detail::require(epsilon_ >= 0, "LayerNorm: epsilon must not be negative, but is ", epsilon_);
  }

  Activation<P, D> operator()(const Activation<P, D>& x) const {
    return detail::layer_norm(x, nullptr, 0, weight, bias, epsilon_);
  }

  /// The norm of dropout(x) + residual, in one pass.
  Activation<P, D> operator()(const Activation<P, D>& x, const Activation<P, D>& residual,
                              const Dropout& drop = Dropout(0)) const {
    return detail::layer_norm(x, &residual, drop.rate(), weight, bias, epsilon_);
  }

  void visit(auto&& f) { f("weight", weight), f("bias", bias); }

  Parameter<P, D> weight, bias;

 private:
  double epsilon_;
};

}  // namespace halfstep
