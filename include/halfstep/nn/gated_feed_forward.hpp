#pragma once

#include <halfstep/nn/linear.hpp>
#include <halfstep/ops/gated.hpp>

namespace halfstep {

/// For `GatedFeedForward`.
struct GatedFeedForwardOptions {
  /// `silu` makes SwiGLU, and `gelu` GeGLU.
  Nonlinearity activation = Nonlinearity::silu;
  bool bias = false;
  Initializer initializer = init::fan_in_uniform();
};

/// down(activation(gate(x)) * up(x)), from `width` features through `hidden` and back (Shazeer, 2020).
template <class P, class D = Cpu>
class GatedFeedForward {
 public:
  GatedFeedForward(Index width, Index hidden, const GatedFeedForwardOptions& options = {})
      : gate(width, hidden, {.bias = options.bias, .initializer = options.initializer}),
        up(width, hidden, {.bias = options.bias, .initializer = options.initializer}),
        down(hidden, width, {.bias = options.bias, .initializer = options.initializer}),
        activation_(options.activation) {}

  Activation<P, D> operator()(const Activation<P, D>& x) const {
    // Named, since the order of the two products decides how their gradients round when they are added.
    const Activation<P, D> opening = gate(x);
    return down(gated(opening, up(x), activation_));
  }

  void visit(auto&& f) {
    f("gate", gate);
    f("up", up);
    f("down", down);
  }

  Linear<P, D> gate, up, down;

 private:
  Nonlinearity activation_;
};

}  // namespace halfstep
