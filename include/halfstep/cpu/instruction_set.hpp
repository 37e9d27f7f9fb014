#pragma once

#include <halfstep/backend/devices.hpp>

#include <stdexcept>

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

// What asks the CPU must run on any, whatever the flags.
#if defined(__x86_64__) && !defined(__CUDA_ARCH__)
#define HALFSTEP_ANY_CPU gnu::target("no-avx"), gnu::noinline, gnu::cold
#else
#define HALFSTEP_ANY_CPU gnu::cold
#endif
#define HALFSTEP_QUOTE(words) #words
#define HALFSTEP_NAME_OF(macro) HALFSTEP_QUOTE(macro)

namespace halfstep::detail::cpu {

/// On each architecture, a set includes those before it.
enum class InstructionSet { portable, neon, neon_bf16, avx2, avx512, avx512_bf16 };

inline const char* name_of(InstructionSet set) {
  constexpr const char* names[] = {"portable SIMD", "NEON", "NEON with BF16", "AVX2", "AVX-512", "AVX-512 with BF16"};
  return names[static_cast<int>(set)];
}

struct OfferedSets {
  InstructionSet widest;   ///< The last that this CPU can run.
  InstructionSet fastest;  ///< The one that -march=native picks; see backend/devices.hpp.
};

[[HALFSTEP_ANY_CPU]] inline OfferedSets offered_instruction_sets() {
  using Set = InstructionSet;
#if defined(__x86_64__) && !defined(__CUDA_ARCH__)
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl")) {
    if (!__builtin_cpu_supports("avx512bf16")) return {Set::avx512, Set::avx512};
    return {Set::avx512_bf16, __builtin_cpu_is("amd") ? Set::avx512_bf16 : Set::avx512};
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return {Set::avx2, Set::avx2};
#elif defined(__aarch64__) && defined(__linux__)
  constexpr unsigned long bf16 = 1UL << 14;  // HWCAP2_BF16, which older headers lack.
  const Set set = (getauxval(AT_HWCAP2) & bf16) != 0 ? Set::neon_bf16 : Set::neon;
  return {set, set};
#elif defined(__aarch64__)
  return {Set::neon_bf16, Set::neon};  // There is no way to ask, so the build is trusted.
#endif
  return {Set::portable, Set::portable};
}

/// A bit for each set that some file of this program uses `Cpu` with. The linker keeps one copy of a user's template,
/// so with two bits a file may run another's kernels, on objects of another layout.
inline unsigned linked_instruction_sets = 0;

template <InstructionSet Set>
inline const bool is_linked = (linked_instruction_sets |= 1U << static_cast<int>(Set)) != 0;

#if !defined(HALFSTEP_SEVERAL_INSTRUCTION_SETS) && !defined(__CUDA_ARCH__)
/// The compiler uses its instructions anywhere, so on a CPU without them the program would die before its first
/// context.
[[HALFSTEP_ANY_CPU, gnu::constructor(101)]] static void refuse_older_cpu() {
  if (offered_instruction_sets().widest < InstructionSet::HALFSTEP_ISA)
    throw std::runtime_error(
        "halfstep: this program was built for " HALFSTEP_NAME_OF(HALFSTEP_ISA) ", which this CPU lacks");
}
#endif

}  // namespace halfstep::detail::cpu

#undef HALFSTEP_ANY_CPU
#undef HALFSTEP_QUOTE
#undef HALFSTEP_NAME_OF
