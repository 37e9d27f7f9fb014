#pragma once

#include <halfstep/backend/devices.hpp>

#include <stdexcept>

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#elif defined(__x86_64__) && defined(__clang__)
#include <cpuid.h>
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

/// From the slowest to the fastest, on each architecture.
enum class InstructionSet { portable, neon, neon_dot, neon_bf16, avx2, avx2_vnni, avx512, avx512_vnni, avx512_bf16 };

inline const char* name_of(InstructionSet set) {
  constexpr const char* names[] = {"portable SIMD",  "NEON",    "NEON with DotProd", "NEON with BF16",   "AVX2",
                                   "AVX2 with VNNI", "AVX-512", "AVX-512 with VNNI", "AVX-512 with BF16"};
  return names[static_cast<int>(set)];
}

#if defined(__x86_64__) && !defined(__CUDA_ARCH__)
[[HALFSTEP_ANY_CPU]] inline bool has_avx_vnni() {
#ifdef __clang__  // Before version 18, its __builtin_cpu_supports does not know this one.
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  return __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) != 0 && (eax & bit_AVXVNNI) != 0;
#else
  return __builtin_cpu_supports("avxvnni");
#endif
}
#endif

[[HALFSTEP_ANY_CPU]] inline bool can_run(InstructionSet set) {
  using Set = InstructionSet;
#if defined(__x86_64__) && !defined(__CUDA_ARCH__)
  __builtin_cpu_init();
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  if (set == Set::avx2) return avx2;
  if (set == Set::avx2_vnni) return avx2 && has_avx_vnni();
  if (set == Set::avx512) return avx512;
  if (set == Set::avx512_vnni) return avx512 && __builtin_cpu_supports("avx512vnni");
  if (set == Set::avx512_bf16) return avx512 && __builtin_cpu_supports("avx512bf16");
#elif defined(__aarch64__) && defined(__linux__)
  constexpr unsigned long bf16 = 1UL << 14;  // HWCAP2_BF16, which older headers lack.
  if (set == Set::neon) return true;
  if (set == Set::neon_dot) return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
  if (set == Set::neon_bf16) return (getauxval(AT_HWCAP2) & bf16) != 0;
#elif defined(__aarch64__)
  if (set <= Set::neon_bf16) return set <= Set::HALFSTEP_ISA;  // There is no way to ask, so the build is trusted.
#endif
  return set == Set::portable;
}

/// The one that -march=native picks; see backend/devices.hpp.
[[HALFSTEP_ANY_CPU]] inline InstructionSet fastest_instruction_set() {
  auto last = InstructionSet::avx512_bf16;
#if defined(__x86_64__) && !defined(__CUDA_ARCH__)
  if (!__builtin_cpu_is("amd")) last = InstructionSet::avx512_vnni;
#endif
  while (!can_run(last)) last = static_cast<InstructionSet>(static_cast<int>(last) - 1);
  return last;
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
  if (!can_run(InstructionSet::HALFSTEP_ISA))
    throw std::runtime_error(
        "halfstep: this program was built for " HALFSTEP_NAME_OF(HALFSTEP_ISA) ", which this CPU lacks");
}
#endif

}  // namespace halfstep::detail::cpu

#undef HALFSTEP_ANY_CPU
#undef HALFSTEP_QUOTE
#undef HALFSTEP_NAME_OF
