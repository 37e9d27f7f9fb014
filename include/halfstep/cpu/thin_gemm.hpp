#pragma once

#include <halfstep/backend/kernels/elementwise.hpp>
#include <halfstep/backend/kernels/gemm.hpp>
#include <halfstep/backend/kernels/reduce.hpp>
#include <halfstep/cpu/backend.hpp>
#include <halfstep/cpu/gemm_plan.hpp>

// Products between very many pixels and few channels, which wait for memory as much as for arithmetic. The small matrix
// stays in cache, the others stream by once as flat arrays, and a tile is only as wide as the channels need.
namespace halfstep::detail::cpu {
inline namespace HALFSTEP_ISA {

/// Two arrays to prefetch, each spread evenly over a number of steps. Addresses count sixteenths of a byte.
struct Streams {
  std::uint64_t at[2], step[2];

  template <class T, class U>
  Streams(const T* a, Index a_size, const U* b, Index b_size, Index steps)
      : at{reinterpret_cast<std::uintptr_t>(a + a_size) * 16, reinterpret_cast<std::uintptr_t>(b + b_size) * 16},
        step{a_size * sizeof(T) * 16 / steps, b_size * sizeof(U) * 16 / steps} {}

  HALFSTEP_INLINE void advance(int which) {
    __builtin_prefetch(reinterpret_cast<const void*>(at[which] / 16), 0, 2);  // NOLINT(performance-no-int-to-ptr)
    at[which] += step[which];
  }
};

/// sums[rows, columns] = a b over `depth` cells, or plus that. Tiles read and write whole vectors and whole panels of
/// rows, and go from right to left, so with a `stride` of just `columns` a row's excess is overwritten.
template <class Cell>
struct ThinBlock {
  using B = Blocking<Cell>;
  const Cell *a, *b;
  Index a_row, a_step, b_step, b_column;  ///< That is for the first column of a tile.
  Index rows, columns, depth;
  Wide<Cell>* sums;
  Index stride;
  bool resume;

  Index steps() const { return ceil_div(rows, B::rows) * ceil_div(columns, B::columns) * ceil_div(depth, 2); }

  void run(Streams next) const {
    for (Index j = round_up(columns, B::columns) - B::columns; j >= 0; j -= B::columns)
      with_vectors<B::vectors>(j, next);
  }

 private:
  template <Index Vectors>
  void with_vectors(Index j, Streams& next) const {
    if constexpr (Vectors > 1) {
      if (columns - j <= (Vectors - 1) * B::lanes) return with_vectors<Vectors - 1>(j, next);
    }
    strip<Vectors>(*this, j, next);
  }

  template <Index Vectors>
  [[gnu::noinline]] static void strip(const ThinBlock block, Index j, Streams& streams) {
    Streams next = streams;
    for (Index i = 0; i < block.rows; i += B::rows) {
      Tile<Cell, B::rows, Vectors> tile;
      tile.start(block.sums + i * block.stride + j, block.stride, block.resume);
      const Cell *left = block.a + i * block.a_row, *right = block.b + j * block.b_column;
      Index depth = block.depth;
#pragma GCC unroll 1
      for (; depth > 1; depth -= 2) {
#pragma GCC unroll 2
        for (int u = 0; u < 2; ++u, left += block.a_step, right += block.b_step)
          next.advance(u), tile.add(left, block.a_row, right);
      }
      if (depth > 0) tile.add(left, block.a_row, right);
      tile.store(block.sums + i * block.stride + j, block.stride);
    }
    streams = next;
  }
};

/// The small matrix must leave room in a cache of 512 KiB.
inline bool is_thin(Index rows, Index columns) {
  return rows > 0 && least(rows, columns) < 128 && rows * columns <= 80'000;
}

/// Many rows by a small matrix. It gives the bits of the general product.
template <class T>
void multiply_tall(Backend& backend, const kernel::Gemm<T, T>& g) {
  using A = Wide<T>;
  using Cell = CellOf<T>;
  using B = Blocking<Cell>;
  const Index depth = ceil_div(g.k, steps_in<Cell>), lines = round_up(depth, B::lanes) + 1;
  const Buffer<Cell> packed(backend, lines * round_up(g.n, B::columns), Purpose::workspace);
  // Some 12 KiB of a block stay in the first cache.
  const Index rows = B::rows * std::clamp<Index>(512 / (g.n + depth), 1, 8), blocks = ceil_div(g.m, rows);
  const Index cells_size = round_up(rows * depth + B::lanes, 32), sums_size = round_up(rows * g.n + B::lanes, 32);
  const Buffer<Cell> all_cells(backend, cells_size * backend.threads(), Purpose::workspace);
  const Buffer<A> all_sums(backend, sums_size * backend.threads(), Purpose::workspace);
  if (backend.shapes_only()) return;
  for (Index j = 0; j < g.n; j += B::columns) {
    const Index width = least(B::columns, g.n - j);
    if (g.b.transposed) {
      pack_transposed(g.b.data + j * g.k, g.k, width, g.k, packed.data() + j * lines, B::columns, B::columns);
    } else {
      pack_columns<B::columns>(g.b.data + j, g.n, g.k, width, g.n - j, packed.data() + j * lines, 0);
    }
  }
  const Index grain = ceil_div(blocks, 16 * backend.threads());
  backend.parallel_for(ceil_div(blocks, grain), [&](Index task, int worker) {
    Cell* const cells = all_cells.data() + worker * cells_size;
    A* const sums = all_sums.data() + worker * sums_size;
    for (Index top = task * grain * rows; top < least(g.m, (task + 1) * grain * rows); top += rows) {
      const Index count = least(rows, g.m - top);
      const T* from = g.a.data + top * g.k;
      T* to = g.c + top * g.n;
      ThinBlock<Cell> block{cells, packed.data(), depth, 1, B::columns, lines, count, g.n, depth, sums, g.n, false};
      if (std::is_same_v<T, Cell> && count == rows) {
        if constexpr (std::is_same_v<T, Cell>) block.a = from;
      } else if (g.k % steps_in<Cell> == 0) {
        pack_rows(from, 0, 1, count * g.k, cells, 0, 1, rows * depth);
      } else {
        pack_rows(from, g.k, count, g.k, cells, depth, rows, depth);
      }
      block.run({from, count * g.k, to, count * g.n, block.steps()});
      const kernel::Convert<A, T> finish{{count * g.n}, sums, to, g.accumulate ? to : nullptr};
      run_tasks(finish, 0, finish.tasks());
    }
  });
}

/// Packs `steps` rows of a matrix that has `left` elements from there on, into lines of `width` cells.
template <class Cell, class T>
const Cell* pack_flat(const T* from, Index steps, Index width, Index left, Cell* to) {
  constexpr Index n = Vec<Cell>::lanes;
  if constexpr (steps_in<Cell> == 1) {
    if constexpr (std::is_same_v<T, Cell>) {
      if (left >= steps * width + Blocking<Cell>::columns) return from;
    }
    pack_rows(from, 0, 1, steps * width, to, 0, 1, steps * width + Blocking<Cell>::columns);
  } else {
    for (Index step = 0; step < steps; step += 2) {
      const Index readable = left - least(step + 1, steps - 1) * width;
      for (Index j = 0; j < width; j += n)
        narrow(to + step / 2 * width + j,
               load_across<Cell>(from + step * width + j, readable - j, width, steps - step));
    }
  }
  return to;
}

/// A small matrix from a sum over many rows, as a weight's gradient is. The shape alone decides the sum's parts.
template <class T>
void multiply_deep(Backend& backend, const kernel::Gemm<T, Wide<T>>& g) {
  using A = Wide<T>;
  using Cell = CellOf<T>;
  using B = Blocking<Cell>;
  constexpr Index depth = 48, steps = depth * steps_in<Cell>;
  const Index part = round_up(std::max<Index>(384, ceil_div(g.k, 64)), 96), parts = ceil_div(g.k, part);
  const Index stride = round_up(g.n, B::lanes), sums_size = round_up(round_up(g.m, B::rows) * stride, 32);
  const Index a_size = round_up(depth * g.m + 2 * B::columns, 32), b_size = round_up(depth * g.n + 2 * B::columns, 32);
  const Buffer<Cell> all_cells =
      Buffer<Cell>::zeros(backend, (a_size + b_size) * backend.threads(), Purpose::workspace);
  const Buffer<A> all_sums(backend, sums_size * backend.threads(), Purpose::workspace);
  const Buffer<A> partial(backend, parts * g.m * g.n, Purpose::workspace);
  backend.parallel_for(parts, [&](Index task, int worker) {
    Cell* const cells = all_cells.data() + worker * (a_size + b_size);
    A* const sums = all_sums.data() + worker * sums_size;
    for (Index first = task * part, k = first; k < least(g.k, first + part); k += steps) {
      const Index count = least(steps, g.k - k);
      const T *a = g.a.data + k * g.m, *b = g.b.data + k * g.n;
      const ThinBlock<Cell> block{pack_flat(a, count, g.m, (g.k - k) * g.m, cells),
                                  pack_flat(b, count, g.n, (g.k - k) * g.n, cells + a_size),
                                  1,
                                  g.m,
                                  g.n,
                                  1,
                                  g.m,
                                  g.n,
                                  ceil_div(count, steps_in<Cell>),
                                  sums,
                                  stride,
                                  k > first};
      block.run({a, count * g.m, b, count * g.n, block.steps()});
    }
    for (Index i = 0; i < g.m; ++i) std::copy_n(sums + i * stride, g.n, partial.data() + (task * g.m + i) * g.n);
  });
  backend.run(kernel::Sum<A, A>{{1, parts, g.m * g.n}, parts, partial.data(), nullptr, g.c, 1, g.accumulate});
}

/// Does the product if its shape is one of those two.
template <class T, class Out>
bool multiply_thin(Backend& backend, const kernel::Gemm<T, Out>& g) {
  if (g.batch != 1 || g.bias || g.activated) return false;
  if constexpr (std::is_same_v<Out, T>) {
    if (!g.a.transposed && g.m >= 512 && is_thin(g.k, g.n)) return multiply_tall(backend, g), true;
  }
  if constexpr (std::is_same_v<Out, Wide<T>>) {
    if (g.a.transposed && !g.b.transposed && g.k >= 2048 && is_thin(g.m, g.n)) return multiply_deep(backend, g), true;
  }
  return false;
}

}  // namespace HALFSTEP_ISA
}  // namespace halfstep::detail::cpu
