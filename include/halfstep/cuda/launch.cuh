#pragma once

#include <halfstep/cuda/backend.hpp>

namespace halfstep::detail::cuda {

inline constexpr int warp_size = 32, block_warps = 4, block_threads = warp_size * block_warps;
inline constexpr unsigned whole_warp = 0xFFFFFFFFU;

__device__ inline int lane() { return static_cast<int>(threadIdx.x % warp_size); }
__device__ inline int warp() { return static_cast<int>(threadIdx.x / warp_size); }

/// Every kernel begins with this. From compute capability 9.0 on, a kernel's blocks are started while the one before it
/// still runs, and wait here until that has ended.
__device__ inline void await_inputs() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// Splits a number into digits, the fastest first.
struct Digits {
  std::uint32_t rest;

  __device__ int next(Index base) {
    const std::uint32_t digit = rest % static_cast<std::uint32_t>(base);
    rest /= static_cast<std::uint32_t>(base);
    return static_cast<int>(digit);
  }
};

struct Grid {
  Index blocks;
  dim3 threads = dim3(block_threads);
  Index layers = 1;  ///< blockIdx.y counts them.
};

template <class... Parameters>
void start(Backend& backend, const Grid& grid, void (*function)(Parameters...),
           std::type_identity_t<Parameters>... arguments) {
  if (grid.blocks == 0 || backend.shapes_only()) return;
  require(grid.blocks < Index{1} << 31, "CUDA: a tensor is too large for one launch, which would take ", grid.blocks,
          " blocks");
  const auto* code = reinterpret_cast<const void*>(function);
  cudaLaunchAttribute early{};
  early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{dim3(static_cast<unsigned>(grid.blocks), static_cast<unsigned>(grid.layers)),
                                  grid.threads,
                                  0,
                                  backend.stream(),
                                  &early,
                                  backend.code_version(code) >= 90 ? 1U : 0U};
  backend.note_kernel(reinterpret_cast<std::uintptr_t>(code));
  void* pointers[] = {&arguments...};
  check(cudaLaunchKernelExC(&config, code, pointers), "launch a kernel");
}

}  // namespace halfstep::detail::cuda
