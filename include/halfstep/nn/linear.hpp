#pragma once

#include <halfstep/ops/matmul.hpp>

#include <optional>

namespace halfstep {

struct LinearOptions {
  bool bias = true;
  /// Applied in the same pass as the product.
  Nonlinearity activation = Nonlinearity::none;
  /// For the weight. The bias starts at 0.
  Initializer initializer = init::fan_in_uniform();
};

/// Maps the last axis from `inputs` to `outputs` features. The weight is [outputs, inputs], as in PyTorch.
template <class P, class D = Cpu>
class Linear {
 public:
  Linear(Index inputs, Index outputs, const LinearOptions& options = {})
      : weight({outputs, inputs}, options.initializer), activation_(options.activation) {
    if (options.bias) bias.emplace(Shape{outputs});
  }

  Activation<P, D> operator()(const Activation<P, D>& x) const {
    return detail::linear(x, weight, bias ? &*bias : nullptr, activation_);
  }

  void visit(auto&& f) { f("weight", weight), f("bias", bias); }

  Parameter<P, D> weight;
  std::optional<Parameter<P, D>> bias;

 private:
  Nonlinearity activation_;
};

}  // namespace halfstep
