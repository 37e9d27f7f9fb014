#pragma once

#include <halfstep/backend/kernels/lanes.hpp>

namespace halfstep::detail::kernel {

enum class Measure { unit_length, log_sum_exp, variance, deviation };

/// One number for each row, or for `unit_length` the row over its length. With `gradient`, it gives the gradient of x,
/// for which it measures the row again. Narrow lanes keep its code short.
template <class T>
struct RowMeasure : Rows {
  using Acc = Wide<T>;
  Measure measure;
  Acc divisor;  ///< Of a variance's sum of squares, or the least one of `unit_length`.
  const T* x;
  const T* gradient;
  T* out;

  enum class Term { difference, square, exponential, product };

  HALFSTEP_ANY_LANES
  template <class Team>
  HALFSTEP_HOST_DEVICE void run(Index row) const {
    using L = typename Team::Narrow;
    using V = typename L::V;
    const Index at = row * width;
    const bool is_unit = measure == Measure::unit_length;
    const bool is_exponential = measure == Measure::log_sum_exp;
    const Acc centre = is_unit ? Acc(0) : is_exponential ? largest<L>(at) : mean<L>(at);
    const Acc total = sum<L>(is_exponential ? Term::exponential : Term::square, at, centre);
    if (!is_unit && gradient == nullptr) {
      const Acc variance = total / divisor;
      const Acc result = is_exponential                 ? centre + log(total)
                         : measure == Measure::variance ? variance
                                                        : sqrt(variance);
      if (L::leader()) out[row] = convert<T>(result);
      return;
    }

    // Each result is its element's term times `factor`, and for a unit's gradient, its own gradient times `inverse`.
    const Acc length = sqrt(total);
    const Acc inverse = 1 / (length < divisor ? divisor : length);
    Acc factor = inverse;
    if (!is_unit) {
      factor = convert<Acc>(gradient[row]) * slope(total);
    } else if (gradient) {
      factor = length < divisor ? Acc(0) : -sum<L>(Term::product, at, 0) * inverse * inverse * inverse;
    }
    for (Index i = 0; i < width; i += L::width) {
      V result = term<L>(is_exponential ? Term::exponential : Term::difference, at + i, width - i, centre) * V(factor);
      if (is_unit && gradient) result = result + L::load(gradient + at + i, width - i) * V(inverse);
      L::store(out + at + i, result, width - i);
    }
  }

  HALFSTEP_HOST_DEVICE Acc slope(Acc total) const {
    if (measure == Measure::log_sum_exp) return 1 / total;
    if (measure == Measure::variance) return 2 / divisor;
    return total == 0 ? Acc(0) : 1 / (sqrt(total) * sqrt(divisor));
  }

  /// An infinite one gives 0, since it cannot be subtracted from itself.
  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE Acc largest(Index at) const {
    const Acc lowest = -math::infinity<Acc>();
    typename L::V lanes(lowest);
    for (Index i = 0; i < width; i += L::width)
      lanes = larger(L::within(L::load(x + at + i, width - i), width - i, lowest), lanes);
    const Acc found = L::max(lanes);
    return math::is_finite(found) ? found : Acc(0);
  }

  /// Taken around the first element, so that equal elements have no variance at all.
  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE Acc mean(Index at) const {
    const Acc first = convert<Acc>(x[at]);
    return first + sum<L>(Term::difference, at, first) / static_cast<Acc>(width);
  }

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE HALFSTEP_INLINE typename L::V term(Term kind, Index at, Index left, Acc centre) const {
    const auto difference = L::load(x + at, left) - typename L::V(centre);
    if (kind == Term::exponential) return exp(difference);
    if (kind == Term::product) return difference * L::load(gradient + at, left);
    return kind == Term::square ? difference * difference : difference;
  }

  /// In blocks, so that a long row's later terms are not lost beside the sum.
  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE Acc sum(Term kind, Index at, Acc centre) const {
    constexpr Index block = 1024;
    double total = 0;
    for (Index first = 0; first < width; first += block) {
      typename L::V lanes(0);
      for (Index i = first; i < least(width, first + block); i += L::width)
        lanes = lanes + L::within(term<L>(kind, at + i, width - i, centre), width - i, 0);
      total += L::sum(lanes);
    }
    return static_cast<Acc>(total);
  }
};

}  // namespace halfstep::detail::kernel
