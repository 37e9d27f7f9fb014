#pragma once

#include <halfstep/backend/kernels/update.hpp>

// LAMB is Adam with each tensor's rate multiplied by |weights| / |Adam's change at a rate of 1|. These find that
// ratio ahead of the update, and store no change.
namespace halfstep::detail::kernel {

/// Writes [tasks, 2]: the squares of the weights and of the change.
template <class P>
struct ChangeSquares : SlotRange {
  using Acc = typename P::accumulator;
  UpdateRule rule;
  const StepRecord* record;
  double* squares;

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void run(Index task) const {
    using V = typename L::V;
    const Piece piece = locate(task);
    const Slot slot = piece.slot;
    if (record->skipped || !slot.adapts) return;
    const auto constant = [](double value) { return V(static_cast<Acc>(value)); };
    const V unit = constant(slot.unit() * record->clip), decay = constant(slot.weight_decay);
    const V beta1 = constant(rule.betas[0]), rest1 = constant(1 - rule.betas[0]);
    const V beta2 = constant(rule.betas[1]), rest2 = constant(1 - rule.betas[1]);
    const V step = constant(1 / slot.corrections[0]), unbias = constant(1 / sqrt(slot.corrections[1]));
    const V epsilon = constant(rule.epsilon);
    V weights(0), changes(0);
    for (Index i = piece.first; i < piece.last; i += L::width) {
      const Index left = piece.last - i;
      const V w = L::load(static_cast<const typename P::master*>(slot.master) + i, left);
      const V g = L::load(static_cast<const Acc*>(slot.gradient) + i, left) * unit;
      const V m = L::load(static_cast<const typename P::moment*>(slot.moments[0]) + i, left) * beta1 + g * rest1;
      const V v = L::load(static_cast<const typename P::moment*>(slot.moments[1]) + i, left) * beta2 + g * g * rest2;
      const V change = decay * w + step * m / (sqrt(v) * unbias + epsilon);
      weights = weights + w * w;
      changes = changes + change * change;
    }
    const Acc sums[] = {L::sum(weights), L::sum(changes)};
    if (L::leader()) squares[2 * task] = sums[0], squares[2 * task + 1] = sums[1];
  }
};

/// A task is a tensor. One that is all zeros, or does not change, keeps its rate.
struct ApplyTrust {
  using Acc = double;
  Slot* slots;
  Index count, first_task;
  const StepRecord* record;
  const double* squares;

  Index tasks() const { return count; }
  Index task_size() const { return SlotRange::chunk; }

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void run(Index task) const {
    Slot& slot = slots[task];
    if (record->skipped || !slot.adapts) return;
    const double* own = squares + 2 * (slot.first_task - first_task);
    if (!L::leader()) return;
    double weights = 0, changes = 0;
    for (Index i = 0; i < ceil_div(slot.size, SlotRange::chunk); ++i) weights += own[2 * i], changes += own[2 * i + 1];
    if (weights > 0 && changes > 0) slot.rate *= sqrt(weights / changes);
  }
};

}  // namespace halfstep::detail::kernel
