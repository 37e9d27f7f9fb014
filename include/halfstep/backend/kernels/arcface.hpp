#pragma once

#include <halfstep/backend/kernels/loss.hpp>

namespace halfstep::detail::kernel {

/// The cross-entropy of scaled cosines, where a margin is added to the label's angle. A negative label is ignored.
template <class T>
struct ArcFace : Rows {
  using Acc = Wide<T>;
  const T* cosines;
  const std::int32_t* labels;
  const Acc* row_weights;  ///< Optional.
  Acc scale, margin, margin_cosine, margin_sine;
  LossOutput<T> output{};

  struct Widened {
    Acc cosine, slope;
  };

  /// Where the angle would pass 180 degrees, a fixed amount is subtracted in its place, so that the result still rises.
  HALFSTEP_HOST_DEVICE Widened widen_angle(Acc cosine) const {
    if (cosine <= -margin_cosine) return {cosine - margin * margin_sine, 1};
    // The slope has no bound at a cosine of 1, and T cannot tell angles this small from 0.
    constexpr Acc least_square = Acc(1) / static_cast<Acc>(std::uint64_t{1} << NumberTraits<T>::digits);
    const Acc square = 1 - cosine * cosine;
    const Acc sine = sqrt(square > least_square ? square : least_square);
    return {cosine * margin_cosine - sine * margin_sine, margin_cosine + margin_sine * cosine / sine};
  }

  /// A mask.
  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE HALFSTEP_INLINE static auto is_label(Index i, Index label) {
    using V = typename L::V;
    return L::within(V(1), label - i + 1, 0) > L::within(V(1), label - i, 0);
  }

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE HALFSTEP_INLINE typename L::V logits(const T* row, Index i, Index label, Acc own) const {
    using V = typename L::V;
    return choose(is_label<L>(i, label), V(own), L::load(row + i, width - i) * V(scale));
  }

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void run(Index row) const {
    using V = typename L::V;
    const Index label = labels[row] < 0 ? 0 : labels[row];
    const Acc weight = labels[row] < 0 ? Acc(0) : row_weights ? row_weights[row] : Acc(1);
    const T* x = cosines + row * width;
    const Widened target = widen_angle(convert<Acc>(x[label]));
    const Acc own = scale * target.cosine;

    V most(own);
    for (Index i = 0; i < width; i += L::width)
      most = larger(L::within(logits<L>(x, i, label, own), width - i, own), most);
    const Acc largest = L::max(most);
    V sum(0);
    for (Index i = 0; i < width; i += L::width)
      sum = sum + L::within(exp(logits<L>(x, i, label, own) - V(largest)), width - i, 0);
    const Acc total = L::sum(sum);
    if (output.losses && L::leader()) output.losses[row] = weight * (log(total) + largest - own);
    if (output.gradient == nullptr) return;

    const V seed(static_cast<Acc>(output.seed.value()) * weight * scale);
    for (Index i = 0; i < width; i += L::width) {
      const V probability = exp(logits<L>(x, i, label, own) - V(largest)) / V(total);
      const V slope = choose(is_label<L>(i, label), (probability - V(1)) * V(target.slope), probability);
      L::store(output.gradient + row * width + i, slope * seed, width - i);
    }
  }
};

}  // namespace halfstep::detail::kernel
