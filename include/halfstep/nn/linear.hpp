#pragma once

#include <halfstep/ops/matmul.hpp>

#include <optional>

namespace halfstep {

/// For `Linear`.
struct LinearOptions {
  bool bias = true;
  /// Applied in the same pass as the product.
  Nonlinearity activation = Nonlinearity::none;
  /// For the weight. The bias starts at 0.
  Initializer initializer = init::fan_in_uniform();
};

namespace detail {

/// See lora.hpp. Through `apply`, only programs that use one compile its ops.
template <class P, class D>
struct Adapter {
  Parameter<P, D> down, up;
  double alpha, dropout;
  Activation<P, D> (*apply)(const Adapter&, const Activation<P, D>& x, const Activation<P, D>& plain, Nonlinearity);

  void visit(auto&& f) { f("lora_A.weight", down), f("lora_B.weight", up); }
};

}  // namespace detail

/// Maps the last axis from `inputs` to `outputs` features. The weight is [outputs, inputs], as in PyTorch.
template <class P, class D = Cpu>
class Linear {
 public:
  Linear(Index inputs, Index outputs, const LinearOptions& options = {})
      : weight({outputs, inputs}, options.initializer), activation_(options.activation) {
    if (options.bias) bias.emplace(Shape{outputs});
  }

  Activation<P, D> operator()(const Activation<P, D>& x) const {
    const auto y = detail::linear(x, weight, bias ? &*bias : nullptr, state_ ? Nonlinearity::none : activation_);
    return state_ ? state_->apply(*state_, x, y, activation_) : y;
  }

  void visit(auto&& f) { f("weight", weight), f("bias", bias), f("", state_); }

  Parameter<P, D> weight;
  std::optional<Parameter<P, D>> bias;

 private:
  friend detail::Access;
  Nonlinearity activation_;
  std::optional<detail::Adapter<P, D>> state_;
};

}  // namespace halfstep
