#pragma once

#include <halfstep/backend/kernels/update.hpp>

// The kernels around a user's rule for the weights, and one for the loss scale. Their bodies are scalar.
namespace halfstep {

/// What an optimizer's rule is told about one tensor's update.
struct UpdateStep {
  double lr;            ///< Its group's, after the schedule.
  double weight_decay;  ///< Its group's. Applying it is up to the rule.
  Index updates;        ///< Of this tensor, this one included.
};

namespace detail::kernel {

/// Update's pass, with the user's arithmetic.
template <class P, class Rule, int Moments>
struct UserUpdate : SlotRange {
  using Acc = typename P::accumulator;
  Rule rule;
  const StepRecord* record;

  struct OneValue {
    using V = Acc;
    HALFSTEP_HOST_DEVICE static std::uint32_t positions(std::uint32_t first) { return first; }
  };

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void run(Index task) const {
    const Piece piece = locate(task);
    const Slot slot = piece.slot;
    if (record->skipped || slot.master == nullptr) return;
    const Rule own = prepared(rule, {slot.rate * record->rate_factor, slot.weight_decay, *slot.updates});
    const auto unit = static_cast<Acc>(slot.unit() * record->clip);
    const RandomKey key = slot.rounding.fork(static_cast<std::uint64_t>(*slot.updates));
    L::each(piece.last - piece.first, [&](Index i) { at(own, slot, unit, key, piece.first + i); });
  }

  // These two are checked by nvcc, which so refuses a rule that a GPU cannot call.
  HALFSTEP_HOST_DEVICE static Rule prepared(Rule own, const UpdateStep& step) {
    own.prepare(step);
    return own;
  }

  HALFSTEP_HOST_DEVICE HALFSTEP_INLINE static void at(const Rule& own, const Slot& slot, Acc unit, RandomKey key,
                                                      Index i) {
    using M = typename P::master;
    using Moment = typename P::moment;
    Acc weight = convert<Acc>(static_cast<M*>(slot.master)[i]), moments[2] = {};
    const Acc gradient = static_cast<const Acc*>(slot.gradient)[i] * unit;
    for (int m = 0; m < Moments; ++m) moments[m] = convert<Acc>(static_cast<Moment*>(slot.moments[m])[i]);
    if constexpr (Moments == 0) own(weight, gradient);
    if constexpr (Moments == 1) own(weight, gradient, moments[0]);
    if constexpr (Moments == 2) own(weight, gradient, moments[0], moments[1]);
    for (int m = 0; m < Moments; ++m) {
      static_cast<Moment*>(slot.moments[m])[i] =
          convert<Moment>(Update<P>::template round<OneValue>(moments[m], key, m, i));
    }
    weight = Update<P>::template round<OneValue>(weight, key, 2, i);
    static_cast<M*>(slot.master)[i] = convert<M>(weight);
    if constexpr (!std::is_same_v<M, typename P::compute>)
      static_cast<typename P::compute*>(slot.compute)[i] = convert<typename P::compute>(weight);
  }
};

/// Follows Decide. Like it, it starts from the accumulation's start, so any number of optimizers move the scale once.
template <class Rule>
struct UserScale : SingleTask {
  const AccumulationState* accumulation;
  const Rule* before;
  Rule* after;
  ScalerState* scaler;
  double lowest, highest;
  volatile Fault* fault;

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void run(Index /*task*/) const {
    if (L::leader()) move();
  }

  HALFSTEP_HOST_DEVICE void move() const {
    memcpy(static_cast<void*>(after), before, sizeof(Rule));
    if (!math::is_finite(accumulation->loss_sum)) return;
    const ScalerState start = accumulation->at_start;
    const double wanted = (*after)(start.scale, accumulation->overflow);
    const double scale = wanted > highest ? highest : wanted >= lowest ? wanted : lowest;
    *scaler = {scale, 0, accumulation->overflow && scale >= start.scale ? start.hopeless_skips + 1 : 0};
    if (scaler->hopeless_skips >= TrainingFault::most_hopeless_skips) *fault = Fault::gradients_not_finite;
  }
};

}  // namespace detail::kernel
}  // namespace halfstep
