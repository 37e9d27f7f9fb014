#pragma once

#include <halfstep/cpu/simd.hpp>
#include <halfstep/numeric/scalar_math.hpp>

// Vector forms of numeric/scalar_math.hpp. Doubles serve gradient checks, so they simply call the standard library.
namespace halfstep::detail::cpu {
inline namespace HALFSTEP_ISA {

template <class T>
Vec<T> log(Vec<T> x) {
  return per_lane(x, math::log<T>);
}
template <class T>
Vec<T> log1p(Vec<T> x) {
  return per_lane(x, math::log1p<T>);
}
inline Vec<double> exp(Vec<double> x) { return per_lane(x, math::exp<double>); }
inline Vec<double> tanh(Vec<double> x) { return per_lane(x, math::tanh<double>); }
inline Vec<double> normal_cdf(Vec<double> x) { return per_lane(x, math::normal_cdf<double>); }

/// c0 + c1 x + c2 x² + ...
template <class... Higher>
HALFSTEP_INLINE Floats polynomial(Floats x, float constant, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return Floats(constant);
  } else {
    return multiply_add(polynomial(x, higher...), x, Floats(constant));
  }
}

/// Within 2 units in the last place. Results below 1e-37 are 0, which keeps subnormals out of later sums.
HALFSTEP_INLINE Floats exp(Floats x) {
  const Floats lowest(-86.0F), highest(89.0F);
  const Floats bounded = choose(x < lowest, lowest, choose(x > highest, highest, x));
  // x = n ln 2 + r. The offset makes the conversion round to nearest, and gives the exponent field of 2^(n - 1).
  const auto field =
      __builtin_convertvector(multiply_add(bounded, Floats(1.44269504F), Floats(126.5F)).raw, Floats::Integers);
  const Floats n = __builtin_convertvector(field - 126, Floats::Raw);
  const Floats r = multiply_add(n, Floats(2.12194440e-4F), multiply_add(n, Floats(-0.693359375F), bounded));
  // Twice Taylor's series, since 2^n itself may not fit a float.
  const Floats twice = polynomial(r, 2.0F, 2.0F, 1.0F, 2.0F / 6, 2.0F / 24, 2.0F / 120, 2.0F / 720, 2.0F / 5040);
  return choose(x < lowest, Floats(0), twice * Floats((Floats::Raw)((Floats::Words)field << 23)));
}

HALFSTEP_INLINE Floats tanh(Floats x) {
  // Near 0 the closed form cancels, so Taylor's series takes over.
  const Floats series = x * polynomial(x * x, 1.0F, -1.0F / 3, 2.0F / 15, -17.0F / 315, 62.0F / 2835);
  return choose(abs(x) < Floats(0.3F), series, Floats(1) - Floats(2) / (exp(x + x) + Floats(1)));
}

/// Abramowitz and Stegun's formula 26.2.17, with an absolute error below 7.5e-8.
HALFSTEP_INLINE Floats normal_cdf(Floats x) {
  const Floats t = Floats(1) / multiply_add(abs(x), Floats(0.2316419F), Floats(1));
  const Floats density = Floats(0.39894228F) * exp(Floats(-0.5F) * x * x);
  const Floats tail =
      density * t * polynomial(t, 0.319381530F, -0.356563782F, 1.781477937F, -1.821255978F, 1.330274429F);
  return choose(x < Floats(0), tail, Floats(1) - tail);
}

}  // namespace HALFSTEP_ISA
}  // namespace halfstep::detail::cpu
