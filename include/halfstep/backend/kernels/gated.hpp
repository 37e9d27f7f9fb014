#pragma once

#include <halfstep/backend/kernels/functions.hpp>

namespace halfstep::detail::kernel {

/// out = f(gate) * value, or with `gradient`, the gradients of those two. `value_gradient` may be `gradient`.
template <class T>
struct Gated {
  using Acc = Wide<T>;
  static constexpr Index chunk = 1024;
  Nonlinearity nonlinearity;
  Index rows, width;
  Index stride;  ///< Between the rows of the gate, of the value and of their gradients.
  const T* gate;
  const T* value;
  T* out = nullptr;
  const T* gradient = nullptr;
  T* gate_gradient = nullptr;
  T* value_gradient = nullptr;

  Index tasks() const { return rows * ceil_div(width, chunk); }
  Index task_size() const { return least(width, chunk); }

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void run(Index task) const {
    using V = typename L::V;
    const auto function = static_cast<Function>(nonlinearity);
    // This keeps the functions that are no activations out of the loop.
    if (function < Function::identity || function > Function::sigmoid) __builtin_unreachable();
    const Index pieces = ceil_div(width, chunk);
    const Index row = task / pieces;
    const Index first = task % pieces * chunk;
    for (Index i = first, last = least(width, first + chunk); i < last; i += L::width) {
      const Index left = last - i;
      const Index from = row * stride + i;
      const Index to = row * width + i;
      L::prefetch(gate, from + ahead);
      L::prefetch(value, from + ahead);
      L::prefetch(gradient ? gradient : out, to + ahead);
      const ValueAndSlope<V> opening = evaluate(function, L::load(gate + from, left), Acc(1), Acc(0));
      const V passing = L::load(value + from, left);
      if (gradient) {
        const V g = L::load(gradient + to, left);
        L::store(gate_gradient + from, g * passing * opening.slope, left);
        L::store(value_gradient + from, g * opening.value, left);
      } else {
        L::store(out + to, opening.value * passing, left);
      }
    }
  }
};

}  // namespace halfstep::detail::kernel
