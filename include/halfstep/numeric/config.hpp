#pragma once

#include <halfstep/version.hpp>

#include <cstdint>
#include <cstring>

#if defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__
#error "halfstep must see infinities and NaNs to detect overflow: add -fno-finite-math-only after -ffast-math or -Ofast"
#endif

#ifdef __CUDACC__
#define HALFSTEP_HOST_DEVICE __host__ __device__
#else
#define HALFSTEP_HOST_DEVICE
#endif

#define HALFSTEP_INLINE __attribute__((always_inline)) inline

// The plain layer is the code that depends on no policy or device. Its bodies are in .ipp files, which the headers
// include. With HALFSTEP_SEPARATE_<COMPONENT> they do not, and the program compiles that component's .ipp files once.
#ifdef HALFSTEP_SEPARATE_CORE
#define HALFSTEP_CORE_INLINE
#else
#define HALFSTEP_CORE_INLINE inline
#endif
#ifdef HALFSTEP_SEPARATE_FILES
#define HALFSTEP_FILES_INLINE
#else
#define HALFSTEP_FILES_INLINE inline
#endif
#ifdef HALFSTEP_SEPARATE_TEXT
#define HALFSTEP_TEXT_INLINE
#else
#define HALFSTEP_TEXT_INLINE inline
#endif
#ifdef HALFSTEP_SEPARATE_VISION
#define HALFSTEP_VISION_INLINE
#else
#define HALFSTEP_VISION_INLINE inline
#endif
#ifdef HALFSTEP_SEPARATE_TASKS
#define HALFSTEP_TASKS_INLINE
#else
#define HALFSTEP_TASKS_INLINE inline
#endif
#ifdef HALFSTEP_SEPARATE_XLA
#define HALFSTEP_XLA_INLINE
#else
#define HALFSTEP_XLA_INLINE inline
#endif

// Sizes are signed and index the standard containers, which Clang's -Wconversion reports. Each public header turns that
// off for the library's own lines.
#define HALFSTEP_BEGIN_LIBRARY _Pragma("GCC diagnostic push") _Pragma("GCC diagnostic ignored \"-Wsign-conversion\"")
#define HALFSTEP_END_LIBRARY _Pragma("GCC diagnostic pop")

namespace halfstep {

/// Sizes and positions within tensors.
using Index = std::int64_t;

namespace detail {

/// std::bit_cast, callable from device code.
template <class To, class From>
HALFSTEP_HOST_DEVICE HALFSTEP_INLINE To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

HALFSTEP_HOST_DEVICE constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
HALFSTEP_HOST_DEVICE constexpr Index round_up(Index a, Index b) { return ceil_div(a, b) * b; }
HALFSTEP_HOST_DEVICE constexpr Index least(Index a, Index b) { return a < b ? a : b; }
HALFSTEP_HOST_DEVICE constexpr Index most(Index a, Index b) { return a < b ? b : a; }

}  // namespace detail
}  // namespace halfstep
