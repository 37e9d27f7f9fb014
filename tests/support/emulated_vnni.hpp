#pragma once

// Included first, this makes an AVX2 or AVX-512 build take the paths for VNNI, with stand-ins for its two instructions.
#include <immintrin.h>

#include <cstdint>
#include <cstring>

namespace halfstep::test::vnni {

/// Adds to each word of `sums` the dot product of its elements of `a` and `b`, modulo 2^32.
template <class A, class B, class Vector>
Vector dots(Vector sums, Vector a, Vector b) {
  constexpr std::size_t count = sizeof(Vector) / sizeof(A);
  A left[count];
  B right[count];
  std::uint32_t words[sizeof(Vector) / 4];
  std::memcpy(left, &a, sizeof a);
  std::memcpy(right, &b, sizeof b);
  std::memcpy(words, &sums, sizeof sums);
  for (std::size_t i = 0; i < count; ++i) words[i * sizeof(A) / 4] += static_cast<std::uint32_t>(left[i] * right[i]);
  std::memcpy(&sums, words, sizeof sums);
  return sums;
}

}  // namespace halfstep::test::vnni

#undef _mm256_dpwssd_avx_epi32
#undef _mm256_dpbusd_avx_epi32
#define _mm256_dpwssd_avx_epi32 halfstep::test::vnni::dots<std::int16_t, std::int16_t>
#define _mm512_dpwssd_epi32 halfstep::test::vnni::dots<std::int16_t, std::int16_t>
#define _mm256_dpbusd_avx_epi32 halfstep::test::vnni::dots<std::uint8_t, std::int8_t>
#define _mm512_dpbusd_epi32 halfstep::test::vnni::dots<std::uint8_t, std::int8_t>

#define __AVXVNNI__ 1
#define __AVX512VNNI__ 1
#define __builtin_cpu_supports(feature) true
