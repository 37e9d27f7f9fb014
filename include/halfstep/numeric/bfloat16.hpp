#pragma once

#include <halfstep/numeric/config.hpp>

namespace halfstep {

/// The upper half of a float, bit-compatible with CUDA's __nv_bfloat16. It only stores: arithmetic is done in float.
struct bfloat16 {
  bfloat16() = default;

  /// Rounds to nearest, ties to even.
  HALFSTEP_HOST_DEVICE explicit bfloat16(float value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits_) : "f"(value));
#else
    const auto word = detail::bit_cast<std::uint32_t>(value);
    // Rounding would carry a NaN's low bits into infinity or zero.
    const bool is_nan = (word & 0x7FFFFFFFU) > 0x7F800000U;
    bits_ = static_cast<std::uint16_t>((is_nan ? word | 0x400000U : word + 0x7FFFU + (word >> 16 & 1U)) >> 16);
#endif
  }

  HALFSTEP_HOST_DEVICE explicit operator float() const { return detail::bit_cast<float>(std::uint32_t{bits_} << 16); }

  HALFSTEP_HOST_DEVICE static bfloat16 from_bits(std::uint16_t bits) {
    bfloat16 value;
    value.bits_ = bits;
    return value;
  }
  HALFSTEP_HOST_DEVICE std::uint16_t bits() const { return bits_; }

 private:
  std::uint16_t bits_;
};

}  // namespace halfstep
