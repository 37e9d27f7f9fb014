#pragma once

#include <halfstep/cpu/twice.hpp>
#include <halfstep/numeric/scalar_math.hpp>

// Vector forms of numeric/scalar_math.hpp. Doubles serve gradient checks, so they simply call the standard library.
namespace halfstep::detail::cpu {
inline namespace HALFSTEP_ISA {

template <class V, class T>
inline constexpr bool holds = std::is_same_v<V, Vec<T>>;
template <class V, class T>
inline constexpr bool holds<Twice<V>, T> = holds<V, T>;

template <class V>
concept OfFloats = holds<V, float>;
template <class V>
concept OfDoubles = holds<V, double>;

auto log(OfFloats auto x) { return per_lane(x, math::log<float>); }
auto log1p(OfFloats auto x) { return per_lane(x, math::log1p<float>); }
auto log2(OfFloats auto x) { return per_lane(x, math::log2<float>); }
auto log(OfDoubles auto x) { return per_lane(x, math::log<double>); }
auto log1p(OfDoubles auto x) { return per_lane(x, math::log1p<double>); }
auto log2(OfDoubles auto x) { return per_lane(x, math::log2<double>); }
auto exp(OfDoubles auto x) { return per_lane(x, math::exp<double>); }
auto exp2(OfDoubles auto x) { return per_lane(x, math::exp2<double>); }
auto tanh(OfDoubles auto x) { return per_lane(x, math::tanh<double>); }
auto normal_cdf(OfDoubles auto x) { return per_lane(x, math::normal_cdf<double>); }
auto normal_density(OfDoubles auto x) { return per_lane(x, math::normal_density<double>); }

template <class T>
[[gnu::noinline]] Vec<T> sin(Vec<T> x) {
  return per_lane(x, math::sin<T>);
}
template <class T>
[[gnu::noinline]] Vec<T> cos(Vec<T> x) {
  return per_lane(x, math::cos<T>);
}
template <class T>
[[gnu::noinline]] Vec<T> pow(Vec<T> x, Vec<T> y) {
  for (int i = 0; i < Vec<T>::lanes; ++i) x.raw[i] = math::pow<T>(x.raw[i], y.raw[i]);
  return x;
}

/// c0 + c1 x + c2 x² + ...
template <OfFloats V, class... Higher>
HALFSTEP_INLINE V polynomial(const V& x, float constant, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return V(constant);
  } else {
    return multiply_add(polynomial(x, higher...), x, V(constant));
  }
}

// Adding 1.5 * 2^23 to a small float rounds it to an integer n, in the low bits. With 127 more, those are the exponent
// field of 2^n. They are read as bits, since -ffast-math would cancel a subtraction.
inline constexpr float integer_offset = 0x1.8p23F + 127;

HALFSTEP_INLINE Floats integer_in(Floats sum) {
  return __builtin_convertvector((Floats::Integers)((Floats::Words)sum.raw - 0x4B40007FU), Floats::Raw);
}
HALFSTEP_INLINE Floats power_in(Floats sum) { return (Floats::Raw)((Floats::Words)sum.raw << 23); }

template <class V>
HALFSTEP_INLINE Twice<V> integer_in(const Twice<V>& sum) {
  return {integer_in(sum.low), integer_in(sum.high)};
}
template <class V>
HALFSTEP_INLINE Twice<V> power_in(const Twice<V>& sum) {
  return {power_in(sum.low), power_in(sum.high)};
}

/// Minimax fits of 2^x on [-1/2, 1/2] that are exact at 0. Their relative errors are below 1.1e-4, 3e-6 and 1e-7.
template <int Digits, OfFloats V>
HALFSTEP_INLINE V exp2_near_zero(const V& x) {
  if constexpr (Digits <= 8) return polynomial(x, 1.0F, 0.693282933F, 0.242210967F, 0.0550089309F);
  if constexpr (Digits <= 11) return polynomial(x, 1.0F, 0.693124193F, 0.240240986F, 0.0559064247F, 0.00958285305F);
  return polynomial(x, 1.0F, 0.693146978F, 0.240222421F, 0.0555073374F, 0.00967151281F, 0.00132647272F);
}

template <int Digits, OfFloats V>
HALFSTEP_INLINE V rounded_logistic(const V& x) {
  const V power = bounded(x * V(-1.44269504F), -60, 100), sum = power + V(integer_offset);
  return V(1) / multiply_add(exp2_near_zero<Digits>(power - integer_in(sum)), power_in(sum), V(1));
}
template <int Digits, OfDoubles V>
V rounded_logistic(const V& x) {
  return per_lane(x, math::rounded_logistic<Digits, double>);
}

/// For x up to 127 only. Results below 2^-100 are 0, which keeps subnormals out of later products.
template <OfFloats V>
HALFSTEP_INLINE V exp2(const V& x) {
  const V sum = x + V(integer_offset);
  return choose(x < V(-100), V(0), exp2_near_zero<24>(x - integer_in(sum)) * power_in(sum));
}

/// Within 2 units in the last place. Results below 1e-37 are 0, which keeps subnormals out of later sums.
template <OfFloats V>
HALFSTEP_INLINE V exp(const V& x) {
  // x = n ln 2 + r. The result is 2^(n - 1) times twice Taylor's series, since 2^n itself may not fit a float.
  const V bounded = choose(x > V(89), V(89), x), sum = multiply_add(bounded, V(1.44269504F), V(integer_offset - 1));
  const V n = integer_in(sum) + V(1);
  const V r = multiply_add(n, V(2.12194440e-4F), multiply_add(n, V(-0.693359375F), bounded));
  const V twice = polynomial(r, 2.0F, 2.0F, 1.0F, 2.0F / 6, 2.0F / 24, 2.0F / 120, 2.0F / 720, 2.0F / 5040);
  return choose(x < V(-86), V(0), twice * power_in(sum));
}

template <OfFloats V>
HALFSTEP_INLINE V tanh(const V& x) {
  // Near 0 the closed form cancels, so Taylor's series takes over.
  const V series = x * polynomial(x * x, 1.0F, -1.0F / 3, 2.0F / 15, -17.0F / 315, 62.0F / 2835);
  return choose(abs(x) < V(0.3F), series, V(1) - V(2) / (exp(x + x) + V(1)));
}

template <OfFloats V>
HALFSTEP_INLINE V normal_density(const V& x) {
  // exp(-x² / 2) / sqrt(2 pi), in base 2.
  return exp2(multiply_add(x * x, V(-0.721347520F), V(-1.32574806F)));
}

/// Abramowitz and Stegun's formula 26.2.17, with an absolute error below 7.5e-8.
template <OfFloats V>
HALFSTEP_INLINE V normal_cdf(const V& x) {
  const V t = V(1) / multiply_add(abs(x), V(0.2316419F), V(1));
  const V ratio = t * polynomial(t, 0.319381530F, -0.356563782F, 1.781477937F, -1.821255978F, 1.330274429F);
  const V tail = ratio * normal_density(x);
  return choose(x < V(0), tail, V(1) - tail);
}

}  // namespace HALFSTEP_ISA
}  // namespace halfstep::detail::cpu
