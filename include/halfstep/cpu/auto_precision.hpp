#pragma once

#include <halfstep/backend/devices.hpp>
#include <halfstep/numeric/precision.hpp>

namespace halfstep {
inline namespace HALFSTEP_ISA {

/// The fastest policy, for training on the CPU that this file is compiled for, that is as accurate as bf16.
#if defined(HALFSTEP_ISA_AVX512) || defined(HALFSTEP_ISA_AVX2)
using AutoPrecision = Precision<bfloat16, float, Products::int8>;
#elif defined(__SSE2__)
using AutoPrecision = Precision<bfloat16, float, Products::int16>;
#else
using AutoPrecision = Precision<bfloat16, float>;
#endif

/// The same for inference, where int8 would only be int16. A bf16 dot product is as fast, and needs no rounding.
#if defined(__SSE2__) && !defined(HALFSTEP_ISA_BF16)
using AutoInferencePrecision = Precision<bfloat16, float, Products::int16>;
#else
using AutoInferencePrecision = Precision<bfloat16, float>;
#endif

}  // namespace HALFSTEP_ISA
}  // namespace halfstep
