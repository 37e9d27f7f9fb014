#pragma once

#include <halfstep/cuda/tasks.cuh>

// Kernels on columns need no sums across lanes, so each thread takes a strip by itself. A block is some teams of
// neighbouring columns, and the teams take its rows in turn. So the GPU is filled however few the channels or rows are.
namespace halfstep::detail::cuda {

inline constexpr int strip_threads = 256;

/// One thread as the lanes of a strip, with N columns.
template <class A, int N>
struct ThreadLanes {
  using Scalar = A;
  using V = std::conditional_t<N == 1, A, Pack<A, N>>;
  static constexpr Index width = N;

  template <class T>
  __device__ HALFSTEP_INLINE static V load(const T* from, Index /*left*/) {
    if constexpr (N == 1) {
      return convert<A>(*from);
    } else {
      return load_pack<N>(from);
    }
  }
  template <class T>
  __device__ HALFSTEP_INLINE static void store(T* to, const V& value, Index /*left*/) {
    if constexpr (N == 1) {
      *to = convert<T>(value);
    } else {
      store_pack(to, value);
    }
  }

  /// A store may alias the next row's load, so that would otherwise wait for memory in every turn of the loop.
  template <class T>
  __device__ static void prefetch(const T* base, Index offset) {
    asm volatile("prefetch.global.L2 [%0];" : : "l"(base + offset));
  }
  /// What is only written need not be fetched.
  template <class T>
  __device__ static void prefetch(T* /*base*/, Index /*offset*/) {}
};

/// How `groups` matrices are shared among blocks. It follows from their shape alone, so sums have one order on any GPU.
struct StripGrid {
  Index rows, width, groups;
  int lanes, team, teams;  ///< Columns for each thread, threads for each team, and teams for each block.
  int spans, parts;        ///< Blocks across a matrix, and down it.
  Index part_rows;

  /// Takes no more than `blocks` if it can, and leaves each thread a few rows, over which its constants pay off.
  StripGrid(const kernel::ColumnBlocks& shape, int columns_per_thread, Index blocks)
      : rows(shape.rows), width(shape.width), groups(shape.groups), lanes(columns_per_thread) {
    constexpr Index fewest_rows = 4;
    const Index across = width / lanes, widest_team = rows >= 512 ? 16 : 64;
    spans = static_cast<int>(ceil_div(across, widest_team));
    team = static_cast<int>(ceil_div(across, spans));
    teams = static_cast<int>(least(strip_threads / team, most(1, ceil_div(rows, fewest_rows))));
    const Index most_parts = most(1, blocks / (spans * groups));
    part_rows = teams * most(fewest_rows, ceil_div(rows, most_parts * teams));
    parts = static_cast<int>(most(1, ceil_div(rows, part_rows)));
  }

  Grid launch() const { return {groups * parts * spans, dim3(team, teams)}; }

  struct Place {
    int span, part;
    Index group;
  };

  __device__ Place place() const {
    Digits block{blockIdx.x};
    const int span = block.next(spans), part = block.next(parts);
    return {span, part, block.rest};
  }

  /// Its count is 0 if this thread has no columns or no rows.
  __device__ kernel::Strip strip(const Place& at) const {
    constexpr Index steps_ahead = 4;
    const Index column = (Index{at.span} * team + threadIdx.x) * lanes, step = teams * width;
    const Index top = at.part * part_rows, height = least(part_rows, rows - top);
    const Index count = column < width ? static_cast<unsigned>(height + teams - 1 - threadIdx.y) / teams : 0;
    const Index first = (at.group * rows + top + threadIdx.y) * width + column;
    return {.group = at.group,
            .index = 0,
            .column = column,
            .left = lanes,
            .first = first,
            .end = first + count * step,
            .step = step,
            .count = count,
            .next = first + steps_ahead * step,
            .next_step = step};
  }
};

/// Calls f with the lanes that suit rows of this width.
template <class A, class F>
void with_lanes(Index width, const F& f) {
  if constexpr (std::is_same_v<A, float>) {
    if (width % 4 == 0) return f(ThreadLanes<A, 4>{});
  }
  f(ThreadLanes<A, 1>{});
}

template <class Kernel, class L>
__global__ void __launch_bounds__(strip_threads) run_strips(const Kernel kernel, const StripGrid grid) {
  await_inputs();
  const kernel::Strip strip = grid.strip(grid.place());
  if (strip.count > 0) kernel.template strip<L>(strip);
}

/// For kernels that leave no partial sums; channel_totals.cuh has the others.
template <std::derived_from<kernel::ColumnBlocks> Kernel>
void execute(Backend& backend, const Kernel& kernel) {
  constexpr Index blocks = 2048;  // Several waves, so that the last one's idle multiprocessors matter little.
  if (kernel.groups * kernel.rows * kernel.width == 0) return;
  with_lanes<typename Kernel::Acc>(kernel.width, [&]<class L>(L) {
    const StripGrid grid(kernel, L::width, blocks);
    start(backend, grid.launch(), run_strips<Kernel, L>, kernel, grid);
  });
}

}  // namespace halfstep::detail::cuda
