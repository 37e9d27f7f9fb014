#pragma once

#include <halfstep/backend/devices.hpp>
#include <halfstep/numeric/precision.hpp>

#include <cmath>
#include <utility>

#if defined(__SSE2__)
#include <immintrin.h>
#elif defined(HALFSTEP_ISA_NEON)
#include <arm_neon.h>
#endif

// With integer_simd.hpp, all that knows instruction sets: compiler vector types, and intrinsics where those fall short.
namespace halfstep::detail::cpu {
inline namespace HALFSTEP_ISA {

#if defined(HALFSTEP_ISA_AVX512)
inline constexpr int vector_bytes = 64, vector_registers = 32;
#elif defined(HALFSTEP_ISA_AVX2)
inline constexpr int vector_bytes = 32, vector_registers = 16;
#elif defined(HALFSTEP_ISA_NEON)
inline constexpr int vector_bytes = 16, vector_registers = 32;
#else
inline constexpr int vector_bytes = 16, vector_registers = 16;
#endif

template <class T, int Lanes>
struct NativeVector {
  typedef T type __attribute__((vector_size(sizeof(T) * Lanes)));  // NOLINT(modernize-use-using): GCC needs a typedef
};
template <class T, int Lanes>
using Native = typename NativeVector<T, Lanes>::type;

/// One register of floats, doubles or pairs.
template <class T>
struct Vec {
  static constexpr int lanes = vector_bytes / sizeof(T);
  using Scalar = T;
  using Raw = Native<T, lanes>;
  using Mask = Native<std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>, lanes>;
  using Words = Native<std::uint32_t, lanes>;
  using Integers = Native<std::int32_t, lanes>;
  Raw raw;

  Vec() = default;
  HALFSTEP_INLINE Vec(Raw value) : raw(value) {}
  HALFSTEP_INLINE explicit Vec(T value) : raw(value - Raw{}) {}

  HALFSTEP_INLINE friend Vec operator+(Vec a, Vec b) { return a.raw + b.raw; }
  HALFSTEP_INLINE friend Vec operator-(Vec a, Vec b) { return a.raw - b.raw; }
  HALFSTEP_INLINE friend Vec operator*(Vec a, Vec b) { return a.raw * b.raw; }
  HALFSTEP_INLINE friend Vec operator/(Vec a, Vec b) { return a.raw / b.raw; }
  HALFSTEP_INLINE friend Vec operator-(Vec a) { return -a.raw; }
  HALFSTEP_INLINE friend Mask operator<(Vec a, Vec b) { return (Mask)(a.raw < b.raw); }
  HALFSTEP_INLINE friend Mask operator>(Vec a, Vec b) { return (Mask)(a.raw > b.raw); }
  HALFSTEP_INLINE friend Mask operator==(Vec a, Vec b) { return (Mask)(a.raw == b.raw); }
  HALFSTEP_INLINE friend Vec choose(Mask condition, Vec yes, Vec no) { return condition ? yes.raw : no.raw; }
  HALFSTEP_INLINE friend Vec abs(Vec a) { return (Raw)((Mask)a.raw & (~Mask{} ^ (Mask{} + 1) << (8 * sizeof(T) - 1))); }

  /// 0, 1, 2...
  HALFSTEP_INLINE static Integers indices() { return count(std::make_index_sequence<lanes>{}); }
  template <std::size_t... I>
  HALFSTEP_INLINE static Integers count(std::index_sequence<I...> /*lanes*/) {
    return Integers{static_cast<std::int32_t>(I)...};
  }
};

using Floats = Vec<float>;

/// Takes the result of comparing Words, whose lanes are narrower than a double's.
HALFSTEP_INLINE Vec<double> choose(Vec<double>::Integers condition, Vec<double> yes, Vec<double> no) {
  return __builtin_convertvector(condition, Vec<double>::Mask) ? yes.raw : no.raw;
}

template <class T, class F>
Vec<T> per_lane(Vec<T> x, F function) {
  for (int i = 0; i < Vec<T>::lanes; ++i) x.raw[i] = function(x.raw[i]);
  return x;
}

/// a * b + c, fused whatever the compiler's contraction setting.
template <class T>
HALFSTEP_INLINE Vec<T> multiply_add(Vec<T> a, Vec<T> b, Vec<T> c) {
  if constexpr (std::is_same_v<T, float>) {
#if defined(HALFSTEP_ISA_AVX512)
    return _mm512_fmadd_ps(a.raw, b.raw, c.raw);
#elif defined(HALFSTEP_ISA_AVX2)
    return _mm256_fmadd_ps(a.raw, b.raw, c.raw);
#elif defined(HALFSTEP_ISA_NEON)
    return vfmaq_f32(c.raw, a.raw, b.raw);
#endif
  }
  return a.raw * b.raw + c.raw;
}

/// Within [low, high]. What a NaN gives is left open.
HALFSTEP_INLINE Floats bounded(Floats x, float low, float high) {
#if defined(HALFSTEP_ISA_AVX2)
  return _mm256_min_ps(_mm256_max_ps(x.raw, Floats(low).raw), Floats(high).raw);
#else
  return choose(x < Floats(high), choose(x > Floats(low), x, Floats(low)), Floats(high));
#endif
}

/// With only sixteen registers, GCC may otherwise load a tile's operand again for each multiply-add.
template <class T>
HALFSTEP_INLINE void keep_in_register([[maybe_unused]] Vec<T>& x) {
#if defined(HALFSTEP_ISA_AVX2)
  asm("" : "+x"(x.raw));
#endif
}

/// The bits of two bfloat16.
using Pair = std::uint32_t;

#ifdef HALFSTEP_ISA_BF16
inline constexpr bool has_pair_product = true;

/// Adds the dot product of each lane's two pairs to c. Subnormal numbers count as zero.
HALFSTEP_INLINE Floats multiply_add(Vec<Pair> a, Vec<Pair> b, Floats c) {
#ifdef HALFSTEP_ISA_AVX512
  return _mm512_dpbf16_ps(c.raw, (__m512bh)b.raw, (__m512bh)a.raw);
#else
  return vbfdotq_f32(c.raw, vreinterpretq_bf16_u32(b.raw), vreinterpretq_bf16_u32(a.raw));
#endif
}
#else
inline constexpr bool has_pair_product = false;
#endif

template <class T>
HALFSTEP_INLINE Vec<T> sqrt(Vec<T> x) {
  if constexpr (std::is_same_v<T, float>) {
#if defined(HALFSTEP_ISA_AVX512)
    return _mm512_maskz_sqrt_ps(0xFFFF, x.raw);
#elif defined(HALFSTEP_ISA_AVX2)
    return _mm256_sqrt_ps(x.raw);
#elif defined(HALFSTEP_ISA_NEON)
    return vsqrtq_f32(x.raw);
#elif defined(__SSE2__)
    return _mm_sqrt_ps(x.raw);
#endif
  }
  return per_lane(x, [](T value) { return std::sqrt(value); });
}

template <class To>
HALFSTEP_INLINE To read_bytes(const void* from) {
  To value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class From>
HALFSTEP_INLINE void write_bytes(void* to, From value) {
  std::memcpy(to, &value, sizeof value);
}

#ifdef HALFSTEP_ISA_AVX512
HALFSTEP_INLINE std::uint64_t first_bytes(Index count) {
  return count >= 64 ? ~std::uint64_t{0} : (std::uint64_t{1} << most(count, 0)) - 1;
}
#endif

/// Copies `bytes` and fills up to `Size` with zeros. A call here would make the loops around it keep their vectors in
/// memory, and `volatile` stops the compiler from making one.
template <Index Size>
HALFSTEP_INLINE void read_part(void* to, const void* from, Index bytes) {
  auto* target = static_cast<unsigned char*>(to);
  const auto* source = static_cast<const unsigned char*>(from);
#ifdef HALFSTEP_ISA_AVX512
  if constexpr (Size == 32) {
    return write_bytes(to, _mm256_maskz_loadu_epi8(static_cast<__mmask32>(first_bytes(bytes)), from));
  } else if constexpr (Size % 64 == 0) {
    for (Index i = 0; i < Size; i += 64)
      write_bytes(target + i, _mm512_maskz_loadu_epi8(first_bytes(bytes - i), source + i));
    return;
  }
#endif
#pragma GCC unroll 1
  for (Index i = 0; i < Size; ++i) static_cast<volatile unsigned char*>(target)[i] = i < bytes ? source[i] : 0;
}

/// Copies the first `bytes` of `Size`.
template <Index Size>
HALFSTEP_INLINE void write_part(void* to, const void* from, Index bytes) {
  auto* target = static_cast<unsigned char*>(to);
  const auto* source = static_cast<const unsigned char*>(from);
#ifdef HALFSTEP_ISA_AVX512
  if constexpr (Size == 32) {
    return _mm256_mask_storeu_epi8(to, static_cast<__mmask32>(first_bytes(bytes)), read_bytes<__m256i>(from));
  } else if constexpr (Size % 64 == 0) {
    for (Index i = 0; i < Size; i += 64)
      _mm512_mask_storeu_epi8(target + i, first_bytes(bytes - i), read_bytes<__m512i>(source + i));
    return;
  }
#endif
#pragma GCC unroll 1
  for (Index i = 0; i < bytes; ++i) static_cast<volatile unsigned char*>(target)[i] = source[i];
}

/// Reads a whole vector of A from elements of any type.
template <class A, class T>
HALFSTEP_INLINE Vec<A> widen(const T* from) {
  using Raw = typename Vec<A>::Raw;
  if constexpr (std::is_same_v<A, T>) {
    return read_bytes<Raw>(from);
  } else if constexpr (std::is_same_v<A, float> && std::is_same_v<T, bfloat16>) {
#if defined(HALFSTEP_ISA_AVX512)
    return (Raw)((Floats::Words)_mm512_maskz_cvtepu16_epi32(0xFFFF, read_bytes<__m256i>(from)) << 16);
#elif defined(HALFSTEP_ISA_AVX2)
    return (Raw)((Floats::Words)_mm256_cvtepu16_epi32(read_bytes<__m128i>(from)) << 16);
#else
    return (Raw)(__builtin_convertvector(read_bytes<Native<std::uint16_t, Floats::lanes>>(from), Floats::Words) << 16);
#endif
  } else if constexpr (std::is_same_v<A, float> && std::is_same_v<T, half>) {
#if defined(HALFSTEP_ISA_AVX512)
    return _mm512_maskz_cvtph_ps(0xFFFF, read_bytes<__m256i>(from));
#elif defined(HALFSTEP_ISA_AVX2)
    return _mm256_cvtph_ps(read_bytes<__m128i>(from));
#elif defined(HALFSTEP_ISA_NEON)
    return vcvt_f32_f16(read_bytes<float16x4_t>(from));
#endif
  }
  Raw lanes{};
  for (int i = 0; i < Vec<A>::lanes; ++i) lanes[i] = convert<A>(from[i]);
  return lanes;
}

/// The nearest bfloat16, ties to even, in the upper half of each lane. A NaN sets all bits, and so stays one.
HALFSTEP_INLINE Floats::Integers round_to_bfloat16(Floats x) {
  const auto bits = (Floats::Words)x.raw;
  // NOLINTNEXTLINE(misc-redundant-expression): only a NaN differs from itself
  return (Floats::Integers)(bits + 0x7FFFU + (bits >> 16 & 1U)) | (x.raw != x.raw);
}

/// Writes a whole vector, rounding to nearest even.
template <class A, class T>
HALFSTEP_INLINE void narrow(T* to, Vec<A> x) {
  if constexpr (std::is_same_v<A, T>) {
    return write_bytes(to, x.raw);
  } else if constexpr (std::is_same_v<A, float> && std::is_same_v<T, bfloat16>) {
#if defined(HALFSTEP_ISA_AVX2)
    const auto words = (__m256i)(round_to_bfloat16(x) >> 16);
    return write_bytes(to, _mm_packs_epi32(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1)));
#else
    return write_bytes(to, __builtin_convertvector(round_to_bfloat16(x) >> 16, Native<std::int16_t, Floats::lanes>));
#endif
  } else if constexpr (std::is_same_v<A, float> && std::is_same_v<T, half>) {
#if defined(HALFSTEP_ISA_AVX512)
    return write_bytes(to, _mm512_maskz_cvtps_ph(0xFFFF, x.raw, _MM_FROUND_TO_NEAREST_INT));
#elif defined(HALFSTEP_ISA_AVX2)
    return write_bytes(to, _mm256_cvtps_ph(x.raw, _MM_FROUND_TO_NEAREST_INT));
#elif defined(HALFSTEP_ISA_NEON)
    return write_bytes(to, vcvt_f16_f32(x.raw));
#endif
  }
  for (int i = 0; i < Vec<A>::lanes; ++i) to[i] = convert<T>(x.raw[i]);
}

/// Lane i of the result is lane I[i] of `a` followed by `b`.
template <class Indices, std::size_t... I, class Raw>
HALFSTEP_INLINE Raw shuffle(Raw a, Raw b) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, I...);
#else
  return __builtin_shuffle(a, b, Indices{I...});
#endif
}

