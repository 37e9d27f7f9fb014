#pragma once

#include <halfstep/backend/kernels/gemm.hpp>
#include <halfstep/cpu/backend.hpp>
#include <halfstep/cpu/tile.hpp>

#include <algorithm>

namespace halfstep::detail::cpu {
inline namespace HALFSTEP_ISA {

// A slab of A's rows is packed once by all threads. Each task then takes a strip of columns, packs it from B one
// `depth` at a time into its L2 cache, and streams the panels of A past it. Operands widen while they are packed, so
// every precision shares one inner loop.
template <class A>
struct Blocking {
  static constexpr Index rows = Tile<A>::rows, columns = Tile<A>::columns, lanes = Vec<A>::lanes;
  // With 128 columns, a block of B is 192 KiB, well inside a 512 KiB L2, and a panel of A stays in L1.
  static constexpr Index depth = 1536 / sizeof(A), widest_strip = 128;
  // The slack lets whole vectors be written at a panel's end.
  static constexpr Index panel = rows * depth + 16;
  // Packing B again for every slab costs about ten rows' worth of arithmetic, so slabs are tall.
  static constexpr Index slab_bytes = Index{12} << 20, shortest_slab = 384, tallest_task = 1536;
};

/// One tile over `depth` steps, left in `sums`. A packed panel keeps the orientation that A has in memory.
template <class A, bool Transposed>
[[gnu::noinline]] void multiply_panels(const A* a, const A* b, Index depth, const A* partial, A* sums,
                                       const A* upcoming) {
  using B = Blocking<A>;
  constexpr Index step = Transposed ? B::rows : 1, stride = Transposed ? 1 : B::depth;
  Tile<A> tile;
  tile.start(partial, B::columns, partial != nullptr);
  Index k = 0;
  for (; k + 4 <= depth; k += 4, a += 4 * step, b += 4 * B::columns) {
    __builtin_prefetch(upcoming + k, 0, 2);
#pragma GCC unroll 4
    for (Index u = 0; u < 4; ++u) tile.add(a + u * step, stride, b + u * B::columns);
  }
  for (; k < depth; ++k, a += step, b += B::columns) tile.add(a, stride, b);
  tile.store(sums, B::columns);
}

/// One matrix of a Gemm kernel's batch.
template <class T, class Out>
class Product {
  using A = Wide<T>;
  using B = Blocking<A>;
  using L = Lanes<A>;

 public:
  Product(const kernel::Gemm<T, Out>& gemm, Index matrix, int threads) : g_(gemm) {
    g_.a.data += matrix * g_.m * g_.k;
    g_.b.data += matrix * g_.k * g_.n;
    g_.c += matrix * g_.m * g_.n;
    depths_ = std::max<Index>(1, ceil_div(g_.k, B::depth));
    const Index tallest = std::max(B::shortest_slab, B::slab_bytes / (depths_ * B::depth * Index{sizeof(A)}));
    slab_ = even_share(g_.m, ceil_div(g_.m, tallest), B::rows);
    // Threads get equally many tasks: by narrower strips while those stay efficient, then by cutting rows.
    Index strips = ceil_div(g_.n, B::widest_strip);
    if (g_.n >= round_up(strips, threads) * B::widest_strip / 2) strips = round_up(strips, threads);
    strip_ = even_share(g_.n, strips, B::columns);
    strips_ = ceil_div(g_.n, strip_);
    const Index cuts = strips_ % threads == 0 ? 1 : ceil_div(2 * Index{threads}, strips_);
    task_rows_ = even_share(slab_, std::max(cuts, ceil_div(slab_, B::tallest_task)), B::rows);
  }

  /// The slack after the panels keeps the address of the last prefetch inside the buffer.
  Index shared_size() const { return (depths_ * (slab_ / B::rows) + 3) * B::panel; }
  Index worker_size() const { return strip_ * (B::depth + (depths_ > 1 ? task_rows_ : 0)); }

  /// How many tasks the threads share at a time.
  Index tasks() const { return ceil_div(slab_, task_rows_) * strips_; }

  template <class ParallelFor>
  void run(A* shared, A* scratch, const ParallelFor& parallel_for) const {
    for (Index top = 0; top < g_.m; top += slab_) {
      const Index height = least(slab_, g_.m - top), panels = ceil_div(height, B::rows);
      constexpr Index group = 16;
      const Index groups = ceil_div(panels, group);
      parallel_for(groups * depths_, [&](Index task, int /*worker*/) {
        const Index level = task / groups, first = task % groups * group;
        pack_a(top + first * B::rows, least(group, panels - first), level * B::depth,
               shared + (level * panels + first) * B::panel);
      });
      parallel_for(ceil_div(height, task_rows_) * strips_, [&](Index task, int worker) {
        const Index first = task / strips_ * task_rows_;
        multiply(shared + first / B::rows * B::panel, panels * B::panel, top + first, least(task_rows_, height - first),
                 task % strips_ * strip_, scratch + worker * worker_size());
      });
    }
  }

 private:
  static Index even_share(Index total, Index parts, Index unit) { return round_up(ceil_div(total, parts), unit); }

  void pack_a(Index top, Index panels, Index k, A* to) const {
    const Index depth = least(B::depth, g_.k - k), m = g_.m;
    if (depth == 0) return;  // An empty operand has no address to start from.
    if (!g_.a.transposed) {
      for (Index p = 0; p < panels; ++p, top += B::rows) {
        widen_block(g_.a.data + top * g_.k + k, g_.k, m - top, depth, to + p * B::panel, B::depth, B::rows, depth);
      }
      return;
    }
    // A vector may reach past a panel's rows; the next step of k overwrites the excess.
    const T* from = g_.a.data + k * m + top;
    for (Index step = 0; step < depth; ++step, from += m) {
      for (Index i = 0; step + 8 < depth && i < panels * B::rows; i += 64 / Index{sizeof(T)})
        __builtin_prefetch(from + 8 * m + i);
      for (Index p = 0; p < panels; ++p) {
        for (Index i = 0; i < B::rows; i += B::lanes) {
          narrow(to + p * B::panel + step * B::rows + i, L::load(from + p * B::rows + i, m - top - p * B::rows - i));
        }
      }
    }
  }

  void pack_b(Index left, Index width, Index k, Index depth, A* to) const {
    if (g_.b.transposed) {
      for (Index j = 0; j < width; j += B::columns) {
        widen_transposed(g_.b.data + (left + j) * g_.k + k, g_.k, width - j, depth, to + j * B::depth, B::columns,
                         B::columns);
      }
      return;
    }
    const Index n = g_.n;
    const T* from = g_.b.data + k * n + left;
    for (Index step = 0; step < depth; ++step, from += n) {
      for (Index j = 0; step + 8 < depth && j < width; j += 64 / Index{sizeof(T)}) __builtin_prefetch(from + 8 * n + j);
      for (Index j = 0; j < width; j += B::columns) {
        A* row = to + j * B::depth + step * B::columns;
        narrow(row, L::load(from + j, width - j));
        narrow(row + B::lanes, L::load(from + j + B::lanes, width - j - B::lanes));
      }
    }
  }

  void multiply(const A* packed_a, Index level_size, Index top, Index height, Index left, A* scratch) const {
    const Index width = least(strip_, g_.n - left);
    constexpr Index tile_size = B::rows * B::columns;
    A* packed_b = scratch;
    for (Index level = 0; level < depths_; ++level) {
      const Index depth = least(B::depth, g_.k - level * B::depth);
      const bool last = level + 1 == depths_;
      if (depth > 0) pack_b(left, width, level * B::depth, depth, packed_b);
      A* partial = scratch + strip_ * B::depth;
      const A* a = packed_a + level * level_size;
      for (Index i = 0; i < height; i += B::rows, a += B::panel) {
        const Index rows = least(B::rows, height - i);
        for (Index j = 0; j<width; j += B::columns, partial += depths_> 1 ? tile_size : 0) {
          alignas(64) A finished[tile_size];
          const Index corner = (top + i) * g_.n + left + j;
          for (Index r = 0; last && r < rows; ++r) __builtin_prefetch(g_.c + corner + r * g_.n, 1, 2);
          // Between them, the tiles of one panel fetch the next.
          const A* upcoming = a + B::panel + least(j / B::columns, B::rows - 1) * B::depth;
          const auto tile = g_.a.transposed ? multiply_panels<A, true> : multiply_panels<A, false>;
          tile(a, packed_b + j * B::depth, depth, level > 0 ? partial : nullptr, last ? finished : partial, upcoming);
          if (last) finish(finished, corner, left + j, rows, least(B::columns, width - j));
        }
        if (last && g_.activated) activate(top + i, rows, left, width);
      }
    }
  }

  void finish(const A* sums, Index corner, Index column, Index rows, Index columns) const {
    const Index n = g_.n;
    const bool accumulate = g_.accumulate;
    for (Index j = 0; j < columns; j += B::lanes) {
      const Vec<A> bias = g_.bias ? L::load(g_.bias + column + j, columns - j) : Vec<A>(0);
      Out* to = g_.c + corner + j;
      for (Index i = 0; i < rows; ++i, to += n) {
        const Vec<A> value = widen<A>(sums + i * B::columns + j) + bias;
        L::store(to, accumulate ? value + L::load(to, columns - j) : value, columns - j);
      }
    }
  }

  void activate(Index top, Index rows, Index left, Index width) const {
    if constexpr (std::is_same_v<T, Out>) {
      const kernel::Unary<T> function{{}, g_.function, g_.c, nullptr, g_.activated};
      for (Index i = top; i < top + rows; ++i) function.template apply<L>(i * g_.n + left, i * g_.n + left + width);
    }
  }

  kernel::Gemm<T, Out> g_;
  Index depths_, slab_, strip_, strips_, task_rows_;
};

template <class T, class Out>
void execute(Backend& backend, const kernel::Gemm<T, Out>& gemm) {
  if (gemm.m == 0 || gemm.n == 0) return;
  using A = Wide<T>;
  constexpr Index worth_threads = Index{1} << 17;  // Multiply-adds that outweigh starting the other threads.
  const int threads = backend.threads();
  if (gemm.batch >= 2 * threads || gemm.m * gemm.n * gemm.k < worth_threads) {
    const Product<T, Out> plan(gemm, 0, 1);
    const Index size = plan.shared_size() + plan.worker_size();
    const Buffer<A> scratch(backend, size * (gemm.batch > 1 ? threads : 1));
    backend.parallel_for(gemm.batch, [&](Index matrix, int worker) {
      A* own = scratch.data() + worker * size;
      Product<T, Out>(gemm, matrix, 1).run(own, own + plan.shared_size(), [](Index tasks, const auto& body) {
        for (Index task = 0; task < tasks; ++task) body(task, 0);
      });
    });
    return;
  }
  for (Index matrix = 0; matrix < gemm.batch; ++matrix) {
    const Product<T, Out> product(gemm, matrix, threads);
    const Buffer<A> shared(backend, product.shared_size()), scratch(backend, product.worker_size() * threads);
    product.run(shared.data(), scratch.data(),
                [&](Index tasks, const auto& body) { backend.parallel_for(tasks, body); });
  }
}

}  // namespace HALFSTEP_ISA
}  // namespace halfstep::detail::cpu
