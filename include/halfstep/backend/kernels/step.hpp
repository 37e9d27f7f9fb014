#pragma once

#include <halfstep/backend/kernels/lanes.hpp>
#include <halfstep/backend/runtime.hpp>
#include <halfstep/numeric/ramp.hpp>

// The decisions of a training step. They are made on the device, so that the host need not wait for them.
namespace halfstep::detail::kernel {

struct ScaleRule {
  double growth, backoff, lowest, highest;
  Index interval;
};

struct ScalerState {
  double scale;
  Index good_steps;
  Index hopeless_skips;  ///< Steps skipped in a row that no lower scale could have saved.
};

/// The backward passes between two steps.
struct AccumulationState {
  ScalerState at_start;
  double loss_sum;
  bool overflow;
};

struct StepRecord {
  double norm, clip, rate_factor, scale, loss;
  Index updates;
  bool skipped;
};

/// One tensor of an optimizer. The pointers' types follow its policy. Another rank's shard has no master.
struct Slot {
  void *master, *compute, *gradient, *moments[2];
  Index size, first_task;
  Index* updates;
  const double* loss_scale;  ///< The true gradient is the stored one times `share / *loss_scale`; null means 1.
  double share, rate, weight_decay;
  double corrections[2];  ///< Adam's 1 - beta^t, written by Decide.
  RandomKey rounding;
  bool adapts;  ///< Whether LAMB scales its rate.
  /// If given, the gradient and `size` cover only these rows of the other arrays.
  const std::int32_t* rows = nullptr;
  Index width = 0;

  HALFSTEP_HOST_DEVICE double unit() const { return loss_scale ? share / *loss_scale : 1; }
};

struct SingleTask {
  using Acc = double;
  Index tasks() const { return 1; }
  Index task_size() const { return 1; }
};

/// Adds one loss to an accumulation, which it first opens if `scaler` is given.
struct AddLoss : SingleTask {
  const ScalerState* scaler;
  AccumulationState* accumulation;
  const double* loss;
  double factor;

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void run(Index /*task*/) const {
    if (!L::leader()) return;
    if (scaler) *accumulation = {*scaler, 0, false};
    if (loss) accumulation->loss_sum += *loss * factor;
  }
};

/// Notes an optimizer's gradient norm, and whether it is finite.
struct CheckNorm : SingleTask {
  const double* squares;
  AccumulationState* accumulation;
  StepRecord* record;

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void run(Index /*task*/) const {
    if (!L::leader()) return;
    const double norm = sqrt(*squares);
    *record = {norm, 1, 0, accumulation->at_start.scale, 0, 0, !math::is_finite(norm)};
    if (!math::is_finite(norm)) accumulation->overflow = true;
  }
};

/// Decides between update and skip for one optimizer, and moves the scale. The new scale is derived from the
/// accumulation's start, so any number of optimizers move it once.
struct Decide : SingleTask {
  const AccumulationState* accumulation;
  double total_weight;
  ScalerState* scaler;
  ScaleRule rule;
  Slot* slots;
  Index slot_count;
  Index* updates;
  Ramp schedule;
  double rate_factor, max_norm, betas[2];
  StepRecord* record;
  volatile Fault* fault;

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void run(Index /*task*/) const {
    const bool bad_loss = !math::is_finite(accumulation->loss_sum), skip = bad_loss || accumulation->overflow;
    L::each(skip ? 0 : slot_count, [&](Index i) {
      const auto count = static_cast<double>(++*slots[i].updates);
      for (int moment = 0; moment < 2; ++moment) slots[i].corrections[moment] = 1 - std::pow(betas[moment], count);
    });
    if (!L::leader()) return;
    record->skipped = skip;
    record->loss = total_weight > 0 ? accumulation->loss_sum / total_weight : 0;
    record->rate_factor = rate_factor * schedule(*updates);
    record->clip = max_norm > 0 && record->norm > max_norm ? max_norm / record->norm : 1;
    record->updates = *updates += skip ? 0 : 1;
    if (bad_loss) {
      *fault = Fault::loss_not_finite;  // The forward pass does not depend on the scale, so that stays.
    } else {
      move_scale(skip);
    }
  }

  HALFSTEP_HOST_DEVICE void move_scale(bool overflow) const {
    ScalerState next = accumulation->at_start;
    if (overflow) {
      next.hopeless_skips = next.scale <= rule.lowest ? next.hopeless_skips + 1 : 0;
      next.scale = larger(next.scale * rule.backoff, rule.lowest);
      next.good_steps = 0;
      if (next.hopeless_skips >= TrainingFault::most_hopeless_skips) *fault = Fault::gradients_not_finite;
    } else {
      next.hopeless_skips = 0;
      if (++next.good_steps >= rule.interval) {
        next.scale = next.scale * rule.growth < rule.highest ? next.scale * rule.growth : rule.highest;
        next.good_steps = 0;
      }
    }
    *scaler = next;
  }
};

}  // namespace halfstep::detail::kernel
