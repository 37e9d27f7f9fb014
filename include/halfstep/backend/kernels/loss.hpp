#pragma once

#include <halfstep/backend/kernels/softmax.hpp>

namespace halfstep::detail::kernel {

/// Where a loss kernel writes: each task's loss in the forward pass, or else the input's gradient.
template <class T>
struct LossOutput {
  double* losses;
  T* gradient;
  Seed seed;
};

/// A negative label is ignored. It can give the losses and the gradient at once, and the gradient may replace the
/// logits.
template <class T>
struct CrossEntropy : Rows {
  using Acc = Wide<T>;
  const T* logits;
  const std::int32_t* labels;
  const Acc* class_weights;  ///< Optional.
  Acc class_weight_sum;
  Acc smoothing;
  const std::int32_t* offsets = nullptr;  ///< If the rows differ in length, where each starts.
  LossOutput<T> output{};
  const Acc* row_weights = nullptr;  ///< Optional.

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void run(Index row) const {
    using V = typename L::V;
    const Index label = labels[row], at = offsets ? offsets[row] : row * width;
    const Index count = offsets ? offsets[row + 1] - at : width;
    if (label < 0) {
      if (output.losses && L::leader()) output.losses[row] = 0;
      for (Index i = 0; output.gradient && i < count; i += L::width)
        L::store(output.gradient + at + i, V(0), count - i);
      return;
    }
    const SoftmaxRow<L, T> x(logits + at, nullptr, count);
    // The target puts `hit` on the label, and `spread` times its weight on every class.
    const Acc own_weight = row_weights ? row_weights[row] : Acc(1);
    const Acc hit = own_weight * (1 - smoothing) * (class_weights ? class_weights[label] : Acc(1));
    const Acc spread = own_weight * smoothing / static_cast<Acc>(count);
    const Acc mass = hit + spread * class_weight_sum;
    if (output.losses) {
      V smoothed(0);
      for (Index i = 0; smoothing > 0 && i < count; i += L::width) {
        smoothed = smoothed + x.kept(x.shifted(i) * weights<L>(i, count), i, 0);
      }
      const Acc loss =
          mass * log(x.total) - hit * (convert<Acc>(logits[at + label]) - x.largest) - spread * L::sum(smoothed);
      if (L::leader()) output.losses[row] = loss;
    }
    if (output.gradient == nullptr) return;
    L::barrier();  // All lanes have read the label's logit.
    const V seed(static_cast<Acc>(output.seed.value()));
    for (Index i = 0; i < count; i += L::width) {
      const V on_label = L::within(V(hit), label - i + 1, 0) - L::within(V(hit), label - i, 0);
      const V slope = x.probability(i) * V(mass) - on_label - V(spread) * weights<L>(i, count);
      L::store(output.gradient + at + i, slope * seed, count - i);
    }
  }

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE typename L::V weights(Index i, Index count) const {
    return class_weights ? L::load(class_weights + i, count - i) : typename L::V(1);
  }
};

enum class Distance { binary_cross_entropy, squared_error, absolute_error, huber, value };

/// A loss that takes each element by itself. `value` has no targets: the elements are the losses.
template <class T>
struct ElementLoss : Flat {
  using Acc = Wide<T>;
  Distance distance;
  const T* x;
  const Acc* targets;
  LossOutput<T> output{};
  Acc* target_gradient = nullptr;  ///< Optional.
  Acc delta = 1;                   ///< Where Huber's loss turns linear.
  /// Optional: the positive weight of each of so many columns, repeated for a further `chunk`.
  const Acc* positive_weights = nullptr;
  Index columns = 1;
  const Acc* weights = nullptr;  ///< Optional, for each element. Not with a `target_gradient`.

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void run(Index task) const {
    using V = typename L::V;
    const V seed(output.gradient ? static_cast<Acc>(output.seed.value()) : Acc(0));
    V total(0);
    for (Index i = task * chunk, last = end(task); i < last; i += L::width) {
      const V z = L::load(x + i, last - i), target = targets ? L::load(targets + i, last - i) : V(0);
      V loss = z, slope(1), target_slope(0);
      if (distance == Distance::binary_cross_entropy) {
        const V tail = log1p(exp(-abs(z)));
        loss = larger(V(0), z) - z * target + tail;
        slope = logistic(z) - target;
        target_slope = -z;
        if (positive_weights) {
          const V extra = L::load(positive_weights + task * chunk % columns + i % chunk, last - i) - V(1);
          const V as_positive = larger(V(0), -z) + tail;
          loss = loss + extra * target * as_positive;
          slope = slope - extra * target * logistic(-z);
          target_slope = target_slope + extra * as_positive;
        }
      } else if (distance == Distance::squared_error) {
        loss = (z - target) * (z - target);
        slope = V(2) * (z - target);
      } else if (distance == Distance::absolute_error) {
        loss = abs(z - target);
        slope = choose(z > target, V(1), choose(z < target, V(-1), loss));  // Which is then 0 or NaN.
      } else if (distance == Distance::huber) {
        const V error = z - target, limit(delta);
        slope = choose(error > limit, limit, choose(error < -limit, -limit, error));
        loss = slope * (error - V(Acc(0.5)) * slope);
      }
      if (weights) {
        const V weight = L::load(weights + i, last - i);
        loss = loss * weight;
        slope = slope * weight;
      }
      total = total + L::within(loss, last - i, 0);
      if (output.gradient) L::store(output.gradient + i, slope * seed, last - i);
      if (target_gradient)
        L::store(target_gradient + i, (distance == Distance::binary_cross_entropy ? target_slope : -slope) * seed,
                 last - i);
    }
    const Acc sum = L::sum(total);
    if (output.losses && L::leader()) output.losses[task] = sum;
  }
};

}  // namespace halfstep::detail::kernel
