#pragma once

// The CPU's instruction set follows the compiler's flags. Its name is part of `Cpu` and of every CPU kernel's symbol.
#if defined(__AVX512F__) && defined(__AVX512BW__) && defined(__AVX512DQ__) && defined(__AVX512VL__)
#define HALFSTEP_ISA_AVX512
#ifdef __AVX512VNNI__
#define HALFSTEP_ISA_BYTE_DOT
#endif
// On the CPUs that have AMX, the bf16 dot product has half the rate of fp32's multiply-add.
#if defined(__AVX512BF16__) && !defined(__AMX_BF16__) && !defined(__AMXBF16__)
#define HALFSTEP_ISA avx512_bf16
#define HALFSTEP_ISA_BF16
#elif defined(HALFSTEP_ISA_BYTE_DOT)
#define HALFSTEP_ISA avx512_vnni
#else
#define HALFSTEP_ISA avx512
#endif
#elif defined(__AVX2__) && defined(__FMA__) && defined(__F16C__)
#define HALFSTEP_ISA_AVX2
#ifdef __AVXVNNI__
#define HALFSTEP_ISA avx2_vnni
#define HALFSTEP_ISA_BYTE_DOT
#else
#define HALFSTEP_ISA avx2
#endif
#elif defined(__aarch64__)
#define HALFSTEP_ISA_NEON
#ifdef __ARM_FEATURE_DOTPROD
#define HALFSTEP_ISA_BYTE_DOT
#endif
#ifdef __ARM_FEATURE_BF16_VECTOR_ARITHMETIC
#define HALFSTEP_ISA neon_bf16
#define HALFSTEP_ISA_BF16
#elif defined(HALFSTEP_ISA_BYTE_DOT)
#define HALFSTEP_ISA neon_dot
#else
#define HALFSTEP_ISA neon
#endif
#else
#define HALFSTEP_ISA portable
#endif

namespace halfstep {
inline namespace HALFSTEP_ISA {
struct Cpu {
  static constexpr const char* name = "cpu";
};
}  // namespace HALFSTEP_ISA

/// Needs <halfstep/cuda.cuh>.
struct Cuda {
  static constexpr const char* name = "cuda";
};

/// TPUs, or whatever else a PJRT plugin drives. Needs <halfstep/xla.hpp>.
struct Xla {
  static constexpr const char* name = "xla";
};

namespace detail {
/// A back end specialises this for its device, with its own class as `type`.
template <class D>
struct BackendFor {};
template <class D>
using BackendOf = typename BackendFor<D>::type;

template <class D>
inline constexpr bool is_gpu = false;
template <>
inline constexpr bool is_gpu<Cuda> = true;

/// Whether a device compiles whole programs from the kernels. Its addresses then have no memory behind them.
template <class D>
inline constexpr bool compiles_programs = false;
template <>
inline constexpr bool compiles_programs<Xla> = true;

}  // namespace detail

}  // namespace halfstep
