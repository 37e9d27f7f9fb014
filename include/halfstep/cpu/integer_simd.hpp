#pragma once

#include <halfstep/cpu/simd.hpp>

// The instructions of integer products. A cell is a word that holds two int16 or four int8, which follow each other in
// the sum. Every instruction set gives the sums of the portable form.
namespace halfstep::detail::cpu {
inline namespace HALFSTEP_ISA {

using Cells = Floats::Words;

/// What is added to the left operand's bytes: x86 multiplies unsigned bytes by signed ones.
#if defined(HALFSTEP_ISA_AVX512) || defined(HALFSTEP_ISA_AVX2)
inline constexpr std::uint32_t left_byte_offset = 128;
#else
inline constexpr std::uint32_t left_byte_offset = 0;
#endif

/// Element `place` of each cell, as a signed number modulo 2^32.
template <int Steps>
HALFSTEP_INLINE Cells element_of(Cells cells, int place) {
  constexpr int bits = 32 / Steps;
  return (Cells)((Floats::Integers)(cells << (32 - bits * (place + 1))) >> (32 - bits));
}

/// Adds each lane's dot product to `sums`, modulo 2^32.
template <int Steps>
HALFSTEP_INLINE Cells add_dots_portably(Cells left, Cells right, Cells sums) {
#pragma GCC unroll 4
  for (int place = 0; place < Steps; ++place) sums += element_of<Steps>(left, place) * element_of<Steps>(right, place);
  return sums;
}

HALFSTEP_INLINE Cells add_int16_dots(Cells left, Cells right, Cells sums) {
#if defined(HALFSTEP_ISA_AVX512) && defined(HALFSTEP_ISA_BYTE_DOT)
  return (Cells)_mm512_dpwssd_epi32((__m512i)sums, (__m512i)left, (__m512i)right);
#elif defined(HALFSTEP_ISA_AVX512)
  return sums + (Cells)_mm512_madd_epi16((__m512i)left, (__m512i)right);
#elif defined(HALFSTEP_ISA_AVX2) && defined(HALFSTEP_ISA_BYTE_DOT)
  return (Cells)_mm256_dpwssd_avx_epi32((__m256i)sums, (__m256i)left, (__m256i)right);
#elif defined(HALFSTEP_ISA_AVX2)
  return sums + (Cells)_mm256_madd_epi16((__m256i)left, (__m256i)right);
#elif defined(HALFSTEP_ISA_NEON)
  // All lanes of `left` are one cell. The compiler sorts `right` once for a tile's rows.
  const int16x8_t sorted = vcombine_s16(vmovn_s32((int32x4_t)right), vshrn_n_s32((int32x4_t)right, 16));
  const int32x4_t first = vmlal_laneq_s16((int32x4_t)sums, vget_low_s16(sorted), (int16x8_t)left, 0);
  return (Cells)vmlal_high_laneq_s16(first, sorted, (int16x8_t)left, 1);
#elif defined(__SSE2__)
  return sums + (Cells)_mm_madd_epi16((__m128i)left, (__m128i)right);
#else
  return add_dots_portably<2>(left, right, sums);
#endif
}

/// The bytes of `right` are within ±64. Without VNNI, x86 first adds pairs of products in 16 bits, which would
/// saturate.
HALFSTEP_INLINE Cells add_int8_dots(Cells left, Cells right, Cells sums) {
#if defined(HALFSTEP_ISA_AVX512) && defined(HALFSTEP_ISA_BYTE_DOT)
  return (Cells)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)left, (__m512i)right);
#elif defined(HALFSTEP_ISA_AVX512)
  return add_int16_dots((Cells)_mm512_maddubs_epi16((__m512i)left, (__m512i)right), Cells{} + 0x10001U, sums);
#elif defined(HALFSTEP_ISA_AVX2) && defined(HALFSTEP_ISA_BYTE_DOT)
  return (Cells)_mm256_dpbusd_avx_epi32((__m256i)sums, (__m256i)left, (__m256i)right);
#elif defined(HALFSTEP_ISA_AVX2)
  return add_int16_dots((Cells)_mm256_maddubs_epi16((__m256i)left, (__m256i)right), Cells{} + 0x10001U, sums);
#elif defined(HALFSTEP_ISA_NEON) && defined(HALFSTEP_ISA_BYTE_DOT)
  return (Cells)vdotq_s32((int32x4_t)sums, (int8x16_t)left, (int8x16_t)right);
#elif defined(HALFSTEP_ISA_NEON)
  const int16x8_t low = vmull_s8(vget_low_s8((int8x16_t)left), vget_low_s8((int8x16_t)right));
  const int16x8_t high = vmull_high_s8((int8x16_t)left, (int8x16_t)right);
  return (Cells)vpadalq_s16((int32x4_t)sums, vpaddq_s16(low, high));
#else
  return add_dots_portably<4>(left, right, sums);
#endif
}

/// Adds the dot products of one cell of the left operand with a vector of the right one's.
template <int Steps>
HALFSTEP_INLINE void add_dots(std::uint32_t left, Cells right, Cells& sums) {
  if constexpr (Steps == 2) {
    sums = add_int16_dots(Cells{} + left, right, sums);
  } else {
    sums = add_int8_dots(Cells{} + left, right, sums);
  }
  // Integer sums may be reordered, and a compiler that does so runs out of registers.
#if defined(HALFSTEP_ISA_AVX2) || defined(__AVX512CD__)
  asm("" : "+v"(sums));
#endif
}

/// For each half of a word, the larger of two bfloat16's magnitudes. A NaN's is the largest of all.
HALFSTEP_INLINE Cells larger_magnitudes(Cells pairs, Cells magnitudes) {
  using Halves = Native<std::int16_t, vector_bytes / 2>;
  const auto a = (Halves)(pairs & 0x7FFF7FFFU);
  const auto b = (Halves)magnitudes;
  return (Cells)(a > b ? a : b);
}

/// Every other lane of `a` followed by `b`, from lane `First` on.
template <int First, std::size_t... I>
HALFSTEP_INLINE Cells every_other(Cells a, Cells b, std::index_sequence<I...> /*lanes*/) {
  return shuffle<Cells, (2 * I + First)...>(a, b);
}

}  // namespace HALFSTEP_ISA
}  // namespace halfstep::detail::cpu
