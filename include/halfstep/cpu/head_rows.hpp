#pragma once

#include <halfstep/backend/kernels/attention.hpp>
#include <halfstep/cpu/pack.hpp>
#include <halfstep/cpu/tile.hpp>

#include <numbers>
#include <utility>

namespace halfstep::detail::cpu {
inline namespace HALFSTEP_ISA {

// Tiles are two vectors wide here, since a head may be no wider.
inline constexpr Index tile_rows = tile_registers / 2;

/// c[m, n] = a[m, k] b[k, n], on scratch matrices that are padded to whole tiles. a(i, p) is a[i * down + p * across].
/// `k` counts cells.
template <class Cell, class A>
[[gnu::noinline]] void multiply_padded(Index m, Index n, Index k, const Cell* a, Index down, Index across,
                                       const Cell* b, Index b_stride, A* c, Index c_stride, bool accumulate) {
  for (Index i = 0, covered = 0; i < m; i += covered) {
    // Two tiles of middle height are faster than a full one and a low one, which waits for its own sums.
    const Index left = m - i, rows = left > tile_rows && 3 * left <= 4 * tile_rows ? ceil_div(left, 2) : left;
    with_tile_height<tile_rows>(rows, [&](auto height) {
      for (Index j = 0; j < n; j += Lanes<A>::width) {
        Tile<Cell, height, 2> tile;
        tile.start(c + i * c_stride + j, c_stride, accumulate);
        const Cell *column = a + i * down, *row = b + j;
#pragma GCC unroll 2
        for (Index p = 0; p < k; ++p, column += across, row += b_stride) tile.add(column, down, row);
        tile.store(c + i * c_stride + j, c_stride);
      }
      covered = height;
    });
  }
}

/// Some of a sequence's queries, and a run of keys that holds all those that they see.
struct QueryBlock {
  Index top, rows;
  Index first_key, keys;
};

/// Where one head of one sequence lies, and how its rows get into and out of scratch memory.
template <class T>
struct HeadRows {
  using A = Wide<T>;
  using L = Lanes<A>;
  using V = typename L::V;
  // The queries' gradient may overrun a block by part of a tile.
  static constexpr Index block = 32, padded_block = block + tile_rows;
  static constexpr Index tile_step = tile_rows / 3;
  static_assert(block % L::width == 0 && tile_step % 2 == 0);

  const kernel::Attention<T> a;
  Index sequence, head, first_query, queries, first_key, keys;
  Index size;  ///< The head's, in whole vectors.
  A* unused;

  HeadRows(const kernel::Attention<T>& attention, Index task, A* scratch)
      : a(attention),
        sequence(task / a.heads),
        head(task % a.heads),
        first_query(a.queries.offsets[sequence]),
        queries(a.queries.offsets[sequence + 1] - first_query),
        first_key(a.keys.offsets[sequence]),
        keys(a.keys.offsets[sequence + 1] - first_key),
        size(round_up(a.head_size, L::width)),
        unused(scratch) {}

  static Index padded(Index rows) { return round_up(rows, tile_step); }
  HALFSTEP_INLINE static V whole(const A* from) { return L::load(from, L::width); }

  A* take(Index count) { return std::exchange(unused, unused + count); }
  Index at(Index row) const { return row * a.width() + head * a.head_size; }
  /// The same in the keys and values, which a group of heads shares.
  Index key_at(Index row) const { return row * a.key_stride() + head / a.group * a.head_size; }
  /// Where a query's entry is in an array of [query rows, heads].
  Index statistic(Index query) const { return (first_query + query) * a.heads + head; }
  A to_base_2() const { return a.scale * std::numbers::log2e_v<A>; }

  /// The run of keys starts on a tile's edge, and ends on one or at the last key. So no product spills into other keys.
  QueryBlock block_at(Index top) const {
    const Index rows = least(block, queries - top);
    const Index position = top + keys - queries;
    const Index begin = most(position - a.view.behind, 0) / tile_step * tile_step;
    const Index end = least(padded(position + rows + a.view.ahead), keys);
    return {.top = top, .rows = rows, .first_key = begin, .keys = end - begin};
  }

  // A head's rows are too far apart for the hardware to prefetch, so each fetches the next head's part of them.
  void fetch_next(const T* first, Index width, Index rows) const {
    if (head + 1 == a.heads) return;
    const Index own = a.head_size;
    for (Index i = 0; i < rows; ++i) {
      for (Index j = 0; j < own; j += 64 / Index{sizeof(T)}) __builtin_prefetch(first + i * width + own + j, 0, 2);
    }
  }

  void read(const T* from, Index rows, A* to, Index padded_rows) const {
    pack_rows(from, a.width(), rows, a.head_size, to, size, padded_rows, size);
  }

  void write(const A* from, Index rows, T* to) const {
    const Index own = a.head_size, width = a.width(), stride = size;
    for (Index i = 0; i < rows; ++i) {
      for (Index j = 0; j < own; j += L::width) L::store(to + i * width + j, whole(from + i * stride + j), own - j);
    }
    fetch_next(to, width, rows);
  }
};

}  // namespace HALFSTEP_ISA
}  // namespace halfstep::detail::cpu
