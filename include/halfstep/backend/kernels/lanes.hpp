#pragma once

#include <halfstep/numeric/precision.hpp>
#include <halfstep/numeric/random.hpp>
#include <halfstep/numeric/scalar_math.hpp>

// A kernel is a struct of pointers and sizes. Most carry their own body, written once for every device:
//
//   using Acc              the type of its arithmetic
//   tasks(), task_size()   how many independent tasks there are, and about how many elements each touches
//   run<L>(task)           one task, done by a team of lanes L: SIMD registers on the CPU, a warp on a GPU
//
// L provides the value type V and its `width`, and:
//
//   load(p, left), store(p, v, left)   convert from or to p's type; lanes at or past `left` read 0 and write nothing
//   within(v, left, fill)              replaces the lanes at or past `left`
//   sum(v), max(v)                     over the lanes, for all of them
//   positions(first)                   consecutive 32-bit words, for drawing random numbers
//   prefetch(p, i)                     a hint that p[i] onwards will be used, which need not exist
//   each(count, f), leader()           calls f(i) once for each i; is true for one lane
//   barrier()                          waits for all lanes
//   copy(to, from, count)              moves bits; without `from`, writes zeros
//   Narrow                             a team with fewer lanes, or the same one
//   Memo                               keeps a row's first values between passes, as far as it `holds` them
//
// A kernel on columns has strip<L>(strip) in place of `run`; see columns.hpp.
// Kernels without a body (Gemm and attention) are written for each device. Outputs are overwritten unless a field
// says that they accumulate.

#ifdef __CUDACC__
// A body is only ever called with its own device's lanes, which nvcc cannot see.
#define HALFSTEP_ANY_LANES _Pragma("nv_exec_check_disable")
#else
#define HALFSTEP_ANY_LANES
#endif

#ifdef __CUDA_ARCH__
#define HALFSTEP_UNROLL _Pragma("unroll")
#else
#define HALFSTEP_UNROLL _Pragma("GCC unroll 24")
#endif

namespace halfstep::detail::kernel {

using math::abs;
using math::choose;
using math::exp;
using math::larger;
using math::log;
using math::log1p;
using math::logistic;
using math::multiply_add;
using math::normal_cdf;
using math::normal_density;
using math::rounded_logistic;
using math::sqrt;
using math::tanh;

/// How many elements ahead a loop over whole tensors prefetches. The hardware alone stops at every page's end.
inline constexpr Index ahead = 512;

/// Cuts a flat array into tasks.
struct Flat {
  static constexpr Index chunk = 512;
  Index size;

  Index tasks() const { return ceil_div(size, chunk); }
  Index task_size() const { return chunk; }
  HALFSTEP_HOST_DEVICE Index end(Index task) const { return least(size, (task + 1) * chunk); }
};

/// Makes each row of a matrix a task.
struct Rows {
  Index rows, width;

  Index tasks() const { return rows; }
  Index task_size() const { return width; }
};

/// Decides which elements dropout keeps, from the example's place in the whole batch and the element's in the example.
class DropoutMask {
 public:
  DropoutMask() = default;
  DropoutMask(RandomKey key, Index first_example, double rate)
      : key_(key),
        first_example_(first_example),
        threshold_(static_cast<std::uint32_t>(rate * 0x1p32)),
        narrow_scale_(static_cast<float>(1 / (1 - rate))),
        kept_scale_(1 / (1 - rate)) {}

  /// For values that all examples share, which must not depend on where a micro-batch starts.
  DropoutMask for_whole_batch() const {
    DropoutMask mask = *this;
    mask.first_example_ = 0;
    return mask;
  }

  HALFSTEP_HOST_DEVICE bool active() const { return threshold_ > 0; }
  std::uint32_t threshold() const { return threshold_; }
  HALFSTEP_HOST_DEVICE RandomKey key_of(Index example) const {
    return key_.fork(static_cast<std::uint64_t>(first_example_ + example));
  }

  HALFSTEP_HOST_DEVICE bool keeps(RandomKey example, std::uint32_t element) const {
    return example.magnitude(element) >= threshold_;
  }
  template <class A>
  HALFSTEP_HOST_DEVICE A kept_scale() const {
    if constexpr (std::is_same_v<A, float>) return narrow_scale_;
    return static_cast<A>(kept_scale_);
  }

  /// Dropout of x, whose lanes are the given elements of an example.
  HALFSTEP_ANY_LANES
  template <class A, class V, class Words>
  HALFSTEP_HOST_DEVICE HALFSTEP_INLINE V apply_at(const V& x, RandomKey example, const Words& elements) const {
    const V scale(kept_scale<A>());  // Ahead of the test, so that it can leave the caller's loop.
    return active() ? choose(example.magnitude(elements) < threshold_, V(0), x * scale) : x;
  }

  /// The same for consecutive elements.
  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE HALFSTEP_INLINE typename L::V apply(const typename L::V& x, RandomKey example,
                                                           Index first) const {
    return apply_at<typename L::Scalar>(x, example, L::positions(static_cast<std::uint32_t>(first)));
  }

 private:
  RandomKey key_{};
  Index first_example_ = 0;
  std::uint32_t threshold_ = 0;
  float narrow_scale_ = 1;  // Many GPUs convert a double slowly.
  double kept_scale_ = 1;
};

/// Says which example a row belongs to: by table for packed sequences, otherwise by the first axis.
struct RowOwners {
  const std::int32_t* sequence = nullptr;
  const std::int32_t* position = nullptr;
  Index parts = 1;  ///< Rows for each step along the first axis.

  HALFSTEP_HOST_DEVICE Index example(Index row) const { return sequence ? sequence[row / parts] : row / parts; }
  HALFSTEP_HOST_DEVICE Index place(Index row) const {
    return (position ? position[row / parts] * parts : 0) + row % parts;
  }
};

/// The factor that a backward pass starts from. The loss scale stays on the device.
struct Seed {
  const double* scale;  ///< Null means 1.
  double factor;

  HALFSTEP_HOST_DEVICE double value() const { return scale ? *scale * factor : factor; }
};

}  // namespace halfstep::detail::kernel
