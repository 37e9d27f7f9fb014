#pragma once

#include <halfstep/backend/kernels/lanes.hpp>
#include <halfstep/cpu/vector_math.hpp>

#include <algorithm>

namespace halfstep::detail::cpu {
inline namespace HALFSTEP_ISA {

/// A SIMD register as the team that runs a kernel's body; see backend/kernels/lanes.hpp.
template <class A>
struct Lanes {
  using Scalar = A;
  using V = Vec<A>;
  static constexpr Index width = V::lanes;

  struct Memo {
    static constexpr Index capacity = 1024;  // BERT-large's width.
    V values[capacity / width];

    static bool holds(Index i) { return i < capacity; }
    HALFSTEP_INLINE V at(Index i) const { return values[static_cast<std::size_t>(i) / width]; }
    HALFSTEP_INLINE V keep(Index i, V value) {
      if (holds(i)) values[static_cast<std::size_t>(i) / width] = value;
      return value;
    }
  };

  template <class T>
  HALFSTEP_INLINE static V load(const T* from, Index left) {
    return __builtin_expect(left >= width, 1) ? widen<A>(from) : load_part(from, left);
  }

  template <class T>
  HALFSTEP_INLINE static void store(T* to, V value, Index left) {
    if (__builtin_expect(left >= width, 1)) {
      narrow(to, value);
    } else {
      store_part(to, value, left);
    }
  }

  HALFSTEP_INLINE static V within(V value, Index left, A fill) {
    if (left >= width) return value;
    return choose(V(__builtin_convertvector(V::indices(), typename V::Raw)) < V(static_cast<A>(left)), value, V(fill));
  }

  static A sum(V value) {
    A total = 0;
    for (int i = 0; i < width; ++i) total += value.raw[i];
    return total;
  }

  static A max(V value) {
    A most = value.raw[0];
    for (int i = 1; i < width; ++i) most = value.raw[i] > most ? value.raw[i] : most;
    return most;
  }

  HALFSTEP_INLINE static typename V::Words positions(std::uint32_t first) {
    return (typename V::Words)V::indices() + first;
  }

  HALFSTEP_INLINE static V uniform(RandomKey key, std::uint32_t position) {
    const auto top = (typename V::Integers)(key.bits(positions(position)) >> 8);
    return V(__builtin_convertvector(top, typename V::Raw)) * V(A(0x1p-24));
  }

  template <class F>
  static void each(Index count, const F& function) {
    for (Index i = 0; i < count; ++i) function(i);
  }

  static constexpr bool leader() { return true; }

 private:
  template <class T>
  [[gnu::noinline]] static V load_part(const T* from, Index left) {
    T padded[width] = {};
    if (left > 0) std::memcpy(padded, from, left * sizeof(T));
    return widen<A>(padded);
  }

  template <class T>
  [[gnu::noinline]] static void store_part(T* to, V value, Index left) {
    T padded[width];
    narrow(padded, value);
    if (left > 0) std::memcpy(to, padded, left * sizeof(T));
  }
};

}  // namespace HALFSTEP_ISA
}  // namespace halfstep::detail::cpu
