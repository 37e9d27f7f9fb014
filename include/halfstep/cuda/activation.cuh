#pragma once

#include <halfstep/cuda/tasks.cuh>

namespace halfstep::detail::cuda {

inline constexpr int gelu_packs = 4;  // For each thread, read before the first is used.

template <class T>
__global__ void __launch_bounds__(block_threads) apply_gelu(const T* x, T* out, Index size) {
  await_inputs();
  const Index first = (Index{blockIdx.x} * gelu_packs * block_threads + threadIdx.x) * 8;
  Stored<T, 8> stored[gelu_packs];
#pragma unroll
  for (int i = 0; i < gelu_packs; ++i) {
    if (const Index at = first + i * block_threads * 8; at < size) stored[i] = Stored<T, 8>::read(x + at);
  }
#pragma unroll
  for (int i = 0; i < gelu_packs; ++i) {
    if (const Index at = first + i * block_threads * 8; at < size)
      store_pack(out + at, kernel::evaluate(kernel::Function::gelu, stored[i].widened(), 1.0F, 0.0F).value);
  }
}

/// GELU takes enough of a step to have a kernel of its own.
template <class T>
void execute(Backend& backend, const kernel::Unary<T>& k) {
  if constexpr (std::is_same_v<Wide<T>, float>) {
    if (k.function == kernel::Function::gelu && !k.gradient && k.size % 8 == 0 && on_16_bytes(k.x, k.out))
      return start(backend, {ceil_div(k.size, gelu_packs * block_threads * 8)}, apply_gelu<T>, k.x, k.out, k.size);
  }
  execute_body(backend, k);
}

}  // namespace halfstep::detail::cuda
