#pragma once

#include <halfstep/cuda/tasks.cuh>

// Kernels on columns need no sums across lanes, so each thread takes a strip by itself. A warp then has work however
// few the channels are.
namespace halfstep::detail::cuda {

struct ThreadLanes {
  using Scalar = float;
  using V = Pack<float, 4>;
  static constexpr Index width = 4;

  template <class T>
  __device__ HALFSTEP_INLINE static V load(const T* from, Index /*left*/) {
    return load_pack<width>(from);
  }
  template <class T>
  __device__ HALFSTEP_INLINE static void store(T* to, const V& value, Index /*left*/) {
    store_pack(to, value);
  }

  /// A store may alias the next row's load, so that would otherwise wait for memory in every turn of the loop.
  template <class T>
  __device__ static void prefetch(const T* base, Index offset) {
    asm volatile("prefetch.global.L2 [%0];" : : "l"(base + offset));
  }
  /// What is only written need not be fetched.
  template <class T>
  __device__ static void prefetch(T* /*base*/, Index /*offset*/) {}
};

template <class Kernel>
__global__ void __launch_bounds__(block_threads) run_strips(const Kernel kernel, std::uint32_t strips) {
  constexpr Index block = kernel::ColumnBlocks::block, rows_ahead = 8;
  await_inputs();
  const std::uint32_t item = blockIdx.x * block_threads + threadIdx.x;
  if (item >= strips) return;
  const auto across = static_cast<std::uint32_t>(kernel.width / 4),
             blocks = static_cast<std::uint32_t>(kernel.blocks());
  const std::uint32_t index = item / across, group = index / blocks;
  const Index column = item % across * 4, row = index % blocks * block, count = least(block, kernel.rows - row);
  const Index first = (group * kernel.rows + row) * kernel.width + column;
  kernel.template strip<ThreadLanes>({group, index, column, 4, first, first + count * kernel.width, count,
                                      first + rows_ahead * kernel.width, kernel.width});
}

template <std::derived_from<kernel::ColumnBlocks> Kernel>
void execute(Backend& backend, const Kernel& kernel) {
  if constexpr (std::is_same_v<typename Kernel::Acc, float>) {
    const Index strips = kernel.groups * kernel.blocks() * kernel.width / 4;
    if (kernel.width % 4 == 0 && strips < Index{1} << 31)
      return start(backend, {ceil_div(strips, block_threads)}, run_strips<Kernel>, kernel,
                   static_cast<std::uint32_t>(strips));
  }
  execute_body(backend, kernel);
}

}  // namespace halfstep::detail::cuda
