#pragma once

#include <halfstep/backend/kernels/lanes.hpp>

namespace halfstep {

/// The activations that a linear layer can apply in the same pass.
enum class Nonlinearity { none, relu, gelu, gelu_tanh, silu, tanh, sigmoid };

namespace detail::kernel {

/// Starts with Nonlinearity's values.
enum class Function { identity, relu, gelu, gelu_tanh, silu, tanh, sigmoid, exp, log, sqrt, abs, affine, reciprocal };

template <class V>
struct ValueAndSlope {
  V value, slope;
};

/// A function beside its derivative; a caller that inlines it pays only for the one it uses.
/// `affine` is a * x + b and `reciprocal` is a / x.
HALFSTEP_ANY_LANES
template <Function F, class L>
HALFSTEP_HOST_DEVICE HALFSTEP_INLINE ValueAndSlope<typename L::V> evaluate(typename L::V x, typename L::V a,
                                                                           typename L::V b) {
  using V = typename L::V;
  using S = typename L::Scalar;
  const V zero(0), one(1);
  if constexpr (F == Function::relu) {
    return {choose(x < zero, zero, x), choose(x > zero, one, zero)};
  } else if constexpr (F == Function::gelu) {
    const V cdf = normal_cdf(x);
    return {x * cdf, cdf + x * V(S(0.39894228040143267794)) * exp(V(S(-0.5)) * x * x)};
  } else if constexpr (F == Function::gelu_tanh) {
    const V linear(S(1.5957691216057307118)), cubic(S(1.5957691216057307118 * 0.044715));
    const V gate = logistic(x * (linear + cubic * x * x));
    return {x * gate, gate + x * gate * (one - gate) * (linear + V(3) * cubic * x * x)};
  } else if constexpr (F == Function::silu) {
    const V gate = logistic(x);
    return {x * gate, gate * (one + x * (one - gate))};
  } else if constexpr (F == Function::tanh) {
    const V y = tanh(x);
    return {y, one - y * y};
  } else if constexpr (F == Function::sigmoid) {
    const V y = logistic(x);
    return {y, y * (one - y)};
  } else if constexpr (F == Function::exp) {
    const V y = exp(x);
    return {y, y};
  } else if constexpr (F == Function::log) {
    return {log(x), one / x};
  } else if constexpr (F == Function::sqrt) {
    const V y = sqrt(x);
    return {y, V(S(0.5)) / y};
  } else if constexpr (F == Function::abs) {
    return {abs(x), choose(x > zero, one, choose(x < zero, -one, zero))};
  } else if constexpr (F == Function::reciprocal) {
    return {a / x, -a / (x * x)};
  } else {
    return {a * x + b, a};
  }
}

/// out = f(x), or with `gradient`, out = gradient * f'(x). `out` may be `gradient`.
template <class T>
struct Unary : Flat {
  using Acc = Wide<T>;
  Function function;
  const T* x;
  const T* gradient;
  T* out;
  Acc a = 1, b = 0;

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void run(Index task) const {
    apply<L>(task * chunk, end(task));
  }

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void apply(Index first, Index last) const {
    switch (function) {
      case Function::relu: return loop<Function::relu, L>(first, last);
      case Function::gelu: return loop<Function::gelu, L>(first, last);
      case Function::gelu_tanh: return loop<Function::gelu_tanh, L>(first, last);
      case Function::silu: return loop<Function::silu, L>(first, last);
      case Function::tanh: return loop<Function::tanh, L>(first, last);
      case Function::sigmoid: return loop<Function::sigmoid, L>(first, last);
      case Function::exp: return loop<Function::exp, L>(first, last);
      case Function::log: return loop<Function::log, L>(first, last);
      case Function::sqrt: return loop<Function::sqrt, L>(first, last);
      case Function::abs: return loop<Function::abs, L>(first, last);
      case Function::reciprocal: return loop<Function::reciprocal, L>(first, last);
      case Function::identity:
      case Function::affine: return loop<Function::affine, L>(first, last);
    }
  }

  HALFSTEP_ANY_LANES
  template <Function F, class L>
  HALFSTEP_HOST_DEVICE void loop(Index first, Index last) const {
    const typename L::V va(a), vb(b);
    if (gradient == nullptr) {
      for (Index i = first; i < last; i += L::width) {
        L::store(out + i, evaluate<F, L>(L::load(x + i, last - i), va, vb).value, last - i);
      }
      return;
    }
    for (Index i = first; i < last; i += L::width) {
      const auto slope = evaluate<F, L>(L::load(x + i, last - i), va, vb).slope;
      L::store(out + i, slope * L::load(gradient + i, last - i), last - i);
    }
  }
};

}  // namespace detail::kernel
}  // namespace halfstep