template <std::size_t... I>
HALFSTEP_INLINE auto upper_halves(Floats::Integers a, Floats::Integers b, std::index_sequence<I...> /*halves*/) {
  using Halves = Native<std::uint16_t, sizeof...(I)>;
  return shuffle<Halves, (2 * I + 1)...>((Halves)a, (Halves)b);
}

HALFSTEP_INLINE void narrow_both(bfloat16* to, Floats low, Floats high) {
#if defined(HALFSTEP_ISA_AVX512) || defined(HALFSTEP_ISA_NEON)
  constexpr auto halves = std::make_index_sequence<vector_bytes / 2>{};
  write_bytes(to, upper_halves(round_to_bfloat16(low), round_to_bfloat16(high), halves));
#elif defined(HALFSTEP_ISA_AVX2)
  const __m256i quarters =
      _mm256_packs_epi32((__m256i)(round_to_bfloat16(low) >> 16), (__m256i)(round_to_bfloat16(high) >> 16));
  write_bytes(to, _mm256_permute4x64_epi64(quarters, 0xD8));
#else
  narrow(to, low);
  narrow(to + Floats::lanes, high);
#endif
}

template <int Half, class T, std::size_t... I>
HALFSTEP_INLINE Vec<T> interleave(Vec<T> a, Vec<T> b, std::index_sequence<I...> /*lanes*/) {
  constexpr std::size_t n = sizeof...(I);
  return shuffle<typename Vec<T>::Mask, (I % 2 * n + Half * n / 2 + I / 2)...>(a.raw, b.raw);
}

