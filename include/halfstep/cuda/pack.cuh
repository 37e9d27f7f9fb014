#pragma once

#include <halfstep/numeric/precision.hpp>
#include <halfstep/numeric/scalar_math.hpp>

// A thread's consecutive values, which it moves in one access and computes with as a kernel's body does with a vector.
namespace halfstep::detail::cuda {

template <class A, int N>
struct Pack {
  A at[N];

  Pack() = default;
  __device__ explicit Pack(A value) {
#pragma unroll
    for (A& element : at) element = value;
  }
};

template <class X>
inline constexpr int pack_size = 0;
template <class A, int N>
inline constexpr int pack_size<Pack<A, N>> = N;

template <class X>
__device__ HALFSTEP_INLINE auto element(const X& x, [[maybe_unused]] int i) {
  if constexpr (pack_size<X> == 0) {
    return x;
  } else {
    return x.at[i];
  }
}

/// f of each element. A plain number after the first argument stands for a pack of it.
template <class F, class A, int N, class... Rest>
__device__ HALFSTEP_INLINE auto per_element(const F& f, const Pack<A, N>& first, const Rest&... rest) {
  Pack<decltype(f(first.at[0], element(rest, 0)...)), N> result;
#pragma unroll
  for (int i = 0; i < N; ++i) result.at[i] = f(first.at[i], element(rest, i)...);
  return result;
}

#define HALFSTEP_PACK_OPERATOR(symbol)                                               \
  template <class A, int N, class B>                                                 \
  __device__ HALFSTEP_INLINE auto operator symbol(const Pack<A, N>& a, const B& b) { \
    return per_element([](auto x, auto y) { return x symbol y; }, a, b);             \
  }
HALFSTEP_PACK_OPERATOR(+)
HALFSTEP_PACK_OPERATOR(-)
HALFSTEP_PACK_OPERATOR(*)
HALFSTEP_PACK_OPERATOR(/)
HALFSTEP_PACK_OPERATOR(<)
HALFSTEP_PACK_OPERATOR(>)
HALFSTEP_PACK_OPERATOR(&)
HALFSTEP_PACK_OPERATOR(^)
HALFSTEP_PACK_OPERATOR(>>)
#undef HALFSTEP_PACK_OPERATOR

#define HALFSTEP_PACK_FUNCTION(name)                                                \
  template <class A, int N, class... Rest>                                          \
  __device__ HALFSTEP_INLINE auto name(const Pack<A, N>& x, const Rest&... rest) {  \
    return per_element([](auto... all) { return math::name(all...); }, x, rest...); \
  }
HALFSTEP_PACK_FUNCTION(abs)
HALFSTEP_PACK_FUNCTION(choose)
HALFSTEP_PACK_FUNCTION(exp)
HALFSTEP_PACK_FUNCTION(log)
HALFSTEP_PACK_FUNCTION(multiply_add)
HALFSTEP_PACK_FUNCTION(sqrt)
HALFSTEP_PACK_FUNCTION(tanh)
#undef HALFSTEP_PACK_FUNCTION

template <class A, int N>
__device__ HALFSTEP_INLINE Pack<A, N> operator-(const Pack<A, N>& x) {
  return per_element([](A value) { return -value; }, x);
}

/// Within 2 units in the last place, and 0 below the normal range.
__device__ inline float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
__device__ inline double fast_exp2(double x) { return ::exp2(x); }

__device__ inline float fast_inverse(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

template <int N>
__device__ HALFSTEP_INLINE Pack<float, N> normal_density(const Pack<float, N>& x) {
  return per_element([](float v) { return fast_exp2(v * v * -0.721347520F - 1.32574806F); }, x);
}

/// The formula of cpu/vector_math.hpp. With erfc, GELU would be bound by arithmetic and not by memory.
template <int N>
__device__ HALFSTEP_INLINE Pack<float, N> normal_cdf(const Pack<float, N>& x) {
  const auto t = per_element([](float v) { return fast_inverse(::fabsf(v) * 0.2316419F + 1); }, x);
  const auto ratio =
      ((((t * 1.330274429F - 1.821255978F) * t + 1.781477937F) * t - 0.356563782F) * t + 0.319381530F) * t;
  const auto tail = ratio * normal_density(x);
  return choose(x < 0.0F, tail, -tail + 1.0F);
}

template <int Digits, int N>
__device__ HALFSTEP_INLINE Pack<float, N> rounded_logistic(const Pack<float, N>& x) {
  return per_element([](float v) { return fast_inverse(1 + fast_exp2(v * -1.44269504F)); }, x);
}

/// Two values of a 16-bit type as one word.
template <class T>
__device__ HALFSTEP_INLINE std::uint32_t pair_of(float low, float high) {
#if __CUDA_ARCH__ >= 800
  std::uint32_t word;
  if constexpr (std::is_same_v<T, half>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  }
  return word;
#else
  return T(low).bits() | std::uint32_t{T(high).bits()} << 16;
#endif
}

template <class T>
inline constexpr bool is_16_bit_float = std::is_same_v<T, half> || std::is_same_v<T, bfloat16>;

/// N values as they lie in memory, at a multiple of their size or of 16 bytes.
template <class T, int N>
struct alignas(N * sizeof(T) < 16 ? N * sizeof(T) : 16) Stored {
  static constexpr int unit_size = is_16_bit_float<T> ? 2 : 1;
  std::conditional_t<is_16_bit_float<T>, std::uint32_t, T> units[N / unit_size];

  __device__ static bool can_lie_at(const T* address) {
    return bit_cast<std::uintptr_t>(address) % alignof(Stored) == 0;
  }
  __device__ static Stored read(const T* from) { return *reinterpret_cast<const Stored*>(from); }

  __device__ HALFSTEP_INLINE static Stored of(const Pack<float, N>& values) {
    Stored stored;
#pragma unroll
    for (int i = 0; i < N; i += unit_size) {
      if constexpr (is_16_bit_float<T>) {
        stored.units[i / 2] = pair_of<T>(values.at[i], values.at[i + 1]);
      } else {
        stored.units[i] = convert<T>(values.at[i]);
      }
    }
    return stored;
  }

  __device__ HALFSTEP_INLINE Pack<float, N> widened() const {
    Pack<float, N> values;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if constexpr (std::is_same_v<T, bfloat16>) {
        values.at[i] = __uint_as_float(i % 2 == 0 ? units[i / 2] << 16 : units[i / 2] & 0xFFFF0000U);
      } else if constexpr (std::is_same_v<T, half>) {
        values.at[i] = static_cast<float>(T::from_bits(static_cast<std::uint16_t>(units[i / 2] >> 16 * (i % 2))));
      } else {
        values.at[i] = convert<float>(units[i]);
      }
    }
    return values;
  }
};

template <int N, class T>
__device__ HALFSTEP_INLINE Pack<float, N> load_pack(const T* from) {
  return Stored<T, N>::read(from).widened();
}

template <class T, int N>
__device__ HALFSTEP_INLINE void store_pack(T* to, const Pack<float, N>& values) {
  *reinterpret_cast<Stored<T, N>*>(to) = Stored<T, N>::of(values);
}

/// The same at any address, for the first `count` values, which may be none. The others read as 0.
template <int N, class T>
__device__ HALFSTEP_INLINE Pack<float, N> load_some(const T* from, Index count) {
  if (count >= N && Stored<T, N>::can_lie_at(from)) return load_pack<N>(from);
  Pack<float, N> values;
#pragma unroll
  for (int i = 0; i < N; ++i) values.at[i] = i < count ? convert<float>(from[i]) : 0;
  return values;
}

template <class T, int N>
__device__ HALFSTEP_INLINE void store_some(T* to, const Pack<float, N>& values, Index count) {
  if (count >= N && Stored<T, N>::can_lie_at(to)) return store_pack(to, values);
#pragma unroll
  for (int i = 0; i < N; ++i) {
    if (i < count) to[i] = convert<T>(values.at[i]);
  }
}

template <int N>
__device__ HALFSTEP_INLINE Pack<std::uint32_t, N> counting_from(std::uint32_t first) {
  Pack<std::uint32_t, N> words;
#pragma unroll
  for (int i = 0; i < N; ++i) words.at[i] = first + i;
  return words;
}

template <int N>
__device__ HALFSTEP_INLINE float total_of(const Pack<float, N>& values) {
  float sum = values.at[0];
#pragma unroll
  for (int i = 1; i < N; ++i) sum += values.at[i];
  return sum;
}

/// Eight values are 16 bytes of a 16-bit type.
using Eight = Pack<float, 8>;

}  // namespace halfstep::detail::cuda
