#pragma once

#include <halfstep/cpu/simd.hpp>

namespace halfstep::detail::cpu {
inline namespace HALFSTEP_ISA {

/// The registers that a tile's sums may take; its operands need the rest.
inline constexpr Index tile_registers = vector_registers * 3 / 4;

/// The block of a matrix product that stays in registers. Its operands are cells, as in pack.hpp.
/// Each element is summed in the order of k, so its bits do not depend on how a product is cut into tiles.
template <class Cell, Index Rows, Index Vectors>
struct Tile {
  using A = Wide<Cell>;
  using V = Vec<A>;
  V sums[Rows * Vectors];

  HALFSTEP_INLINE void start(const A* from, Index stride, bool resume) {
    if (resume) {
#pragma GCC unroll 24
      for (Index i = 0; i < Rows * Vectors; ++i) sums[i] = widen<A>(from + place(i, stride));
    } else {
#pragma GCC unroll 24
      for (V& sum : sums) sum = V(0);
    }
  }

  /// Adds the outer product of a column of `a`, whose elements are `stride` apart, and a row of `b`.
  HALFSTEP_INLINE void add(const Cell* a, Index stride, const Cell* b) {
    Vec<Cell> row[Vectors];
#pragma GCC unroll 4
    for (Index j = 0; j < Vectors; ++j) row[j] = widen<Cell>(b + j * V::lanes), keep_in_register(row[j]);
#pragma GCC unroll 12
    for (Index i = 0; i < Rows; ++i) {
      const Vec<Cell> factor(a[i * stride]);
#pragma GCC unroll 4
      for (Index j = 0; j < Vectors; ++j) sums[i * Vectors + j] = multiply_add(factor, row[j], sums[i * Vectors + j]);
    }
  }

  HALFSTEP_INLINE void store(A* to, Index stride) const {
#pragma GCC unroll 24
    for (Index i = 0; i < Rows * Vectors; ++i) narrow(to + place(i, stride), sums[i]);
  }

  HALFSTEP_INLINE static Index place(Index i, Index stride) { return i / Vectors * stride + i % Vectors * V::lanes; }
};

/// Calls `function` with the lowest of three heights of a tile that covers `rows`, or else the full one, as a constant.
template <Index Full, class F>
HALFSTEP_INLINE void with_tile_height(Index rows, const F& function) {
  constexpr Index third = Full / 3;
  if (rows > 2 * third) {
    function(std::integral_constant<Index, Full>{});
  } else if (rows > third) {
    function(std::integral_constant<Index, 2 * third>{});
  } else {
    function(std::integral_constant<Index, third>{});
  }
}

}  // namespace HALFSTEP_ISA
}  // namespace halfstep::detail::cpu