/// Transposes a square of vectors in place.
template <class T>
HALFSTEP_INLINE void transpose(Vec<T> (&rows)[Vec<T>::lanes]) {
  constexpr int n = Vec<T>::lanes;
#if defined(HALFSTEP_ISA_AVX2)
  // AVX2 has no cheap shuffle across its two halves, so they are crossed only once.
  if constexpr (std::is_same_v<T, float>) {
    __m256 quads[8];
#pragma GCC unroll 2
    for (int i = 0; i < 8; i += 4) {
      const __m256 a = _mm256_unpacklo_ps(rows[i].raw, rows[i + 1].raw),
                   b = _mm256_unpacklo_ps(rows[i + 2].raw, rows[i + 3].raw);
      const __m256 c = _mm256_unpackhi_ps(rows[i].raw, rows[i + 1].raw),
                   d = _mm256_unpackhi_ps(rows[i + 2].raw, rows[i + 3].raw);
      quads[i] = _mm256_shuffle_ps(a, b, 0x44), quads[i + 1] = _mm256_shuffle_ps(a, b, 0xEE);
      quads[i + 2] = _mm256_shuffle_ps(c, d, 0x44), quads[i + 3] = _mm256_shuffle_ps(c, d, 0xEE);
    }
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) {
      rows[i].raw = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x20);
      rows[i + 4].raw = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x31);
    }
    return;
  }
#endif
#pragma GCC unroll 4
  for (int round = 1; round < n; round *= 2) {
    Vec<T> next[n];
#pragma GCC unroll 8
    for (int i = 0; i < n / 2; ++i) {
      next[2 * i] = interleave<0>(rows[i], rows[i + n / 2], std::make_index_sequence<n>{});
      next[2 * i + 1] = interleave<1>(rows[i], rows[i + n / 2], std::make_index_sequence<n>{});
    }
#pragma GCC unroll 16
    for (int i = 0; i < n; ++i) rows[i] = next[i];
  }
}

}  // namespace HALFSTEP_ISA
}  // namespace halfstep::detail::cpu
