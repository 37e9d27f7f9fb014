#pragma once

#include <halfstep/backend/kernels/elementwise.hpp>

// The elementwise functions that take little of a step. They share one kernel on narrow lanes, which keeps builds
// short, and keeps their calls and registers out of the loops of Unary and Binary.
namespace halfstep::detail::kernel {

using math::cos;
using math::pow;
using math::sin;

enum class Formula {
  maximum,
  minimum,
  less,
  less_equal,
  equal,
  not_equal,
  select,
  clamp,
  power,
  square,
  rsqrt,
  sin,
  cos
};

/// out = f(x, y) with broadcasting, or with `gradient`, out = gradient * df/d(operand `side`). A gradient that does not
/// pass is replaced by 0 and never multiplied by it, since it may be infinite.
template <class T>
struct Pointwise : Walk {
  using Acc = Wide<T>;
  Formula formula;
  const T* operands[2] = {};
  /// Stand for the operands that are null. They are also the bounds of `clamp`.
  Acc numbers[2] = {};
  const T* condition = nullptr;  ///< Of the result's shape. `select` gives y where it is 0, and otherwise x.
  const T* gradient = nullptr;
  int side = 0;
  T* out = nullptr;
  Acc* wide_out = nullptr;  ///< In place of `out`.

  HALFSTEP_ANY_LANES
  template <class Team>
  HALFSTEP_HOST_DEVICE void run(Index task) const {
    using L = typename Team::Narrow;
    using V = typename L::V;
    const Run r = locate(task);
    for (Index i = 0; i < r.length; i += L::width) {
      const Index left = r.length - i;
      const V x = operand<L>(0, r, i);
      const V y = operand<L>(1, r, i);
      const V test = condition ? L::load(condition + r.flat + i, left) : V(1);
      const V result = gradient ? passed(L::load(gradient + r.flat + i, left), x, y, test) : value(x, y, test);
      if (wide_out) {
        L::store(wide_out + r.flat + i, result, left);
      } else {
        L::store(out + r.flat + i, result, left);
      }
    }
  }

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE HALFSTEP_INLINE typename L::V operand(int which, const Run& r, Index i) const {
    using V = typename L::V;
    if (operands[which] == nullptr) return V(numbers[which]);
    const T* const first = operands[which] + r.offset[which];
    return r.step[which] == 0 ? V(convert<Acc>(*first)) : L::load(first + i, r.length - i);
  }

  /// A NaN stays one.
  HALFSTEP_ANY_LANES
  template <class V>
  HALFSTEP_HOST_DEVICE HALFSTEP_INLINE V clamped(const V& x) const {
    const V low(numbers[0]), high(numbers[1]);
    return choose(x < low, low, choose(x > high, high, x));
  }

  HALFSTEP_ANY_LANES
  template <class V>
  HALFSTEP_HOST_DEVICE HALFSTEP_INLINE V value(const V& x, const V& y, const V& test) const {
    const V zero(0), one(1);
    const V tie = choose(x == y, x, x + y);  // If neither is larger and they differ, one is NaN, and so is their sum.
    switch (formula) {
      case Formula::maximum: return choose(x > y, x, choose(x < y, y, tie));
      case Formula::minimum: return choose(x < y, x, choose(x > y, y, tie));
      case Formula::less: return choose(x < y, one, zero);
      case Formula::less_equal: return choose(x < y, one, choose(x == y, one, zero));
      case Formula::equal: return choose(x == y, one, zero);
      case Formula::not_equal: return choose(x == y, zero, one);
      case Formula::select: return choose(test == zero, y, x);
      case Formula::clamp: return clamped(x);
      case Formula::power: return pow(x, y);
      case Formula::square: return x * x;
      case Formula::rsqrt: return one / sqrt(x);
      case Formula::sin: return sin(x);
      case Formula::cos: break;
    }
    return cos(x);
  }

  HALFSTEP_ANY_LANES
  template <class V>
  HALFSTEP_HOST_DEVICE HALFSTEP_INLINE V passed(const V& g, const V& x, const V& y, const V& test) const {
    const V zero(0), one(1);
    switch (formula) {
      case Formula::maximum:
      case Formula::minimum: {
        const bool loses_if_x_is_less = (formula == Formula::maximum) == (side == 0);
        return choose(loses_if_x_is_less ? x < y : x > y, zero, choose(x == y, g * V(Acc(0.5)), g));
      }
      case Formula::select: return side == 0 ? choose(test == zero, zero, g) : choose(test == zero, g, zero);
      case Formula::clamp: return choose(clamped(x) == x, g, zero);
      case Formula::power: {
        const V power = pow(x, side == 0 ? y - one : y);
        if (side == 0) return choose(y == zero, zero, g * y * power);
        const V of_exponent = g * power * log(x);
        return choose(x == zero, choose(y == abs(y), zero, of_exponent), of_exponent);
      }
      case Formula::square: return g * (x + x);
      case Formula::rsqrt: {
        const V inverse = one / sqrt(x);
        return g * V(Acc(-0.5)) * inverse * inverse * inverse;
      }
      case Formula::sin: return g * cos(x);
      case Formula::cos: return -g * sin(x);
      default: return zero;
    }
  }
};

}  // namespace halfstep::detail::kernel
