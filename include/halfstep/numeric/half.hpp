#pragma once

#include <halfstep/numeric/config.hpp>

namespace halfstep {

/// IEEE binary16, bit-compatible with CUDA's __half. It only stores: arithmetic is done in float.
struct half {
  half() = default;

  /// Rounds to nearest, ties to even; beyond 65504 that is infinity.
  HALFSTEP_HOST_DEVICE explicit half(float value) {
#ifdef __CUDA_ARCH__
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits_) : "f"(value));
#else
    const auto word = detail::bit_cast<std::uint32_t>(value);
    const std::uint32_t size = word & 0x7FFFFFFFU;
    std::uint32_t rounded = 0;
    if (size >= 0x47800000U) {
      rounded = size > 0x7F800000U ? 0x7E00U : 0x7C00U;
    } else if (size < 0x38800000U) {
      // The last place of 0.5 is 2^-24, so the adder rounds to a subnormal half for us.
      rounded = detail::bit_cast<std::uint32_t>(detail::bit_cast<float>(size) + 0.5F) - 0x3F000000U;
    } else {
      rounded = (size - 0x38000000U + 0xFFFU + (size >> 13 & 1U)) >> 13;
    }
    bits_ = static_cast<std::uint16_t>((word >> 16 & 0x8000U) | rounded);
#endif
  }

  HALFSTEP_HOST_DEVICE explicit operator float() const {
#ifdef __CUDA_ARCH__
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits_));
    return value;
#else
    const std::uint32_t size = bits_ & 0x7FFFU;
    std::uint32_t word = (size << 13) + (size >= 0x7C00U ? 0x70000000U : 0x38000000U);
    if (size < 0x400U) word = detail::bit_cast<std::uint32_t>(static_cast<float>(size) * 0x1p-24F);
    return detail::bit_cast<float>(word | (bits_ & 0x8000U) << 16);
#endif
  }

  HALFSTEP_HOST_DEVICE static half from_bits(std::uint16_t bits) {
    half value;
    value.bits_ = bits;
    return value;
  }
  HALFSTEP_HOST_DEVICE std::uint16_t bits() const { return bits_; }

 private:
  std::uint16_t bits_;
};

}  // namespace halfstep
