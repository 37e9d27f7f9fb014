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

/// A strip sums the distances from its own first value, and their squares. In double, those then become distances from
/// the column's first value, so that the final difference of large sums keeps a float's digits.
template <class T>
struct Summing<kernel::MomentTotals<T>> {
  using Kernel = kernel::MomentTotals<T>;
  using Acc = Wide<T>;
  using Sum = double;
  static constexpr int figures = 2;
  static constexpr bool per_group = false;

  static kernel::ColumnBlocks shape(const Kernel& k) { return k.all; }

  template <class L, int N>
  __device__ static void sum(const Kernel& k, const kernel::Strip& s, Sum (&out)[figures][N]) {
    using V = typename L::V;
    const V origin = L::load(k.x + s.column, N), first = L::load(k.x + s.first, N);
    V distances(0), squares(0);
#pragma unroll 4
    for (Index at = s.first + s.step; at < s.end; at += s.step) {
      const V distance = L::load(k.x + at, N) - first;
      distances = distances + distance;
      squares = distance * distance + squares;
    }
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const Sum shift = Sum{element(first, i)} - element(origin, i);
      out[0][i] = element(distances, i) + static_cast<Sum>(s.count) * shift;
      out[1][i] = element(squares, i) + shift * (out[0][i] + element(distances, i));
    }
  }

  __device__ static void finish(const Kernel& k, Index /*group*/, Index column, const Sum (&totals)[figures]) {
    const Sum origin = k.all.rows > 0 ? convert<Acc>(k.x[column]) : 0;
    const Sum shift = totals[0] / static_cast<Sum>(k.all.rows), squares = totals[1] - shift * totals[0];
    k.moments[column] = static_cast<Acc>(origin + shift);
    k.moments[k.all.width + column] = static_cast<Acc>(squares < 0 ? 0 : squares);
    if (k.statistics.out) k.statistics.write(column);
  }
};

template <class T>
struct Summing<kernel::GradientTotals<T>> {
  using Kernel = kernel::GradientTotals<T>;
  using Acc = Wide<T>;
  using Sum = Acc;
  static constexpr int figures = 2;
  static constexpr bool per_group = false;

  static kernel::ColumnBlocks shape(const Kernel& k) { return k.pass; }

  template <class L, int N>
  __device__ static void sum(const Kernel& k, const kernel::Strip& s, Sum (&out)[figures][N]) {
    const auto sums = k.pass.template sums_of<L>(s);
    spread(sums.bias, out[0]);
    spread(sums.weight, out[1]);
  }

  __device__ static void finish(const Kernel& k, Index /*group*/, Index column, const Sum (&totals)[figures]) {
#pragma unroll
    for (int i = 0; i < figures; ++i) {
      k.sums[i * k.pass.width + column] = totals[i];
      if (const auto& gradient = k.updates.gradients[i]; gradient.out)
        gradient.out[column] = gradient.addend ? totals[i] + gradient.addend[column] : totals[i];
      if (const auto& blend = k.updates.statistics[i]; blend.out)
        blend.out[column] = blend.old[column] * (1 - blend.share) + blend.fresh[column] * blend.share;
    }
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
    spread(k.pass.template sum_of<L>(s), out[0]);
  }
};

template <class Pass, class T>
struct Summing<kernel::GroupTotals<Pass, T>> : SummingOnce<kernel::GroupTotals<Pass, T>> {
  __device__ static void finish(const kernel::GroupTotals<Pass, T>& k, Index group, Index column,
                                const Wide<T> (&totals)[1]) {
    k.out[group * k.pass.width + column] = convert<T>(totals[0] * k.scale);
  }
};

template <class A>
struct Summing<kernel::TurnedTotals<A>> : SummingOnce<kernel::TurnedTotals<A>> {
  __device__ static void finish(const kernel::TurnedTotals<A>& k, Index /*group*/, Index column, const A (&totals)[1]) {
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
__global__ void __launch_bounds__(strip_threads)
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
#pragma unroll 2
    for (Index part = threadIdx.y; strip.column < grid.width && part < parts; part += blockDim.y) {
#pragma unroll
      for (int f = 0; f < figures; ++f) {
        const auto stored = Stored<Sum, lanes>::read(first + (part * figures + f) * grid.width);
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
  with_lanes<typename S::Acc>(shape.width, [&]<class L>(L) {
    const StripGrid grid(shape, L::width, blocks);
    const bool joins = (S::per_group ? 1 : grid.groups) * grid.parts > 1;
    require(!joins || grid.spans <= Backend::ticket_count, "CUDA: ", shape.width, " channels are too many to sum");
    const Index rows = joins ? grid.groups * grid.parts : 0;
    const Buffer<typename S::Sum> partial(backend, rows * S::figures * grid.width, Purpose::workspace);
    start(backend, grid.launch(), sum_strips<Kernel, L>, kernel, grid, partial.data(), backend.tickets());
  });
}

}  // namespace halfstep::detail::cuda
