#pragma once

#include <halfstep/cpu/simd.hpp>

namespace halfstep::detail::cpu {
inline namespace HALFSTEP_ISA {

/// Two vectors that act as one of twice the width. Their instructions alternate, so that one runs while the other
/// waits for a result. (A compiler vector of two registers would do, but GCC compares those a lane at a time.)
template <class V>
struct Twice {
  V low, high;

  Twice() = default;
  HALFSTEP_INLINE Twice(V first, V second) : low(first), high(second) {}
  template <class Scalar>
  requires std::is_arithmetic_v<Scalar> HALFSTEP_INLINE explicit Twice(Scalar value)
      : low(static_cast<typename V::Scalar>(value)), high(low) {}
};

template <class V>
inline constexpr int lanes_of = V::lanes;
template <class V>
inline constexpr int lanes_of<Twice<V>> = 2 * lanes_of<V>;

#define HALFSTEP_ON_BOTH(op)                                                  \
  template <class V>                                                          \
  HALFSTEP_INLINE auto operator op(const Twice<V>& a, const Twice<V>& b) {    \
    return Twice<decltype(a.low op b.low)>{a.low op b.low, a.high op b.high}; \
  }
#define HALFSTEP_ON_WORDS(op)                                            \
  template <class V>                                                     \
  HALFSTEP_INLINE auto operator op(const Twice<V>& a, std::uint32_t b) { \
    return Twice<decltype(a.low op b)>{a.low op b, a.high op b};         \
  }
// clang-format off
HALFSTEP_ON_BOTH(+) HALFSTEP_ON_BOTH(-) HALFSTEP_ON_BOTH(*) HALFSTEP_ON_BOTH(/) HALFSTEP_ON_BOTH(^)
HALFSTEP_ON_BOTH(<) HALFSTEP_ON_BOTH(>) HALFSTEP_ON_BOTH(==)
HALFSTEP_ON_WORDS(+) HALFSTEP_ON_WORDS(*) HALFSTEP_ON_WORDS(&) HALFSTEP_ON_WORDS(>>) HALFSTEP_ON_WORDS(<)
#undef HALFSTEP_ON_BOTH
#undef HALFSTEP_ON_WORDS

template <class V>
HALFSTEP_INLINE Twice<V> operator-(const Twice<V>& x) {
  // clang-format on
  return {-x.low, -x.high};
}

template <class Mask, class V>
HALFSTEP_INLINE Twice<V> choose(const Twice<Mask>& condition, const Twice<V>& yes, const Twice<V>& no) {
  return {choose(condition.low, yes.low, no.low), choose(condition.high, yes.high, no.high)};
}

template <class V>
HALFSTEP_INLINE Twice<V> multiply_add(const Twice<V>& a, const Twice<V>& b, const Twice<V>& c) {
  return {multiply_add(a.low, b.low, c.low), multiply_add(a.high, b.high, c.high)};
}

template <class V>
HALFSTEP_INLINE Twice<V> bounded(const Twice<V>& x, float low, float high) {
  return {bounded(x.low, low, high), bounded(x.high, low, high)};
}

template <class V>
HALFSTEP_INLINE Twice<V> abs(const Twice<V>& x) {
  return {abs(x.low), abs(x.high)};
}

template <class V>
HALFSTEP_INLINE Twice<V> sqrt(const Twice<V>& x) {
  return {sqrt(x.low), sqrt(x.high)};
}

template <class V, class F>
Twice<V> per_lane(const Twice<V>& x, F function) {
  return {per_lane(x.low, function), per_lane(x.high, function)};
}

template <class T>
HALFSTEP_INLINE void fill(Vec<T>& x, const auto* from) {
  x = widen<T>(from);
}
template <class V>
HALFSTEP_INLINE void fill(Twice<V>& x, const auto* from) {
  fill(x.low, from);
  fill(x.high, from + lanes_of<V>);
}

template <class T, class V>
HALFSTEP_INLINE void narrow(T* to, const Twice<V>& x) {
  if constexpr (std::is_same_v<V, Floats> && std::is_same_v<T, bfloat16>) {
    narrow_both(to, x.low, x.high);
  } else {
    narrow(to, x.low);
    narrow(to + lanes_of<V>, x.high);
  }
}

}  // namespace HALFSTEP_ISA
}  // namespace halfstep::detail::cpu
