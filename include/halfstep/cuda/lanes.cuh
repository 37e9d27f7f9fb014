#pragma once

#include <halfstep/backend/kernels/columns.hpp>
#include <halfstep/cuda/backend.hpp>

#include <cub/warp/warp_reduce.cuh>

namespace halfstep::detail::cuda {

inline constexpr int warp_size = 32, block_warps = 4, block_threads = warp_size * block_warps;
inline constexpr unsigned whole_warp = 0xFFFFFFFFU;

__device__ inline int lane() { return static_cast<int>(threadIdx.x % warp_size); }
__device__ inline int warp() { return static_cast<int>(threadIdx.x / warp_size); }

struct Larger {
  template <class A>
  __device__ A operator()(A a, A b) const {
    return math::larger(a, b);
  }
};

/// A warp as the team that runs a kernel's body; see backend/kernels/lanes.hpp.
template <class A>
struct Lanes {
  using Scalar = A;
  using V = A;
  using Narrow = Lanes;
  static constexpr Index width = warp_size;

  /// Holds nothing, since registers cannot be indexed.
  struct Memo {
    __device__ static bool holds(Index /*i*/) { return false; }
    __device__ A at(Index /*i*/) const { return 0; }
    __device__ A keep(Index /*i*/, A value) { return value; }
  };

  template <class T>
  __device__ static A load(const T* from, Index left) {
    return lane() < left ? convert<A>(from[lane()]) : A(0);
  }

  template <class T>
  __device__ static void store(T* to, A value, Index left) {
    if (lane() < left) to[lane()] = convert<T>(value);
  }

  __device__ static A within(A value, Index left, A fill) { return lane() < left ? value : fill; }
  __device__ static A sum(A value) { return __shfl_sync(whole_warp, reducer().Sum(value), 0); }
  __device__ static A max(A value) { return __shfl_sync(whole_warp, reducer().Reduce(value, Larger{}), 0); }
  __device__ static std::uint32_t positions(std::uint32_t first) { return first + lane(); }
  __device__ static void prefetch(const void* /*base*/, Index /*offset*/) {}
  __device__ static bool leader() { return lane() == 0; }

  template <class F>
  __device__ static void each(Index count, const F& function) {
    for (Index i = lane(); i < count; i += width) function(i);
  }

  template <class T>
  __device__ static void copy(T* to, const T* from, Index count) {
    each(count, [&](Index i) { to[i] = from ? from[i] : T{}; });
  }

 private:
  __device__ static cub::WarpReduce<A> reducer() {
    __shared__ typename cub::WarpReduce<A>::TempStorage storage[block_warps];
    return cub::WarpReduce<A>(storage[warp()]);
  }
};

template <class Kernel>
__global__ void __launch_bounds__(block_threads) run_tasks(const Kernel kernel, Index tasks) {
  const Index task = Index{blockIdx.x} * block_warps + warp();
  if (task < tasks) kernel::run_task<Lanes<typename Kernel::Acc>>(kernel, task);
}

template <class... Parameters>
void start(Backend& backend, Index blocks, void (*function)(Parameters...),
           std::type_identity_t<Parameters>... arguments) {
  if (blocks == 0 || backend.shapes_only()) return;
  require(blocks < Index{1} << 31, "CUDA: a tensor is too large for one launch, which would take ", blocks, " blocks");
  void* pointers[] = {&arguments...};
  const cudaError_t status =
      cudaLaunchKernel(reinterpret_cast<const void*>(function), dim3(static_cast<unsigned>(blocks)),
                       dim3(block_threads), pointers, 0, backend.stream());
  check(status, status == cudaErrorNoKernelImageForDevice ? "run on this GPU; build with its CMAKE_CUDA_ARCHITECTURES"
                                                          : "launch a kernel");
}

/// Runs a kernel that brings its own body, a warp to a task.
template <class Kernel>
void execute(Backend& backend, const Kernel& kernel) {
  start(backend, ceil_div(kernel.tasks(), block_warps), run_tasks<Kernel>, kernel, kernel.tasks());
}

}  // namespace halfstep::detail::cuda
