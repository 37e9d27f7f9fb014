#pragma once

// The CPU's instruction set follows the compiler's flags. Its name is part of `Cpu` and of every CPU kernel's symbol.
#if defined(__AVX512F__) && defined(__AVX512BW__) && defined(__AVX512DQ__) && defined(__AVX512VL__)
#define HALFSTEP_ISA avx512
#define HALFSTEP_ISA_AVX512
#elif defined(__AVX2__) && defined(__FMA__) && defined(__F16C__)
#define HALFSTEP_ISA avx2
#define HALFSTEP_ISA_AVX2
#elif defined(__aarch64__)
#define HALFSTEP_ISA neon
#define HALFSTEP_ISA_NEON
#else
#define HALFSTEP_ISA portable
#endif

namespace halfstep {
namespace detail {
namespace cpu {
inline namespace HALFSTEP_ISA {
class Backend;
}
}  // namespace cpu
namespace cuda {
class Backend;
}
}  // namespace detail

inline namespace HALFSTEP_ISA {
struct Cpu {
  using Backend = detail::cpu::Backend;
  static constexpr const char* name = "cpu";
};
}  // namespace HALFSTEP_ISA

/// Needs <halfstep/cuda.cuh>.
struct Cuda {
  using Backend = detail::cuda::Backend;
  static constexpr const char* name = "cuda";
};

}  // namespace halfstep
