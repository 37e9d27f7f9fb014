#pragma once

#include <halfstep/backend/kernels/functions.hpp>
#include <halfstep/backend/kernels/layer_norm.hpp>

// A GPU has no cache that would make a second pass over a gradient cheap, so it sums the gradients of biases and scales
// in the pass that makes that gradient. Each block leaves a row of partial sums, and one launch finishes many of those.
// These kernels take rows of whole eights that start at multiples of 16 bytes, and sum in float.
namespace halfstep::detail::kernel {

/// How many rows of partial sums there are for so many rows, where a block takes `together` of them at a time.
inline Index sum_parts(Index rows, Index together) {
  const Index turns = most(1, ceil_div(rows, together));
  return ceil_div(turns, ceil_div(turns, 256));
}

/// The column sums of `x`, or with `before`, of out = x * gelu'(before). `out` may be `x`.
template <class T>
struct ColumnSums : Rows {
  static constexpr Index together = 32;
  const T* x;
  const T* before = nullptr;
  T* out = nullptr;
  float* partial = nullptr;  ///< [parts, width]

  Index parts() const { return sum_parts(rows, together); }
};

/// Also gives the partial sums of three gradients: the weight's, the bias's, and that of a bias which was added to x.
template <class T>
struct LayerNormBackwardWithSums : LayerNormBackward<T> {
  static constexpr Index widest = 3072;
  float* partial = nullptr;  ///< [parts, 3, width]

  Index parts() const { return sum_parts(this->rows, 4); }
};

/// No two jobs have the same `out`.
struct FinishSums {
  static constexpr int capacity = 16;

  struct Job {
    const float* partial;
    Index parts, stride, width;
    float* out;
    bool accumulate;
  };
  int count = 0;
  Job jobs[capacity] = {};
};

}  // namespace halfstep::detail::kernel
