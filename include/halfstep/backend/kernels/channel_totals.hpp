#pragma once

#include <halfstep/backend/kernels/batch_norm.hpp>
#include <halfstep/backend/kernels/channels.hpp>
#include <halfstep/backend/kernels/depthwise.hpp>
#include <halfstep/backend/kernels/elementwise.hpp>

// For a GPU, where a launch costs more than BatchNorm's bookkeeping: passes over [rows, channels] that also add up
// their partial sums, and put the totals to use, all in one launch. Their `partial` and `inner` are not used.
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

/// The input's gradient from the same pass and its `sums`, which are null unless the statistics were the batch's. The
/// gradient ahead of the function is worked out again, which is quicker than storing it. `out` may be the gradient.
template <class T>
struct InputGradient {
  BlockGradients<T> pass;
  const Wide<T>* sums;
  T* out;
};

/// function(norm(x)), times `other` if that is given, for a GroupTotals.
template <class T>
struct ActivatedSums : Normalized<T> {
  const T* other;
};

/// A BatchNorm's result times a gate of [groups, width], if that is given.
template <class T>
struct GatedNorm {
  BatchNorm<T> pass;
  const T* gate;
};

/// Each group's sums of ActivatedSums or of ChannelSums, times `scale`, as [groups, width].
template <class Pass, class T>
struct GroupTotals {
  Pass pass;
  Wide<T> scale;
  T* out;
};

/// The gradient of a depthwise convolution's weight, as [channels, area].
template <class T>
struct DepthwiseTotals {
  DepthwiseWeights<T> pass;
  Wide<T>* out;
  bool accumulate;
};

}  // namespace halfstep::detail::kernel
