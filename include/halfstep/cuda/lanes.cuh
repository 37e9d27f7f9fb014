#pragma once

#include <halfstep/backend/kernels/lanes.hpp>
#include <halfstep/cuda/launch.cuh>
#include <halfstep/cuda/pack.cuh>

#include <cub/warp/warp_reduce.cuh>

namespace halfstep::detail::cuda {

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
  __device__ static void barrier() { __syncwarp(); }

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

/// The same with four floats to a lane, for kernels that stream through memory.
struct PackLanes : Lanes<float> {
  static constexpr int own = 4;
  using V = Pack<float, own>;
  using Narrow = PackLanes;
  static constexpr Index width = own * warp_size;

  template <class T>
  __device__ HALFSTEP_INLINE static V load(const T* from, Index left) {
    return load_some<own>(from + own * lane(), left - own * lane());
  }
  template <class T>
  __device__ HALFSTEP_INLINE static void store(T* to, const V& value, Index left) {
    store_some(to + own * lane(), value, left - own * lane());
  }

  __device__ static float sum(const V& value) { return Lanes::sum(total_of(value)); }
  __device__ static float max(const V& v) {
    return Lanes::max(math::larger(math::larger(v.at[0], v.at[1]), math::larger(v.at[2], v.at[3])));
  }
  __device__ static auto positions(std::uint32_t first) { return counting_from<own>(first + own * lane()); }
};

/// A whole block, for a kernel of one task that has a long loop and no values in lanes.
struct BlockLanes {
  static constexpr int threads = 512;

  __device__ static bool leader() { return threadIdx.x == 0; }
  __device__ static void barrier() { __syncthreads(); }

  template <class F>
  __device__ static void each(Index count, const F& function) {
    for (Index i = threadIdx.x; i < count; i += threads) function(i);
  }
};

}  // namespace halfstep::detail::cuda
