#pragma once

#include <halfstep/cpu/head_rows.hpp>

namespace halfstep::detail::cpu {
inline namespace HALFSTEP_ISA {

/// Packs the operands of a head's products into cells. Where a cell holds two steps of a sum, a matrix has one form
/// for a sum along its rows and another for a sum down its columns. Elsewhere they are the same.
template <class T>
struct HeadOperands {
  using Rows = HeadRows<T>;
  using A = Wide<T>;
  using Cell = CellOf<T>;
  static constexpr Index steps = steps_in<Cell>;
  static constexpr Index block = Rows::block;

  const Rows& h;

  static Index cells(Index count) { return ceil_div(count, steps); }
  /// Scratch memory is only ever written as bytes, so cells can take the place of numbers.
  static Cell* as_cells(A* scratch) { return reinterpret_cast<Cell*>(scratch); }

  /// [padded rows, size / steps]
  void pack_along(const T* from, Index stride, Index rows, Cell* to) const {
    pack_rows(from, stride, rows, h.a.head_size, to, h.size / steps, Rows::padded(rows), h.size / steps);
  }

  /// [cells(rows), size]
  void pack_down(const T* from, Index stride, Index rows, Cell* to) const {
    if constexpr (steps == 1) {
      pack_along(from, stride, rows, to);
    } else {
      const Index size = h.size;
      const Index own = h.a.head_size;
      for (Index i = 0; i < rows; i += steps, to += size) {
        for (Index j = 0; j < size; j += Vec<Cell>::lanes) {
          narrow(to + j, load_across<Cell>(from + i * stride + j, own - j, stride, rows - i));
        }
      }
    }
  }

  /// Weights [keys, block] for a sum over the keys, as [cells(keys), block]. `spare` may be the weights' own memory.
  static const Cell* over_keys(const A* weights, const QueryBlock& b, [[maybe_unused]] A* spare) {
    if constexpr (steps == 1) {
      return weights;
    } else {
      const Index lanes = round_up(b.rows, Floats::lanes);
      const Index keys = b.keys;
      const auto rounded = [&](Index at) { return (Floats::Words)round_to_bfloat16(widen<float>(weights + at)); };
      for (Index j = 0; j < keys; j += steps) {
        for (Index i = 0; i < lanes; i += Floats::lanes) {
          Floats::Words pairs = rounded(j * block + i) >> 16;
          if (j + 1 < keys) pairs |= rounded((j + 1) * block + i) & 0xFFFF0000U;
          write_bytes(spare + j / steps * block + i, pairs);
        }
      }
      return as_cells(spare);
    }
  }

  /// The same for a sum over the queries, as [keys, block / steps].
  static const Cell* over_queries(const A* weights, const QueryBlock& b, [[maybe_unused]] A* spare) {
    if constexpr (steps == 1) {
      return weights;
    } else {
      T* const to = reinterpret_cast<T*>(spare);
      const Index end = b.keys * block;
      const Index rows = b.rows;
      for (Index j = 0; j < end; j += block) {
        for (Index i = 0; i < rows; i += Rows::L::width) narrow(to + j + i, Rows::whole(weights + j + i));
      }
      return as_cells(spare);
    }
  }
};

}  // namespace HALFSTEP_ISA
}  // namespace halfstep::detail::cpu
