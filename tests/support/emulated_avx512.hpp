#pragma once

// Included first, this makes an AVX2 build take the AVX-512 paths: the compiler splits 64-byte vectors by itself, and
// each intrinsic that the kernels use is done a lane at a time. Only loads and stores have partial masks.
#include <immintrin.h>

#include <cmath>
#include <cstdint>
#include <cstring>

namespace halfstep::test::avx512 {

using Floats = float __attribute__((vector_size(64)));
using Shorts = std::uint16_t __attribute__((vector_size(32)));
using Words = std::uint32_t __attribute__((vector_size(64)));

template <class Vector, class F>
Vector lanes(const F& lane) {
  Vector result{};
  for (int i = 0; i < 16; ++i) result[i] = lane(i);
  return result;
}

inline Floats fmadd(Floats a, Floats b, Floats c) {
  return lanes<Floats>([&](int i) { return std::fma(a[i], b[i], c[i]); });
}
inline Floats sqrt(int /*mask*/, Floats x) {
  return lanes<Floats>([&](int i) { return std::sqrt(x[i]); });
}
inline Words extend(int /*mask*/, __m256i x) {
  return lanes<Words>([&](int i) { return ((Shorts)x)[i]; });
}
inline Floats from_half(int /*mask*/, __m256i x) {
  return lanes<Floats>([&](int i) { return _cvtsh_ss(((Shorts)x)[i]); });
}
inline Shorts to_half(int /*mask*/, Floats x, int /*rounding*/) {
  return lanes<Shorts>([&](int i) { return _cvtss_sh(x[i], _MM_FROUND_TO_NEAREST_INT); });
}

/// Integer products, a half at a time.
template <class F>
Words by_halves(__m512i a, __m512i b, const F& half) {
  __m256i halves[2][2];
  std::memcpy(halves[0], &a, sizeof a);
  std::memcpy(halves[1], &b, sizeof b);
  const __m256i results[2] = {half(halves[0][0], halves[1][0]), half(halves[0][1], halves[1][1])};
  Words whole;
  std::memcpy(&whole, results, sizeof whole);
  return whole;
}
inline Words int16_pairs(__m512i a, __m512i b) {
  return by_halves(a, b, [](__m256i x, __m256i y) { return _mm256_madd_epi16(x, y); });
}
inline Words byte_pairs(__m512i a, __m512i b) {
  return by_halves(a, b, [](__m256i x, __m256i y) { return _mm256_maddubs_epi16(x, y); });
}

template <class Vector>
Vector load_bytes(std::uint64_t mask, const void* from) {
  Vector result{};
  std::memcpy(&result, from, __builtin_popcountll(mask));
  return result;
}
template <class Vector>
void store_bytes(void* to, std::uint64_t mask, Vector x) {
  std::memcpy(to, &x, __builtin_popcountll(mask));
}

}  // namespace halfstep::test::avx512

#undef _mm512_maskz_cvtps_ph
#define _mm512_fmadd_ps halfstep::test::avx512::fmadd
#define _mm256_maskz_loadu_epi8 halfstep::test::avx512::load_bytes<halfstep::test::avx512::Shorts>
#define _mm512_maskz_loadu_epi8 halfstep::test::avx512::load_bytes<halfstep::test::avx512::Words>
#define _mm256_mask_storeu_epi8 halfstep::test::avx512::store_bytes
#define _mm512_mask_storeu_epi8 halfstep::test::avx512::store_bytes
#define _mm512_madd_epi16 halfstep::test::avx512::int16_pairs
#define _mm512_maddubs_epi16 halfstep::test::avx512::byte_pairs
#define _mm512_maskz_sqrt_ps halfstep::test::avx512::sqrt
#define _mm512_maskz_cvtepu16_epi32 halfstep::test::avx512::extend
#define _mm512_maskz_cvtph_ps halfstep::test::avx512::from_half
#define _mm512_maskz_cvtps_ph halfstep::test::avx512::to_half

#define __AVX512F__ 1
#define __AVX512BW__ 1
#define __AVX512DQ__ 1
#define __AVX512VL__ 1
#define __builtin_cpu_supports(feature) true
