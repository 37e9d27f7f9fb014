#pragma once

#include <halfstep/backend/kernels/channel_totals.hpp>
#include <halfstep/cuda/channels.cuh>

// Each block leaves its columns' sums in memory and draws a ticket. The block with the last ticket adds up all of them,
// in a fixed order, so the bits do not depend on which block that is. Summing<Kernel> says what is summed and why:
//
//   Acc, Sum, figures      the type of the pass's arithmetic, that of the sums, and how many each column has
//   per_group              whether each group has totals of its own
//   shape(k)               the matrices
//   sum<L>(k, strip, out)  runs the pass over a strip, and gives out[figure][column]
//   finish(k, group, column, totals)
namespace halfstep::detail::cuda {

template <class Kernel>
struct Summing;

template <class Sum, int N, class V>
__device__ HALFSTEP_INLINE void spread(const V& values, Sum (&out)[N]) {
#pragma unroll
  for (int i = 0; i < N; ++i) out[i] = element(values, i);
}

/// Addends<Pass>::each<L>(pass, strip, add) gives `add` what a pass sums, row by row.
template <class Pass>
struct Addends;

template <class T>
struct Addends<kernel::ChannelSums<T>> {
  template <class L, class F, class V = typename L::V>
  __device__ HALFSTEP_INLINE static void each(const kernel::ChannelSums<T>& k, const kernel::Strip& s, const F& add) {
    each_row_of_any<L>(s, k.x, k.other,
                       [&](Index /*at*/, const V& x, const V& other) { add(k.other ? x * other : x); });
  }
};

/// For a pass that has one sum for each column.
template <class Kernel>
struct SummingOnce {
  using Acc = typename decltype(Kernel::pass)::Acc;
  using Sum = Acc;
  static constexpr int figures = 1;
  static constexpr bool per_group = true;

  static kernel::ColumnBlocks shape(const Kernel& k) { return k.pass; }

  template <class L, int N>
  __device__ static void sum(const Kernel& k, const kernel::Strip& s, Sum (&out)[figures][N]) {
    typename L::V total(0);
    Addends<decltype(k.pass)>::template each<L>(k.pass, s,
                                                [&](const typename L::V& addend) { total = total + addend; });
    spread(total, out[0]);
  }
};

template <class Pass, class T>
struct Summing<kernel::GroupTotals<Pass, T>> : SummingOnce<kernel::GroupTotals<Pass, T>> {
  __device__ static void finish(const kernel::GroupTotals<Pass, T>& k, Index group, Index column,
                                const Wide<T> (&totals)[1]) {
    k.out[group * k.pass.width + column] = convert<T>(totals[0] * k.scale);
  }
};

/// The sums of rows that are [area, channels] each, as [channels, area].
template <class A>
struct TurnedTotals {
  kernel::ChannelSums<A> pass;
  Index channels;
  A* out;
  bool accumulate;
};

template <class A>
struct Summing<TurnedTotals<A>> : SummingOnce<TurnedTotals<A>> {
  __device__ static void finish(const TurnedTotals<A>& k, Index /*group*/, Index column, const A (&totals)[1]) {
    const auto channels = static_cast<std::uint32_t>(k.channels), at = static_cast<std::uint32_t>(column);
    A& out = k.out[at % channels * (static_cast<std::uint32_t>(k.pass.width) / channels) + at / channels];
    out = k.accumulate ? out + totals[0] : totals[0];
  }
};

/// The sums of a block's threads, [figure][team][column], which are added over the teams as a tree.
template <class Sum, int Figures, int N>
struct TeamSums {
  Sum values[Figures][strip_threads * N];

  /// Leaves the totals where the first team's sums were.
  __device__ void add(const Sum (&own)[Figures][N]) {
    const unsigned at = (threadIdx.y * blockDim.x + threadIdx.x) * N;
#pragma unroll
    for (int i = 0; i < Figures * N; ++i) values[i / N][at + i % N] = own[i / N][i % N];
    __syncthreads();
    for (unsigned teams = blockDim.y; teams > 1;) {
      const unsigned half = (teams + 1) / 2;
      if (threadIdx.y + half < teams) {
#pragma unroll
        for (int i = 0; i < Figures * N; ++i)
          values[i / N][at + i % N] += values[i / N][at + half * blockDim.x * N + i % N];
      }
      teams = half;
      __syncthreads();
    }
  }
};

/// Whether this block is the last of `blocks` to get here. If so, it sees what the others have written.
__device__ inline bool arrives_last(unsigned* ticket, unsigned blocks) {
  __shared__ bool last;
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0 && threadIdx.y == 0) {
    last = atomicInc(ticket, blocks - 1) == blocks - 1;  // That takes the counter back to 0.
    __threadfence();
  }
  __syncthreads();
  return last;
}

