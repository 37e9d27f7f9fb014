#pragma once

#include <halfstep/cpu/lanes.hpp>

namespace halfstep::detail::cpu {
inline namespace HALFSTEP_ISA {

/// The block of a matrix product that stays in registers: two vectors a row, leaving registers for the operands.
/// Each element is summed in the order of k, so its bits do not depend on how a product is cut into tiles.
template <class A>
struct Tile {
  using V = Vec<A>;
  static constexpr Index rows = vector_registers >= 32 ? 12 : 6, columns = 2 * V::lanes;
  V sums[rows][2];

  HALFSTEP_INLINE void start(const A* from, Index stride, bool resume) {
#pragma GCC unroll 12
    for (Index i = 0; i < rows; ++i) {
      sums[i][0] = resume ? widen<A>(from + i * stride) : V(0);
      sums[i][1] = resume ? widen<A>(from + i * stride + V::lanes) : V(0);
    }
  }

  /// Adds the outer product of a column of `a`, whose elements are `stride` apart, and a row of `b`.
  HALFSTEP_INLINE void add(const A* a, Index stride, const A* b) {
    const V left = widen<A>(b), right = widen<A>(b + V::lanes);
#pragma GCC unroll 12
    for (Index i = 0; i < rows; ++i) {
      const V factor(a[i * stride]);
      sums[i][0] = multiply_add(factor, left, sums[i][0]);
      sums[i][1] = multiply_add(factor, right, sums[i][1]);
    }
  }

  HALFSTEP_INLINE void store(A* to, Index stride) const {
#pragma GCC unroll 12
    for (Index i = 0; i < rows; ++i) {
      narrow(to + i * stride, sums[i][0]);
      narrow(to + i * stride + V::lanes, sums[i][1]);
    }
  }
};

/// Widens [rows, columns] into [padded_rows, padded_columns], filling up with zeros. Whole vectors are written.
template <class A, class T>
void widen_block(const T* from, Index from_stride, Index rows, Index columns, A* to, Index to_stride, Index padded_rows,
                 Index padded_columns) {
  for (Index i = 0; i < padded_rows; ++i) {
    for (Index j = 0; j < padded_columns; j += Vec<A>::lanes) {
      narrow(to + i * to_stride + j,
             i < rows && j < columns ? Lanes<A>::load(from + i * from_stride + j, columns - j) : Vec<A>(0));
    }
  }
}

/// Widens [rows, columns] into its transpose [columns, padded_rows], both rounded up to whole vectors with zeros.
template <class A, class T>
void widen_transposed(const T* from, Index from_stride, Index rows, Index columns, A* to, Index to_stride,
                      Index padded_rows) {
  constexpr Index n = Vec<A>::lanes;
  for (Index i = 0; i < padded_rows; i += n) {
    for (Index j = 0; j < columns; j += n) {
      Vec<A> square[n];
      if (i + n <= rows && j + n <= columns) {
#pragma GCC unroll 16
        for (Index r = 0; r < n; ++r) square[r] = widen<A>(from + (i + r) * from_stride + j);
      } else {
        for (Index r = 0; r < n; ++r) {
          square[r] = i + r < rows ? Lanes<A>::load(from + (i + r) * from_stride + j, columns - j) : Vec<A>(0);
        }
      }
      transpose(square);
#pragma GCC unroll 16
      for (Index r = 0; r < n; ++r) narrow(to + (j + r) * to_stride + i, square[r]);
    }
  }
}

}  // namespace HALFSTEP_ISA
}  // namespace halfstep::detail::cpu
