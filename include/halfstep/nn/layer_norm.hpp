#pragma once

#include <halfstep/nn/dropout.hpp>
#include <halfstep/ops/layer_norm.hpp>

namespace halfstep {

/// For `LayerNorm`.
struct LayerNormOptions {
  double epsilon = 1e-5;
  /// Without one, the layer's `bias` has no elements and is not visited.
  bool bias = true;
};

/// Normalises the last axis, with statistics in the accumulator's type.
template <class P, class D = Cpu>
class LayerNorm {
 public:
  explicit LayerNorm(Index width, const LayerNormOptions& options = {})
      : weight({width}, init::constant(1)),
        bias({options.bias ? width : 0}),
        epsilon_(options.epsilon),
        has_bias_(options.bias) {
    detail::require(epsilon_ >= 0, "LayerNorm: epsilon must not be negative, but is ", epsilon_);
  }

  Activation<P, D> operator()(const Activation<P, D>& x) const {
    return detail::layer_norm(x, nullptr, weight, has_bias_ ? &bias : nullptr, {.epsilon = epsilon_});
  }

  /// The norm of dropout(x) + residual, in one pass.
  Activation<P, D> operator()(const Activation<P, D>& x, const Activation<P, D>& residual,
                              const Dropout& drop = Dropout(0)) const {
    return detail::layer_norm(x, &residual, weight, has_bias_ ? &bias : nullptr,
                              {.epsilon = epsilon_, .dropout = drop.rate()});
  }

  void visit(auto&& f) {
    f("weight", weight);
    if (has_bias_) f("bias", bias);
  }

  Parameter<P, D> weight, bias;

 private:
  double epsilon_;
  bool has_bias_;
};

}  // namespace halfstep
