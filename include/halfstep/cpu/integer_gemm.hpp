#pragma once

#include <halfstep/cpu/gemm.hpp>
#include <halfstep/cpu/integer_tile.hpp>

// First all workers round a batch of the left operand's rows. Then each rounds a strip of the right operand into its L2
// cache, and passes those rows by it. A sum's blocks are added in their order, so its bits do not depend on these cuts.
//
// No rounded weight is kept between products, since that would take 2 to 4 bytes a weight.
namespace halfstep::detail::cpu {
inline namespace HALFSTEP_ISA {

/// How an integer product is cut into batches of rows, and each of those into tasks.
struct IntegerPlan {
  using B = Blocking<float>;

  IntegerPlan(Index m, Index n, Index cells, Index threads) : panels(ceil_div(n, B::columns)) {
    // A strip leaves half of L2 to the next one's source. Rounding it costs as much as multiplying some 30 rows by it.
    constexpr Index strip_cells = (vector_bytes == 64 ? 384 : 192) << 8;
    constexpr Index batch_cells = Index{2} << 20;
    constexpr Index fewest_rows = 96;
    most_rows = std::clamp<Index>(batch_cells / cells, 512, 1024 * threads);
    batch_rows = round_up(ceil_div(m, ceil_div(m, most_rows)), 2);
    // Several tasks for each thread even out their speeds.
    const Index wanted = threads == 1 ? 1 : 3 * threads;
    const Index widest = std::clamp<Index>(strip_cells / (cells * B::columns), 1, most_lines_across / B::columns);
    strips = least(panels, round_up(most(wanted, ceil_div(panels, widest)), threads));
    const Index parts = strips % threads == 0 || strips >= wanted ? 1 : round_up(ceil_div(wanted, strips), 2);
    part_rows = round_up(most(fewest_rows, ceil_div(batch_rows, parts)), B::rows);
  }

  Index first_column(Index strip) const { return strip * panels / strips * B::columns; }
  Index strip_width() const { return ceil_div(panels, strips) * B::columns; }

  Index panels, strips, most_rows, batch_rows, part_rows;
};

template <int Steps, class Out>
class IntegerProduct {
  using B = Blocking<float>;
  using Left = LeftOperand<Steps>;

 public:
  /// `left` and `right` may be a part of the product's sum.
  IntegerProduct(Backend& backend, const kernel::Gemm<bfloat16, Out>& gemm, const OperandLines& left,
                 const OperandLines& right)
      : backend_(backend),
        g_(gemm),
        left_source_(left),
        right_source_(right),
        depth_(left.steps),
        plan_(gemm.m, gemm.n, depth_.cells, backend.threads()),
        left_(backend, least(gemm.m + 1, plan_.most_rows + 1), depth_),
        scratch_cells_(left.along ? Floats::lanes * IntegerFormat<Steps>::block_cells : Left::scratch_cells),
        worker_cells_(scratch_cells_ + plan_.strip_width() * (depth_.padded_cells + depth_.blocks)),
        cells_(backend, backend.threads() * worker_cells_, Purpose::workspace),
        units_(backend, backend.threads() * plan_.strip_width() * depth_.blocks, Purpose::workspace),
        held_strips_(backend.threads(), -1) {}

  void run() {
    for (Index top = 0; top < g_.m; top += plan_.batch_rows) {
      const OperandLines rows = left_source_.part(top, plan_.batch_rows, 0, left_source_.steps);
      round_left(rows);
      const Index parts = ceil_div(rows.lines, plan_.part_rows);
      backend_.parallel_for(plan_.strips * parts, [&](Index task, int worker) {
        const Index first = task % parts * plan_.part_rows;
        multiply({.strip = task / parts,
                  .next_strip = (task + backend_.threads()) / parts,
                  .batch_top = top,
                  .first = first,
                  .last = least(rows.lines, first + plan_.part_rows)},
                 worker);
      });
    }
  }

 private:
  /// Rows `first` to `last` of the batch that starts at `batch_top`.
  struct Task {
    Index strip, next_strip, batch_top, first, last;
  };

  std::uint32_t* scratch(int worker) const { return cells_.data() + worker * worker_cells_; }

  void round_left(const OperandLines& rows) const {
    const Index band = Left::band(rows.along);
    const Index bands = ceil_div(rows.lines, band);
    if (rows.along) {
      const Index together = ceil_div(bands, 4 * backend_.threads());
      backend_.parallel_for(ceil_div(bands, together), [&](Index task, int worker) {
        for (Index i = task * together; i < least(bands, (task + 1) * together); ++i) {
          for (Index block = 0; block < depth_.blocks; ++block) left_.round(rows, i * band, block, scratch(worker));
        }
      });
    } else {
      backend_.parallel_for(bands * depth_.blocks, [&](Index task, int worker) {
        left_.round(rows, task % bands * band, task / bands, scratch(worker));
      });
    }
  }

  OperandLines source_of(Index strip) const {
    const Index first = plan_.first_column(strip);
    return right_source_.part(first, plan_.first_column(strip + 1) - first, 0, right_source_.steps);
  }

  Lookahead lines_of_next_strip(const Task& task) const {
    if (task.next_strip >= plan_.strips || task.next_strip == task.strip) return {};
    const OperandLines next = source_of(task.next_strip);
    return next.along ? Lookahead(next.data, next.stride, next.lines, next.steps)
                      : Lookahead(next.data, next.stride, next.steps, next.lines);
  }

  RightStrip<Steps> rounded_strip(Index strip, int worker) {
    const Index width = plan_.strip_width();
    std::uint32_t* const cells = scratch(worker) + scratch_cells_;
    const RightStrip<Steps> right{.depth = depth_,
                                  .width = width,
                                  .cells = cells,
                                  .units = units_.data() + worker * width * depth_.blocks,
                                  .starts = cells + width * depth_.padded_cells};
    if (std::exchange(held_strips_[worker], strip) != strip) right.round(source_of(strip), scratch(worker));
    return right;
  }

  void multiply(const Task& task, int worker) {
    const RightStrip<Steps> right = rounded_strip(task.strip, worker);
    const Index first_column = plan_.first_column(task.strip);
    const Index width = source_of(task.strip).lines;
    const Index fetches_per_panel = ceil_div(width, B::columns) * depth_.cells / cells_per_prefetch;
    Lookahead next_strip = lines_of_next_strip(task);
    Lookahead nothing;
    alignas(64) float sums[B::rows * most_lines_across];
    for (Index i = task.first; i < task.last; i += B::rows) {
      const Index rows = least(B::rows, task.last - i);
      const Index corner = (task.batch_top + i) * g_.n + first_column;
      Lookahead out(g_.c + corner, g_.n, rows, width);
      Lookahead activated = g_.activated ? Lookahead(g_.activated + corner, g_.n, rows, width) : nothing;
      // The next strip waits until half of the tiles that are left would do, so as not to displace this one.
      const bool near_end = 2 * next_strip.left() * B::rows >= (task.last - i) * fetches_per_panel;
      const std::uint32_t* const left = left_.cells.data() + i * left_.row_stride;
      for (Index j = 0; j < width; j += B::columns) {
        const TileOperands operands{.left = left,
                                    .right = right.cells + j * depth_.padded_cells,
                                    .left_units = left_.units.data() + i,
                                    .right_units = right.units + j,
                                    .starts = right.starts + j,
                                    .row_stride = left_.row_stride,
                                    .left_unit_stride = left_.unit_stride,
                                    .right_unit_stride = right.width,
                                    .cells = depth_.cells};
        Lookahead* upcoming = near_end ? &next_strip : &nothing;
        for (Lookahead* sooner : {&activated, &out}) upcoming = sooner->left() > 0 ? sooner : upcoming;
        // A tile fetches three of the next six rows.
        const std::uint32_t* next_left = left + (B::rows + j / B::columns % 2 * 3) * left_.row_stride;
        with_tile_height<B::rows>(rows, [&](auto height) {
          multiply_cells<Steps, height>(operands, sums + j * B::rows, next_left, *upcoming);
        });
      }
      write_tiles(g_, sums, task.batch_top + i, rows, first_column, width);
    }
  }

  Backend& backend_;
  kernel::Gemm<bfloat16, Out> g_;
  OperandLines left_source_, right_source_;
  IntegerDepth<Steps> depth_;
  IntegerPlan plan_;
  Left left_;
  Index scratch_cells_, worker_cells_;
  Buffer<std::uint32_t> cells_;  ///< For each worker: room to transpose in, a strip, and its starts.
  Buffer<float> units_;
  std::vector<Index> held_strips_;
};

template <Products Kind, class Out>
void execute(Backend& backend, const kernel::IntegerGemm<Kind, Out>& integer_gemm) {
  kernel::Gemm<bfloat16, Out> gemm = integer_gemm;
  if (!integer_gemm.is_rounded()) return backend.run(gemm);
  const bool left_along = !gemm.a.transposed;
  const bool right_along = gemm.b.transposed;
  const OperandLines left{gemm.a.data, left_along ? gemm.k : gemm.m, left_along, gemm.m, gemm.k};
  const OperandLines right{gemm.b.data, right_along ? gemm.k : gemm.n, right_along, gemm.n, gemm.k};
  // A weight's gradient may sum over any number of rows. Its result is float, so it can be added up in parts.
  constexpr int steps_in_cell = Kind == Products::int16 ? 2 : 4;
  const Index part = std::is_same_v<Out, float> ? 1024 * steps_in_cell : gemm.k;
  for (Index first = 0; first < gemm.k; first += part) {
    IntegerProduct<steps_in_cell, Out> product(backend, gemm, left.part(0, gemm.m, first, part),
                                               right.part(0, gemm.n, first, part));
    if (backend.shapes_only()) return;
    product.run();
    gemm.accumulate = true;
    gemm.bias = nullptr;
  }
}

}  // namespace HALFSTEP_ISA
}  // namespace halfstep::detail::cpu