/// `partial` is [groups, parts, figures, width].
template <class Kernel, class L, class S = Summing<Kernel>>
__global__ void __launch_bounds__(strip_threads, strip_blocks<typename S::Acc>)
    sum_strips(const Kernel kernel, const StripGrid grid, typename S::Sum* partial, unsigned* tickets) {
  using Sum = typename S::Sum;
  constexpr int figures = S::figures, lanes = L::width;
  await_inputs();
  __shared__ TeamSums<Sum, figures, lanes> block;
  const StripGrid::Place place = grid.place();
  const kernel::Strip strip = grid.strip(place);
  Sum own[figures][lanes] = {};
  if (strip.count > 0) S::template sum<L>(kernel, strip, own);
  block.add(own);

  // From here on, threads take the block's columns one by one.
  const int thread = threadIdx.y * blockDim.x + threadIdx.x, threads = blockDim.x * blockDim.y;
  const Index left = Index{place.span} * grid.team * lanes;
  const auto columns = static_cast<int>(least(grid.team * lanes, grid.width - left));
  const Index group = S::per_group ? place.group : 0;
  const auto parts = static_cast<unsigned>(S::per_group ? grid.parts : grid.groups * grid.parts);
  if (parts > 1) {
    Sum* const mine = partial + (place.group * grid.parts + place.part) * figures * grid.width + left;
    for (int c = thread; c < columns; c += threads) {
#pragma unroll
      for (int f = 0; f < figures; ++f) mine[f * grid.width + c] = block.values[f][c];
    }
    if (!arrives_last(tickets + group * grid.spans + place.span, parts)) return;
    Sum all[figures][lanes] = {};
    const Sum* const first = partial + group * grid.parts * figures * grid.width + strip.column;
#pragma unroll 4
    for (unsigned part = strip.column < grid.width ? threadIdx.y : parts; part < parts; part += blockDim.y) {
#pragma unroll
      for (int f = 0; f < figures; ++f) {
        const auto stored = Stored<Sum, lanes>::read(first + Index{part * figures + f} * grid.width);
#pragma unroll
        for (int i = 0; i < lanes; ++i) all[f][i] += stored.units[i];
      }
    }
    block.add(all);
  }
  for (int c = thread; c < columns; c += threads) {
    Sum totals[figures];
#pragma unroll
    for (int f = 0; f < figures; ++f) totals[f] = block.values[f][c];
    S::finish(kernel, group, left + c, totals);
  }
}

template <class Kernel>
requires requires { Summing<Kernel>::figures; }
void execute(Backend& backend, const Kernel& kernel) {
  using S = Summing<Kernel>;
  constexpr Index blocks = 512;  // One wave of an H100. More would lengthen the last block's work.
  kernel::ColumnBlocks shape = S::shape(kernel);
  if (!S::per_group && shape.groups == 0) shape = {.rows = 0, .width = shape.width};  // The totals are zeros.
  if (shape.groups * shape.width == 0) return;
  // Narrow teams share the partial sums among more last blocks.
  const Index widest_team = shape.rows >= 512 ? 16 : 64;
  with_lanes<typename S::Acc>(shape.width, [&]<class L>(L) {
    const StripGrid grid(shape, L::width, blocks, widest_team);
    const bool joins = (S::per_group ? 1 : grid.groups) * grid.parts > 1;
    require(!joins || grid.spans <= Backend::ticket_count, "CUDA: ", shape.width, " channels are too many to sum");
    const Index rows = joins ? grid.groups * grid.parts : 0;
    const Buffer<typename S::Sum> partial(backend, rows * S::figures * grid.width, Purpose::workspace);
    start(backend, grid.launch(), sum_strips<Kernel, L>, kernel, grid, partial.data(), backend.tickets());
  });
}

}  // namespace halfstep::detail::cuda
