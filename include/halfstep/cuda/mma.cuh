#pragma once

#include <halfstep/numeric/precision.hpp>

// The instructions behind tensor_core_tiles.cuh.
namespace halfstep::detail::cuda {

/// The lowest compute capability whose tensor cores have the instructions used here for T.
template <class T>
inline constexpr int tensor_core_capability = std::is_same_v<T, half> ? 75 : 80;

/// c[16, 8] += a[16, k] b[k, 8], in the register layouts of PTX's mma. k is 16, or 8 for floats, which count as tf32.
template <class T>
__device__ inline void mma(float (&c)[4], const std::uint32_t (&a)[4], std::uint32_t b0, std::uint32_t b1) {
#if __CUDA_ARCH__ >= 800
  if constexpr (std::is_same_v<T, half>) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
  } else if constexpr (std::is_same_v<T, float>) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
  } else {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
  }
#elif __CUDA_ARCH__ >= 750
  if constexpr (std::is_same_v<T, half>) {
    for (int i = 0; i < 2; ++i) {
      asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
          : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
          : "r"(a[2 * i]), "r"(a[2 * i + 1]), "r"(i == 0 ? b0 : b1));
    }
  } else {
    __trap();
  }
#else
  __trap();
#endif
}

/// Rounds to nearest, where the tensor cores would cut the last bits off.
__device__ inline std::uint32_t to_tf32(float value) {
  std::uint32_t word = 0;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(word) : "f"(value));
#endif
  return word;
}

/// 16 bytes of T as operands of mma.
template <class T>
__device__ inline uint4 as_operands(uint4 words) {
  if constexpr (std::is_same_v<T, float>) {
    return {to_tf32(__uint_as_float(words.x)), to_tf32(__uint_as_float(words.y)), to_tf32(__uint_as_float(words.z)),
            to_tf32(__uint_as_float(words.w))};
  } else {
    return words;
  }
}

/// Reads eight columns of a tile's 32 rows as two b operands. Each lane names one row.
__device__ inline void load_columns(std::uint32_t (&b)[4], const void* row) {
#if __CUDA_ARCH__ >= 750
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(b[0]), "=r"(b[1]), "=r"(b[2]), "=r"(b[3])
               : "r"(static_cast<std::uint32_t>(__cvta_generic_to_shared(row)))
               : "memory");
#else
  __trap();
#endif
}

/// Copies 16 bytes to shared memory, or zeros if they are not `real`. They are there after finish_copies().
__device__ inline void start_copy(void* to, const void* from, bool real) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :
               : "r"(static_cast<std::uint32_t>(__cvta_generic_to_shared(to))), "l"(from), "r"(real ? 16 : 0)
               : "memory");
#else
  *static_cast<uint4*>(to) = real ? *static_cast<const uint4*>(from) : uint4{};
#endif
}

__device__ inline void finish_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

}  // namespace halfstep::detail::cuda
