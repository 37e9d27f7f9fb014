#pragma once

#include <halfstep/backend/kernels/batch_norm.hpp>
#include <halfstep/backend/kernels/channels.hpp>
#include <halfstep/backend/kernels/elementwise.hpp>

// For a GPU, where a launch costs more than BatchNorm's bookkeeping: passes over [rows, channels] that also add up
// their partial sums, and put the totals to use, all in one launch. The passes' own `partial` is not used.
namespace halfstep::detail::kernel {

/// What BlockMoments and JoinMoments give, and then the statistics, if those have an `out`.
template <class T>
struct MomentTotals {
  ColumnBlocks all;
  const T* x;
  Wide<T>* moments;
  ChannelStatistics<Wide<T>> statistics{};
};

/// What the backward pass changes in a BatchNorm layer. A kernel without an `out` is left out.
template <class A>
struct NormUpdates {
  Convert<A, A> gradients[2] = {};
  Blend<A> statistics[2] = {};
};

/// The sums of BlockGradients over all groups, as [2, width], and then the updates.
template <class T>
struct GradientTotals {
  BlockGradients<T> pass;
  Wide<T>* sums;
  NormUpdates<Wide<T>> updates;
};

/// Each group's sums of a BatchNorm or of ChannelSums, times `scale`, as [groups, width].
template <class Pass, class T>
struct GroupTotals {
  Pass pass;
  Wide<T> scale;
  T* out;
};

/// The sums of rows that are [area, channels] each, as [channels, area].
template <class A>
struct TurnedTotals {
  ChannelSums<A> pass;
  Index channels;
  A* out;
  bool accumulate;
};

}  // namespace halfstep::detail::kernel
