#pragma once

#include <halfstep/backend/kernel_list.hpp>
#include <halfstep/cuda/lanes.cuh>

// Runs the kernels that bring their own body.
namespace halfstep::detail::cuda {

/// Whether a kernel is worth the longer code of PackLanes.
template <class Kernel>
inline constexpr bool streams = false;
template <class From, class To>
inline constexpr bool streams<kernel::Convert<From, To>> = true;
template <class T>
inline constexpr bool streams<kernel::Unary<T>> = true;
template <class T>
inline constexpr bool streams<kernel::Binary<T, T>> = true;
template <class T>
inline constexpr bool streams<kernel::Dropout<T>> = true;
template <class T>
inline constexpr bool streams<kernel::Gather<T>> = true;
template <class T>
inline constexpr bool streams<kernel::Gated<T>> = true;
template <class A>
inline constexpr bool streams<kernel::GradientSquares<A>> = true;
template <class P>
inline constexpr bool streams<kernel::Update<P>> = true;
template <class P>
inline constexpr bool streams<kernel::CatchUp<P>> = true;
template <class M>
inline constexpr bool streams<kernel::Average<M>> = true;

template <class Kernel>
__global__ void __launch_bounds__(block_threads) run_tasks(const Kernel kernel, Index tasks) {
  using A = typename Kernel::Acc;
  using L = std::conditional_t<streams<Kernel> && std::is_same_v<A, float>, PackLanes, Lanes<A>>;
  await_inputs();
  const Index task = Index{blockIdx.x} * block_warps + warp();
  if (task < tasks) kernel.template run<L>(task);
}

template <class Kernel>
__global__ void __launch_bounds__(BlockLanes::threads) run_single_task(const Kernel kernel) {
  await_inputs();
  kernel.template run<BlockLanes>(0);
}

/// A warp to a task.
template <class Kernel>
void execute_body(Backend& backend, const Kernel& kernel) {
  start(backend, {ceil_div(kernel.tasks(), block_warps)}, run_tasks<Kernel>, kernel, kernel.tasks());
}

template <class Kernel>
void execute(Backend& backend, const Kernel& kernel) {
  if constexpr (std::is_base_of_v<kernel::SingleTask, Kernel>) {
    start(backend, {1, BlockLanes::threads}, run_single_task<Kernel>, kernel);
  } else {
    execute_body(backend, kernel);
  }
}

template <class... T>
bool on_16_bytes(const T*... addresses) {
  return ((reinterpret_cast<std::uintptr_t>(addresses) % 16 == 0) && ...);
}

}  // namespace halfstep::detail::cuda
