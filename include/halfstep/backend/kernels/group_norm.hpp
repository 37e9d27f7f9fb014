#pragma once

#include <halfstep/backend/kernels/lanes.hpp>

namespace halfstep::detail::kernel {

/// In each direction: two sums for each channel in each block of positions, then their totals over each group, then the
/// result.
enum class GroupStage { moments, join_moments, output, gradient_sums, join_gradients, input_gradient };

/// GroupNorm of [examples, positions, channels]. The lanes take channels, which often come in eights, so they are
/// narrow.
template <class T>
struct GroupNorm {
  using Acc = Wide<T>;
  static constexpr Index block = 64, span = 128;
  Index examples, positions, channels, groups;
  Acc epsilon;
  const T* x;
  const T* weight;
  const T* bias;
  /// [examples, channels], where the channels of a group have the same.
  Acc *mean, *inverse_deviation;
  Acc *gradient_mean = nullptr, *projection = nullptr;
  /// [examples, blocks, channels]: a mean and the squares around it, or the sums of g and of g times the normalised x.
  Acc *first_sums = nullptr, *second_sums = nullptr;
  const T* gradient = nullptr;
  T* out = nullptr;
  GroupStage stage = GroupStage::moments;

  HALFSTEP_HOST_DEVICE bool joins() const {
    return stage == GroupStage::join_moments || stage == GroupStage::join_gradients;
  }
  HALFSTEP_HOST_DEVICE Index blocks() const { return ceil_div(positions, block); }
  Index tasks() const { return examples * (joins() ? groups : blocks() * ceil_div(channels, span)); }
  Index task_size() const {
    return joins() ? blocks() * channels / groups : least(positions, block) * least(channels, span);
  }

  /// One vector's width of a block.
  struct Columns {
    Index channel, left;
    Index first, end;  ///< Of the elements.
    Index in_sums, in_statistics;
    Acc count;
  };

  HALFSTEP_ANY_LANES
  template <class Team>
  HALFSTEP_HOST_DEVICE void run(Index task) const {
    using L = typename Team::Narrow;
    if (joins()) return join<L>(task / groups, task % groups);
    const Index spans = ceil_div(channels, span);
    const Index index = task / spans;
    const Index example = index / blocks();
    const Index top = index % blocks() * block;
    const Index count = least(block, positions - top);
    const Index last = least(channels, (task % spans + 1) * span);
    for (Index channel = task % spans * span; channel < last; channel += L::width) {
      const Index first = (example * positions + top) * channels + channel;
      const Columns c{.channel = channel,
                      .left = last - channel,
                      .first = first,
                      .end = first + count * channels,
                      .in_sums = index * channels + channel,
                      .in_statistics = example * channels + channel,
                      .count = static_cast<Acc>(count)};
      if (stage == GroupStage::moments) {
        take_moments<L>(c);
      } else {
        use_statistics<L>(c);
      }
    }
  }

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void take_moments(const Columns& c) const {
    using V = typename L::V;
    V sum(0), squares(0);
    for (Index at = c.first; at < c.end; at += channels) sum = sum + L::load(x + at, c.left);
    const V centre = sum / V(c.count);
    for (Index at = c.first; at < c.end; at += channels) {
      const V centred = L::load(x + at, c.left) - centre;
      squares = squares + centred * centred;
    }
    L::store(first_sums + c.in_sums, centre, c.left);
    L::store(second_sums + c.in_sums, squares, c.left);
  }

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void use_statistics(const Columns& c) const {
    using V = typename L::V;
    const V centre = L::load(mean + c.in_statistics, c.left);
    const V inverse = L::load(inverse_deviation + c.in_statistics, c.left);
    const V scale = L::load(weight + c.channel, c.left);
    const bool ends = stage == GroupStage::input_gradient;
    const V shift = ends ? L::load(gradient_mean + c.in_statistics, c.left) : L::load(bias + c.channel, c.left);
    const V along = ends ? L::load(projection + c.in_statistics, c.left) : V(0);
    V of_bias(0), of_weight(0);
    for (Index at = c.first; at < c.end; at += channels) {
      const V unit = (L::load(x + at, c.left) - centre) * inverse;
      const V g = gradient ? L::load(gradient + at, c.left) : V(0);
      if (stage == GroupStage::gradient_sums) {
        of_bias = of_bias + g;
        of_weight = of_weight + g * unit;
      } else {
        L::store(out + at, ends ? (g * scale - shift - unit * along) * inverse : unit * scale + shift, c.left);
      }
    }
    if (stage != GroupStage::gradient_sums) return;
    L::store(first_sums + c.in_sums, of_bias, c.left);
    L::store(second_sums + c.in_sums, of_weight, c.left);
  }

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void join(Index example, Index group) const {
    const Index size = channels / groups;
    const Index at = example * channels + group * size;
    const bool forward = stage == GroupStage::join_moments;
    Acc results[2] = {};
    for (int which = 0; which < 2; ++which) results[which] = group_mean<L>(example, group, which == 1, results[0]);
    const Acc first = results[0];
    const Acc second = forward ? 1 / sqrt(results[1] + epsilon) : results[1];
    L::each(size, [&](Index i) {
      (forward ? mean : gradient_mean)[at + i] = first;
      (forward ? inverse_deviation : projection)[at + i] = second;
    });
  }

  /// Forwards, the mean of x, or as the `second`, its variance around `centre`. Backwards, the mean of the weight times
  /// the gradient, or as the `second`, of that times the normalised x.
  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE Acc group_mean(Index example, Index group, bool second, Acc centre) const {
    using V = typename L::V;
    const Index size = channels / groups;
    V total(0);
    for (Index index = 0; index < blocks(); ++index) {
      const V count(static_cast<Acc>(least(block, positions - index * block)));
      for (Index i = 0; i < size; i += L::width) {
        const Index at = (example * blocks() + index) * channels + group * size + i;
        V term = L::load((second ? second_sums : first_sums) + at, size - i);
        if (stage == GroupStage::join_gradients) {
          term = term * L::load(weight + group * size + i, size - i);
        } else if (second) {
          const V apart = L::within(L::load(first_sums + at, size - i) - V(centre), size - i, 0);
          term = term + count * apart * apart;
        } else {
          term = term * count;
        }
        total = total + term;
      }
    }
    return L::sum(total) / static_cast<Acc>(positions * size);
  }
};

}  // namespace halfstep::detail::kernel
