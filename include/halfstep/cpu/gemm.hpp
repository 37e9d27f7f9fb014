#pragma once

#include <halfstep/backend/kernels/gemm.hpp>
#include <halfstep/cpu/backend.hpp>
#include <halfstep/cpu/gemm_plan.hpp>
#include <halfstep/cpu/lookahead.hpp>
#include <halfstep/cpu/shared_rows.hpp>
#include <halfstep/cpu/thin_gemm.hpp>

#include <algorithm>

// Operands widen as they are packed, so every precision shares one register tile. The bias and the activation follow
// while the result is in cache.
//
// Where the flags offer a dot product for bfloat16 (AVX-512 BF16, NEON BF16), operands are packed in pairs instead. It
// sums in float, and takes subnormal numbers as zero.
namespace halfstep::detail::cpu {
inline namespace HALFSTEP_ISA {

inline constexpr Index cells_per_prefetch = 4;

/// One tile over `depth` cells, left in `sums`. A packed panel keeps the orientation that A has in memory.
template <class Cell, bool Transposed, Index Rows>
[[gnu::noinline]] void multiply_panels(const Cell* a, const Cell* b, Index depth, bool resume, Wide<Cell>* sums,
                                       Lookahead& upcoming) {
  using B = Blocking<Cell>;
  constexpr Index step = Transposed ? B::rows : 1, stride = Transposed ? 1 : B::line, unroll = cells_per_prefetch;
  Tile<Cell, Rows, B::vectors> tile;
  tile.start(sums, B::columns, resume);
  Lookahead lines = upcoming;
  for (; depth >= unroll; depth -= unroll, a += unroll * step, b += unroll * B::columns) {
    lines.advance();
#pragma GCC unroll 4
    for (Index u = 0; u < unroll; ++u) tile.add(a + u * step, stride, b + u * B::columns);
  }
#pragma GCC unroll 1
  for (; depth > 0; --depth, a += step, b += B::columns) tile.add(a, stride, b);
  tile.store(sums, B::columns);
  upcoming = lines;
}

/// Writes one panel's row of tiles, with the product's bias and function.
template <class T, class Out, class A>
[[gnu::noinline]] void write_tiles(const kernel::Gemm<T, Out>& g, const A* sums, Index top, Index rows, Index left,
                                   Index width) {
  using B = Blocking<A>;
  using L = Lanes<A>;
  const Index n = g.n;
  const bool accumulate = g.accumulate;
  for (Index j = 0; j < width; j += L::width) {
    const A* const tile = sums + j / B::columns * B::rows * B::columns + j % B::columns;
    const typename L::V bias = g.bias ? L::load(g.bias + left + j, width - j) : typename L::V(0);
    Out* const corner = g.c + top * n + left + j;
    for (Index i = 0; i < rows; ++i) {
      const auto value = L::load(tile + i * B::columns, L::width) + bias;
      Out* to = corner + i * n;
      L::store(to, accumulate ? value + L::load(to, width - j) : value, width - j);
    }
  }
  if constexpr (std::is_same_v<T, Out>) {
    for (Index i = top; g.activated && i < top + rows; ++i) {
      const kernel::Unary<T> row{{width}, g.function, g.c + i * n + left, nullptr, g.activated + i * n + left};
      run_tasks(row, 0, row.tasks());
    }
  }
}

/// The memory of all the workers on a product.
template <class Cell>
struct ProductScratch {
  Buffer<Cell> cells;
  Buffer<Wide<Cell>> sums;
  std::vector<SharedRows> rows;
};

/// One worker on one task of a Gemm kernel, or on the part of it that another worker gave up.
template <class T, class Out>
class Product {
  using A = Wide<T>;
  using Cell = CellOf<T>;
  using B = Blocking<Cell>;

 public:
  Product(const kernel::Gemm<T, Out>& gemm, const ProductPlan<Cell>& plan, ProductScratch<Cell>& scratch, int worker,
          const RestOfTask& part)
      : g_(gemm),
        plan_(plan),
        part_(part),
        rows_(scratch.rows[worker]),
        packed_a_(scratch.cells.data() + worker * plan.cells_size()),
        packed_b_(packed_a_ + B::most_panels * B::panel),
        // Only sums that wait for another level are shared.
        sums_(scratch.sums.data() + (plan.levels > 1 ? part.owner : worker) * plan.sums_size()) {
    const Index matrix = part.task / plan.tasks;
    g_.a.data += matrix * g_.m * g_.k;
    g_.b.data += matrix * g_.k * g_.n;
    g_.c += matrix * g_.m * g_.n;
  }

  /// At the end, it fetches ahead for the task that is `likely_step` after this one.
  [[gnu::noinline]] void run(Index likely_step) const {
    const Index task = part_.task % plan_.tasks;
    rows_.begin(part_);
    for (Index level = plan_.levels - 1 - part_.passes; level < plan_.levels; ++level) {
      const bool last = level + 1 == plan_.levels;
      multiply(block(task, level), last ? block(task + likely_step, 0) : block(task, level + 1));
      if (!last) rows_.next_pass();
    }
  }

 private:
  /// A part of B: `steps` of the sum from `k` on, and `width` columns from `left` on.
  struct Block {
    Index k, steps, left, width;
  };

  Block block(Index task, Index level) const {
    const Index k = level * B::steps, left = task % plan_.strips * plan_.strip;
    return {k, task < plan_.tasks ? least(B::steps, g_.k - k) : 0, left, least(plan_.strip, g_.n - left)};
  }

  Lookahead lines_of_a(Index top, Index rows, const Block& b) const {
    if (rows <= 0 || b.steps == 0) return {};
    // Packing a transposed panel reads a whole vector.
    return g_.a.transposed ? Lookahead(g_.a.data + b.k * g_.m + top, g_.m, b.steps, rows + B::lanes - B::rows)
                           : Lookahead(g_.a.data + top * g_.k + b.k, g_.k, rows, b.steps);
  }

  Lookahead lines_of_b(const Block& b) const {
    if (b.steps == 0) return {};
    return g_.b.transposed ? Lookahead(g_.b.data + b.left * g_.k + b.k, g_.k, b.width, b.steps)
                           : Lookahead(g_.b.data + b.k * g_.n + b.left, g_.n, b.steps, b.width);
  }

  void pack_a(Index top, Index rows, const Block& b) const {
    if (b.steps == 0) return;  // An empty operand has no address to start from.
    if (g_.a.transposed) {
      pack_columns<B::rows>(g_.a.data + b.k * g_.m + top, g_.m, b.steps, rows, g_.m - top, packed_a_, B::panel);
    } else {
      pack_rows(g_.a.data + top * g_.k + b.k, g_.k, rows, b.steps, packed_a_, B::line, B::rows,
                ceil_div(b.steps, steps_in<Cell>));
    }
  }

  void pack_b(const Block& b) const {
    if (b.steps == 0) return;
    if (!g_.b.transposed) {
      return pack_columns<B::columns>(g_.b.data + b.k * g_.n + b.left, g_.n, b.steps, b.width, b.width, packed_b_,
                                      B::columns * B::depth);
    }
    for (Index j = 0; j < b.width; j += B::columns) {
      pack_transposed(g_.b.data + (b.left + j) * g_.k + b.k, g_.k, b.width - j, b.steps, packed_b_ + j * B::depth,
                      B::columns, B::columns);
    }
  }

  auto tile_for(Index rows) const {
    decltype(&multiply_panels<Cell, false, B::rows>) tile = nullptr;
    with_tile_height<B::rows>(rows, [&](auto height) {
      tile = g_.a.transposed ? multiply_panels<Cell, true, B::rows> : multiply_panels<Cell, false, height>;
    });
    return tile;
  }

  void multiply(const Block& b, const Block& next) const {
    const Index together = plan_.packed_rows, tile_steps = ceil_div(b.width, B::columns) * b.steps / steps_in<Cell>;
    Lookahead next_b = lines_of_b(next), nothing;
    pack_b(b);
    for (Index top = part_.top, bottom; top < (bottom = rows_.claim(together)); top += together) {
      const Index end = least(top + together, bottom);
      pack_a(top, end - top, b);
      Lookahead next_a = lines_of_a(end, least(together, bottom - end), b);
      // The next block waits until a third of the tiles that are left would do, so as not to displace this one.
      const bool near_end = 3 * next_b.left() * cells_per_prefetch * B::rows >= (bottom - top) * tile_steps;
      for (Index i = top; i < end; i += B::rows) {
        multiply_panel(packed_a_ + (i - top) * B::line, i, bottom - i, b, next_a, near_end ? next_b : nothing);
      }
    }
  }

  void multiply_panel(const Cell* a, Index top, Index rows_left, const Block& b, Lookahead& next_a,
                      Lookahead& next_b) const {
    const Index rows = least(B::rows, rows_left), corner = top * g_.n + b.left;
    const bool last = b.k + b.steps == g_.k, kept = plan_.levels > 1;
    A* const sums = sums_ + (kept ? top % plan_.height * plan_.strip : 0);
    Lookahead out, activated, next_sums;
    if (last) out = {g_.c + corner, g_.n, rows, b.width};
    if (last && g_.activated) activated = {g_.activated + corner, g_.n, rows, b.width};
    if (kept && rows < rows_left) next_sums = {sums + B::rows * plan_.strip, 0, 1, B::rows * b.width};
    const auto tile = tile_for(rows);
    for (Index j = 0; j < b.width; j += B::columns) {
      Lookahead* upcoming = &next_b;
      for (Lookahead* sooner : {&next_sums, &activated, &next_a, &out})
        upcoming = sooner->left() > 0 ? sooner : upcoming;
      tile(a, packed_b_ + j * B::depth, ceil_div(b.steps, steps_in<Cell>), b.k > 0, sums + j * B::rows, *upcoming);
    }
    if (last) write_tiles(g_, sums, top, rows, b.left, b.width);
  }

  kernel::Gemm<T, Out> g_;
  ProductPlan<Cell> plan_;
  RestOfTask part_;
  SharedRows& rows_;
  Cell *packed_a_, *packed_b_;
  A* sums_;
};

template <class T, class Out>
void execute(Backend& backend, const kernel::Gemm<T, Out>& gemm) {
  if (gemm.m == 0 || gemm.n == 0 || gemm.batch == 0 || multiply_thin(backend, gemm)) return;
  constexpr Index worth_a_thread = Index{1} << 16;  // Multiply-adds that outweigh handing them over.
  const Index threads = backend.threads();
  const Index sharing = std::clamp<Index>(gemm.m * gemm.n * gemm.k / worth_a_thread, 1, ceil_div(threads, gemm.batch));
  const ProductPlan<CellOf<T>> plan(gemm.m, gemm.n, gemm.k, gemm.a.transposed, sharing);
  const Index tasks = gemm.batch * plan.tasks, workers = tasks == 1 ? 1 : threads;
  ProductScratch<CellOf<T>> scratch{{backend, plan.cells_size() * workers, Purpose::workspace},
                                    {backend, plan.sums_size() * workers, Purpose::workspace},
                                    std::vector<SharedRows>(workers)};
  const auto run = [&](const RestOfTask& part, int worker, Index likely_step) {
    Product<T, Out>(gemm, plan, scratch, worker, part).run(likely_step);
  };
  // The tasks after the product's own are for helping with those.
  backend.parallel_for(tasks + workers - 1, [&](Index task, int worker) {
    if (task < tasks) {
      const Index top = task % plan.tasks / plan.strips * plan.height;
      return run({task, worker, plan.levels - 1, top, top, least(top + plan.height, gemm.m)}, worker, sharing);
    }
    for (RestOfTask part; (part = take_rows(scratch.rows, plan.packed_rows, 2 * plan.packing_rows)).work() > 0;) {
      run(part, worker, tasks);
    }
  });
}

}  // namespace HALFSTEP_ISA
}  // namespace halfstep::detail::cpu
