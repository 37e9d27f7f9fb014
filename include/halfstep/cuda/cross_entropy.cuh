#pragma once

#include <halfstep/cuda/tasks.cuh>

// A vocabulary's logits come in few rows of many columns. A warp to a row would leave most of the GPU idle.
namespace halfstep::detail::cuda {

inline constexpr int wide_row_threads = 512;

/// A block as the lanes of one row.
template <class A>
struct WideRowLanes {
  using Scalar = A;
  using V = A;
  using Memo = typename Lanes<A>::Memo;
  static constexpr Index width = wide_row_threads;

  __device__ static Index own() { return threadIdx.x; }

  template <class T>
  __device__ static A load(const T* from, Index left) {
    return own() < left ? convert<A>(from[own()]) : A(0);
  }
  template <class T>
  __device__ static void store(T* to, A value, Index left) {
    if (own() < left) to[own()] = convert<T>(value);
  }

  __device__ static A within(A value, Index left, A fill) { return own() < left ? value : fill; }
  __device__ static A sum(A value) {
    return fold(value, [](A a, A b) { return a + b; });
  }
  __device__ static A max(A value) { return fold(value, Larger{}); }
  __device__ static void prefetch(const void* /*base*/, Index /*offset*/) {}
  __device__ static bool leader() { return own() == 0; }
  __device__ static void barrier() { __syncthreads(); }

 private:
  template <class F>
  __device__ static A fold(A value, const F& combine) {
    constexpr int warps = wide_row_threads / warp_size;
    __shared__ A of_warps[warps];
#pragma unroll
    for (int step = warp_size / 2; step > 0; step /= 2)
      value = combine(value, __shfl_xor_sync(whole_warp, value, step));
    __syncthreads();  // The call before this one has been read.
    if (lane() == 0) of_warps[warp()] = value;
    __syncthreads();
    value = of_warps[0];
    for (int i = 1; i < warps; ++i) value = combine(value, of_warps[i]);
    return value;
  }
};

template <class T>
__global__ void __launch_bounds__(wide_row_threads) cross_entropy_of_wide_rows(const kernel::CrossEntropy<T> k) {
  await_inputs();
  k.template run<WideRowLanes<Wide<T>>>(blockIdx.x);
}

template <class T>
void execute(Backend& backend, const kernel::CrossEntropy<T>& k) {
  if (k.offsets || k.width < 4 * wide_row_threads) return execute_body(backend, k);
  start(backend, {k.rows, wide_row_threads}, cross_entropy_of_wide_rows<T>, k);
}

}  // namespace halfstep::detail::cuda
