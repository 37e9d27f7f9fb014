#pragma once

#include <halfstep/numeric/config.hpp>

#include <cmath>
#include <concepts>

// The functions that kernels call on their values, for plain floats and doubles. The CPU's vectors have the same set.
namespace halfstep::detail::math {

template <std::floating_point T>
HALFSTEP_HOST_DEVICE T choose(bool condition, T yes, T no) {
  return condition ? yes : no;
}
template <std::floating_point T>
HALFSTEP_HOST_DEVICE T multiply_add(T a, T b, T c) {
  return a * b + c;
}
template <std::floating_point T>
HALFSTEP_HOST_DEVICE T abs(T x) {
  return std::fabs(x);
}
template <std::floating_point T>
HALFSTEP_HOST_DEVICE T sqrt(T x) {
  return std::sqrt(x);
}
template <std::floating_point T>
HALFSTEP_HOST_DEVICE T exp(T x) {
  return std::exp(x);
}
template <std::floating_point T>
HALFSTEP_HOST_DEVICE T exp2(T x) {
  return std::exp2(x);
}
template <std::floating_point T>
HALFSTEP_HOST_DEVICE T log2(T x) {
  return std::log2(x);
}
template <std::floating_point T>
HALFSTEP_HOST_DEVICE T log(T x) {
  return std::log(x);
}
template <std::floating_point T>
HALFSTEP_HOST_DEVICE T log1p(T x) {
  return std::log1p(x);
}
template <std::floating_point T>
HALFSTEP_HOST_DEVICE T pow(T x, T y) {
  return std::pow(x, y);
}
template <std::floating_point T>
HALFSTEP_HOST_DEVICE T sin(T x) {
  return std::sin(x);
}
template <std::floating_point T>
HALFSTEP_HOST_DEVICE T cos(T x) {
  return std::cos(x);
}
template <std::floating_point T>
HALFSTEP_HOST_DEVICE T tanh(T x) {
  return std::tanh(x);
}
template <std::floating_point T>
HALFSTEP_HOST_DEVICE T normal_cdf(T x) {
  return T(0.5) * std::erfc(x * T(-0.70710678118654752440));
}
template <std::floating_point T>
HALFSTEP_HOST_DEVICE T normal_density(T x) {
  return T(0.39894228040143267794) * std::exp(T(-0.5) * x * x);
}

/// The logistic function, for a result that is rounded to so many binary digits. It need not pass on a NaN.
template <int Digits, std::floating_point T>
HALFSTEP_HOST_DEVICE T rounded_logistic(T x) {
  return 1 / (1 + std::exp(-x));
}

template <std::floating_point T>
HALFSTEP_HOST_DEVICE T infinity() {
  return static_cast<T>(bit_cast<float>(0x7F800000U));
}

HALFSTEP_HOST_DEVICE inline bool is_finite(double x) { return (bit_cast<std::uint64_t>(x) >> 52 & 0x7FFU) != 0x7FFU; }

template <class V>
HALFSTEP_HOST_DEVICE HALFSTEP_INLINE V larger(V a, V b) {
  return choose(a > b, a, b);
}

template <class V>
HALFSTEP_HOST_DEVICE HALFSTEP_INLINE V logistic(V x) {
  return V(1) / (V(1) + exp(-x));
}

}  // namespace halfstep::detail::math
