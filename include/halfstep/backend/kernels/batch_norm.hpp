#pragma once

#include <halfstep/backend/kernels/lanes.hpp>

// BatchNorm on [rows, channels].
namespace halfstep::detail::kernel {

/// Cuts the matrix into tasks of some rows and columns, each of which leaves two figures a column in
/// [blocks, 2, width].
struct ColumnBlocks {
  static constexpr Index block = 64, span = 128;
  Index rows, width;

  HALFSTEP_HOST_DEVICE Index blocks() const { return ceil_div(rows, block); }
  HALFSTEP_HOST_DEVICE Index height(Index index) const { return least(block, rows - index * block); }
  Index tasks() const { return blocks() * ceil_div(width, span); }
  Index task_size() const { return block * least(width, span); }

  struct Piece {
    Index index, first, last;
  };

  HALFSTEP_HOST_DEVICE Piece locate(Index task) const {
    const Index spans = ceil_div(width, span), first = task % spans * span;
    return {task / spans, first, least(width, first + span)};
  }
};

/// Each block's means, and the squared distances from them: the difference of two large sums would lose them.
template <class T>
struct BlockMoments : ColumnBlocks {
  using Acc = Wide<T>;
  const T* x;
  Acc* partial;

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void run(Index task) const {
    using V = typename L::V;
    const Piece piece = locate(task);
    const Index count = height(piece.index);
    for (Index column = piece.first; column < piece.last; column += L::width) {
      const Index left = piece.last - column;
      const T* top = x + piece.index * block * width + column;
      V sum(0), squares(0);
      for (Index i = 0; i < count; ++i) sum = sum + L::load(top + i * width, left);
      const V mean = sum / V(static_cast<Acc>(count));
      for (Index i = 0; i < count; ++i) {
        const V distance = L::load(top + i * width, left) - mean;
        squares = squares + distance * distance;
      }
      L::store(partial + 2 * piece.index * width + column, mean, left);
      L::store(partial + (2 * piece.index + 1) * width + column, squares, left);
    }
  }
};

/// Writes [3, width]: the means, the unbiased variances and the inverse deviations. They are the batch's, or without
/// `partial` the running ones.
template <class A>
struct ChannelStatistics : ColumnBlocks {
  using Acc = A;
  const A *partial, *running_mean, *running_variance;
  double epsilon;
  A* out;

  Index tasks() const { return ceil_div(width, span); }

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void run(Index task) const {
    L::each(least(span, width - task * span), [&](Index offset) {
      const Index column = task * span + offset;
      if (partial == nullptr) return put(column, running_mean[column], running_variance[column], 1);
      const auto count = static_cast<double>(rows);
      double mean = 0, squares = 0;
      for (Index i = 0; i < blocks(); ++i) mean += static_cast<double>(height(i)) * partial[2 * i * width + column];
      mean /= count;
      for (Index i = 0; i < blocks(); ++i) {
        const double distance = partial[2 * i * width + column] - mean;
        squares += partial[(2 * i + 1) * width + column] + static_cast<double>(height(i)) * distance * distance;
      }
      put(column, mean, squares / count, count / (count - 1));
    });
  }

  HALFSTEP_HOST_DEVICE void put(Index column, double mean, double variance, double unbias) const {
    out[column] = static_cast<A>(mean);
    out[width + column] = static_cast<A>(variance * unbias);
    out[2 * width + column] = static_cast<A>(1 / sqrt(variance + epsilon));
  }
};

/// The normalised values, or with `gradient`, the input's gradient.
template <class T>
struct BatchNorm : Rows {
  using Acc = Wide<T>;
  const T* x;
  const Acc* statistics;
  const T *weight, *bias;
  T* out;
  const T* gradient = nullptr;
  const Acc* sums = nullptr;  ///< Those of BlockGradients over all rows, if the statistics were the batch's.

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void run(Index row) const {
    using V = typename L::V;
    const V share(Acc(1) / static_cast<Acc>(rows));
    for (Index i = 0; i < width; i += L::width) {
      const Index at = row * width + i, left = width - i;
      const V inverse = L::load(statistics + 2 * width + i, left), scale = L::load(weight + i, left);
      const V normal = (L::load(x + at, left) - L::load(statistics + i, left)) * inverse;
      if (gradient == nullptr) {
        L::store(out + at, normal * scale + L::load(bias + i, left), left);
        continue;
      }
      V g = L::load(gradient + at, left);
      if (sums) g = g - (L::load(sums + i, left) + normal * L::load(sums + width + i, left)) * share;
      L::store(out + at, g * scale * inverse, left);
    }
  }
};

/// Each block's part of the bias's and the scale's gradients.
template <class T>
struct BlockGradients : ColumnBlocks {
  using Acc = Wide<T>;
  const T *x, *gradient;
  const Acc* statistics;
  Acc* partial;

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void run(Index task) const {
    using V = typename L::V;
    const Piece piece = locate(task);
    for (Index column = piece.first; column < piece.last; column += L::width) {
      const Index left = piece.last - column, top = piece.index * block * width + column;
      const V mean = L::load(statistics + column, left), inverse = L::load(statistics + 2 * width + column, left);
      V plain(0), weighted(0);
      for (Index at = top; at < top + height(piece.index) * width; at += width) {
        const V g = L::load(gradient + at, left);
        plain = plain + g;
        weighted = weighted + g * (L::load(x + at, left) - mean);
      }
      L::store(partial + 2 * piece.index * width + column, plain, left);
      L::store(partial + (2 * piece.index + 1) * width + column, weighted * inverse, left);
    }
  }
};

/// Moves a running statistic by `share` of the way to the batch's.
template <class A>
struct Blend : Flat {
  using Acc = A;
  const A *old, *fresh;
  A share;
  A* out;

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void run(Index task) const {
    using V = typename L::V;
    for (Index i = task * chunk, last = end(task); i < last; i += L::width)
      L::store(out + i, L::load(old + i, last - i) * V(1 - share) + L::load(fresh + i, last - i) * V(share), last - i);
  }
};

}  // namespace halfstep::detail::kernel
