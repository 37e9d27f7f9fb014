#pragma once

#include <halfstep/cuda/tasks.cuh>

// Kernels on columns need no sums across lanes, so each thread takes a strip by itself. A block is some teams of
// neighbouring columns, and the teams take its rows in turn. So the GPU is filled however few the channels or rows are.
namespace halfstep::detail::cuda {

inline constexpr int strip_threads = 256;
/// How many blocks should fit the registers of a multiprocessor.
template <class A>
inline constexpr int strip_blocks = std::is_same_v<A, float> ? 4 : 1;

/// One thread as the lanes of a strip, with N columns.
template <class A, int N>
struct ThreadLanes {
  using Scalar = A;
  using V = std::conditional_t<N == 1, A, Pack<A, N>>;
  static constexpr Index width = N;

  /// Values as they lie in memory.
  template <class T>
  using Raw = std::conditional_t<N == 1, T, Stored<T, N>>;

  template <class T>
  __device__ HALFSTEP_INLINE static Raw<T> read(const T* from) {
    return *reinterpret_cast<const Raw<T>*>(from);
  }
  template <class R>
  __device__ HALFSTEP_INLINE static V widen(const R& raw) {
    if constexpr (N == 1) {
      return convert<A>(raw);
    } else {
      return raw.widened();
    }
  }
  template <class T>
  __device__ HALFSTEP_INLINE static V load(const T* from, Index /*left*/ = N) {
    return widen(read(from));
  }
  template <class T>
  __device__ HALFSTEP_INLINE static void store(T* to, const V& value) {
    if constexpr (N == 1) {
      *to = convert<T>(value);
    } else {
      store_pack(to, value);
    }
  }
};

/// Calls f(element, x's values, other's values) down a strip, with zeros for an `other` that is nullptr. Several rows
/// are read before the first is used, since a thread that waited for each would leave most of the bandwidth unused.
template <class L, class T, class Other, class F>
__device__ HALFSTEP_INLINE void each_row(const kernel::Strip& s, const T* x, Other other, const F& f) {
  constexpr bool has_other = !std::is_null_pointer_v<Other>;
  constexpr int at_once = has_other ? 4 : 8;
  Index first = s.first;
#pragma unroll 1
  for (auto rows = static_cast<int>(s.count); rows > 0; rows -= at_once) {
    typename L::template Raw<T> firsts[at_once], seconds[at_once];
#pragma unroll
    for (int r = 0; r < at_once; ++r) {
      const Index at = r < rows ? first + r * s.step : first;
      firsts[r] = L::read(x + at);
      if constexpr (has_other) seconds[r] = L::read(other + at);
    }
#pragma unroll
    for (int r = 0; r < at_once; ++r) {
      if (r >= rows) break;
      f(first + r * s.step, L::widen(firsts[r]), has_other ? L::widen(seconds[r]) : typename L::V(0));
    }
    first += at_once * s.step;
  }
}

/// The same for an `other` that may be null.
template <class L, class T, class F>
__device__ HALFSTEP_INLINE void each_row_of_any(const kernel::Strip& s, const T* x, const T* other, const F& f) {
  if (other) return each_row<L>(s, x, other, f);
  each_row<L>(s, x, nullptr, f);
}

/// How `groups` matrices are shared among blocks. It follows from their shape alone, so sums have one order on any GPU.
struct StripGrid {
  Index rows, width, groups;
  int lanes, team, teams;  ///< Columns for each thread, threads for each team, and teams for each block.
  int spans, parts;        ///< Blocks across a matrix, and down it.
  Index part_rows;

  /// Takes no more than `blocks` if it can, and leaves each thread a few rows, over which its constants pay off.
  StripGrid(const kernel::ColumnBlocks& shape, int columns_per_thread, Index blocks, Index widest_team)
      : rows(shape.rows), width(shape.width), groups(shape.groups), lanes(columns_per_thread) {
    constexpr Index fewest_rows = 8;
    const Index across = width / lanes;
    spans = static_cast<int>(ceil_div(across, widest_team));
    // Four threads cover whole sectors of memory.
    team = static_cast<int>(spans == 1 ? across : round_up(ceil_div(across, spans), 4));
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
            .next = 0,
            .next_step = 0};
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

/// Writing<Kernel> has shape(k), which gives the matrices, and write<L>(k, strip).
template <class Kernel>
struct Writing;

template <class T>
struct Writing<kernel::ChannelAffine<T>> {
  using Acc = Wide<T>;
  static kernel::ColumnBlocks shape(const kernel::ChannelAffine<T>& k) { return k; }

  template <class L, class V = typename L::V>
  __device__ static void write(const kernel::ChannelAffine<T>& k, const kernel::Strip& s) {
    const Index channel = s.group * k.width + s.column;
    const V scale = k.factor ? L::load(k.factor + channel) : V(1);
    const V shift = k.term ? L::load(k.term + channel) * k.share : V(0);
    if (k.x == nullptr) {
      for (Index at = s.first; at < s.end; at += s.step) L::store(k.out + at, shift);
      return;
    }
    each_row<L>(s, k.x, nullptr,
                [&](Index at, const V& x, const V& /*other*/) { L::store(k.out + at, x * scale + shift); });
  }
};

template <class Kernel, class L>
__global__ void __launch_bounds__(strip_threads, strip_blocks<typename L::Scalar>)
    write_strips(const Kernel kernel, const StripGrid grid) {
  await_inputs();
  const kernel::Strip strip = grid.strip(grid.place());
  if (strip.count > 0) Writing<Kernel>::template write<L>(kernel, strip);
}

/// For kernels that leave no sums; channel_totals.cuh has the others.
template <class Kernel>
requires requires(const Kernel& kernel) { Writing<Kernel>::shape(kernel); }
void execute(Backend& backend, const Kernel& kernel) {
  constexpr Index blocks = 4096;  // Several waves, so that the last one's idle multiprocessors matter little.
  constexpr Index widest_team = 64;
  const kernel::ColumnBlocks shape = Writing<Kernel>::shape(kernel);
  if (shape.groups * shape.rows * shape.width == 0) return;
  with_lanes<typename Writing<Kernel>::Acc>(shape.width, [&]<class L>(L) {
    const StripGrid grid(shape, L::width, blocks, widest_team);
    start(backend, grid.launch(), write_strips<Kernel, L>, kernel, grid);
  });
}

}  // namespace halfstep::detail::cuda
