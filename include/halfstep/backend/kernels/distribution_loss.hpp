#pragma once

#include <halfstep/backend/kernels/loss.hpp>

namespace halfstep::detail::kernel {

enum class Comparison { cross_entropy, divergence, divergence_of_logits };

/// A loss between the softmax of each row and a distribution. A class whose target is 0 adds nothing, even if its logit
/// is minus infinity. Narrow lanes keep its code short.
template <class T>
struct DistributionLoss : Rows {
  using Acc = Wide<T>;
  Comparison comparison;
  const T* logits;
  const Acc* targets = nullptr;
  const Acc* class_weights = nullptr;  ///< Optional, and like `smoothing` only for the cross-entropy.
  Acc smoothing = 0;
  LossOutput<T> output{};
  Acc* target_gradient = nullptr;  ///< Optional.

  template <class V>
  struct Terms {
    V target;
    V surprise;  ///< The class's loss over its target.
    V slope;     ///< By the given target, but for logits.
  };

  HALFSTEP_ANY_LANES
  template <class Team>
  HALFSTEP_HOST_DEVICE void run(Index row) const {
    using L = typename Team::Narrow;
    using V = typename L::V;
    const Index at = row * width;
    const bool from_logits = comparison == Comparison::divergence_of_logits;
    const SoftmaxRow<L, T> x(logits + at, nullptr, width);
    const SoftmaxRow<L, Acc> y(targets + at, nullptr, from_logits ? width : 0);
    const V log_x_total(log(x.total)), log_y_total(log(y.total));
    V losses(0), masses(0);
    for (Index i = 0; i < width; i += L::width) {
      const Terms<V> terms = terms_at<L>(y, i, x.shifted(i) - log_x_total, log_y_total);
      losses = losses + terms.target * terms.surprise;
      masses = masses + terms.target;
    }
    const Acc loss = L::sum(losses);
    if (output.losses && L::leader()) output.losses[row] = loss;
    if (output.gradient == nullptr) return;
    const V mass(L::sum(masses)), seed(static_cast<Acc>(output.seed.value()));
    for (Index i = 0; i < width; i += L::width) {
      const V log_probability = x.shifted(i) - log_x_total;
      const Terms<V> terms = terms_at<L>(y, i, log_probability, log_y_total);
      L::store(output.gradient + at + i, (exp(log_probability) * mass - terms.target) * seed, width - i);
      if (target_gradient == nullptr) continue;
      const V slope = from_logits ? terms.target * (terms.surprise - V(loss)) : terms.slope;
      L::store(target_gradient + at + i, slope * seed, width - i);
    }
  }

  HALFSTEP_ANY_LANES
  template <class L, class V = typename L::V>
  HALFSTEP_HOST_DEVICE HALFSTEP_INLINE Terms<V> terms_at(const SoftmaxRow<L, Acc>& y, Index i, const V& log_probability,
                                                         const V& log_y_total) const {
    const V zero(0);
    V target = L::load(y.x + i, width - i), log_target = zero, weight(1);
    if (comparison == Comparison::divergence_of_logits) {
      log_target = target - V(y.largest) - log_y_total;
      target = exp(log_target);
    } else if (comparison == Comparison::divergence) {
      log_target = log(target);
    } else {
      if (class_weights) weight = L::load(class_weights + i, width - i);
      target = (target * V(1 - smoothing) + V(smoothing / static_cast<Acc>(width))) * weight;
    }
    target = L::within(target, width - i, 0);
    const V surprise = choose(target == zero, zero, log_target - log_probability);
    if (comparison == Comparison::cross_entropy)
      return {target, surprise, -log_probability * weight * V(1 - smoothing)};
    return {target, surprise, choose(target == zero, zero, surprise + V(1))};
  }
};

}  // namespace halfstep::detail::kernel
