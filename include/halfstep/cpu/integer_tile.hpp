#pragma once

#include <halfstep/cpu/integer_operands.hpp>
#include <halfstep/cpu/lookahead.hpp>

namespace halfstep::detail::cpu {
inline namespace HALFSTEP_ISA {

/// The integer sums of one block, in registers.
template <int Steps, Index Rows>
struct IntegerTile {
  static constexpr Index vectors = Blocking<float>::vectors;
  static constexpr Index lanes = Floats::lanes;
  Cells sums[Rows * vectors];

  HALFSTEP_INLINE void start(const std::uint32_t* starts) {
#pragma GCC unroll 24
    for (Index i = 0; i < Rows * vectors; ++i)
      sums[i] = RightStrip<Steps>::has_starts ? read_bytes<Cells>(starts + i % vectors * lanes) : Cells{};
  }

  HALFSTEP_INLINE void add(const std::uint32_t* left, Index stride, const std::uint32_t* right) {
    Vec<std::uint32_t> row[vectors];
#pragma GCC unroll 4
    for (Index j = 0; j < vectors; ++j) {
      row[j].raw = read_bytes<Cells>(right + j * lanes);
      keep_in_register(row[j]);
    }
#pragma GCC unroll 6
    for (Index i = 0; i < Rows; ++i) {
#pragma GCC unroll 4
      for (Index j = 0; j < vectors; ++j) add_dots<Steps>(left[i * stride], row[j].raw, sums[i * vectors + j]);
    }
  }

  /// Adds the sums, in their units, to `totals`.
  HALFSTEP_INLINE void add_to(float* totals, const float* left_units, const float* right_units) const {
#pragma GCC unroll 24
    for (Index i = 0; i < Rows * vectors; ++i) {
      const Floats unit = Floats(left_units[i / vectors]) * widen<float>(right_units + i % vectors * lanes);
      const Floats sum = __builtin_convertvector((Floats::Integers)sums[i], Floats::Raw);
      narrow(totals + i * lanes, multiply_add(sum, unit, widen<float>(totals + i * lanes)));
    }
  }
};

/// Where a tile's rows and columns start.
struct TileOperands {
  const std::uint32_t* left;
  const std::uint32_t* right;
  const float* left_units;
  const float* right_units;
  const std::uint32_t* starts;
  Index row_stride, left_unit_stride, right_unit_stride;
  Index cells;
};

/// One tile over the whole sum, left in `totals`. It fetches the lines of `upcoming` meanwhile, and those from
/// `next_left` on.
template <int Steps, Index Rows>
[[gnu::noinline]] void multiply_cells(const TileOperands& operands, float* totals, const std::uint32_t* next_left,
                                      Lookahead& upcoming) {
  constexpr Index columns = Blocking<float>::columns;
  constexpr Index unroll = 4;
  TileOperands at = operands;
  Lookahead lines = upcoming;
#pragma GCC unroll 24
  for (Index i = 0; i < Rows * columns; i += Floats::lanes) narrow(totals + i, Floats(0));
  while (at.cells > 0) {
    Index count = least(at.cells, IntegerFormat<Steps>::block_cells);
    at.cells -= count;
    IntegerTile<Steps, Rows> tile;
    tile.start(at.starts);
#pragma GCC unroll 1
    for (; count >= unroll; count -= unroll) {
      lines.advance();
      __builtin_prefetch(next_left, 0, 2);
      next_left += 3 * unroll;
#pragma GCC unroll 4
      for (Index u = 0; u < unroll; ++u) tile.add(at.left + u, at.row_stride, at.right + u * columns);
      at.left += unroll;
      at.right += unroll * columns;
    }
#pragma GCC unroll 1
    for (Index u = 0; u < count; ++u) tile.add(at.left + u, at.row_stride, at.right + u * columns);
    tile.add_to(totals, at.left_units, at.right_units);
    at.left_units += at.left_unit_stride;
    at.right_units += at.right_unit_stride;
    at.starts += at.right_unit_stride;
  }
  upcoming = lines;
}

}  // namespace HALFSTEP_ISA
}  // namespace halfstep::detail::cpu
