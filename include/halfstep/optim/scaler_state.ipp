#pragma once

#include <halfstep/optim/diagnosis.hpp>
#include <halfstep/optim/rehearsal.hpp>
#include <halfstep/optim/scale_search.hpp>
#include <halfstep/optim/scaler_state.hpp>

#include <algorithm>

namespace halfstep::detail {

[[gnu::cold]] HALFSTEP_CORE_INLINE ScalerState::ScalerState(double initial, const kernel::ScaleRule& rule,
                                                            bool searches)
    : initial_{.scale = initial, .good_steps = 0, .hopeless_skips = 0}, rule_(rule), searches_(searches) {
  // The limits keep the scale and its inverse normal floats.
  require(0x1p-100 <= rule.lowest && rule.lowest <= initial && initial <= rule.highest && rule.highest <= 0x1p100,
          "loss scaler: needs 2^-100 <= min_scale <= scale <= max_scale <= 2^100, but got ", rule.lowest, ", ", initial,
          " and ", rule.highest);
}

HALFSTEP_CORE_INLINE ScalerState ScalerState::fixed(double scale) {
  return {scale, {.growth = 1, .backoff = 1, .lowest = scale, .highest = scale, .interval = 1}, false};
}

HALFSTEP_CORE_INLINE void ScalerState::use_rule(Runtime& runtime, std::unique_ptr<UserScaleRule> rule) {
  move_to_device(runtime);
  user_rule_ = std::move(rule);
}

HALFSTEP_CORE_INLINE void ScalerState::backward(const AnyLoss& loss, OptimizerState* stepping) {
  try {
    Runtime& runtime = Access::state(loss).runtime();
    begin_pass(runtime, Access::state(loss).add_loss);
    Tape tape = begin_backward(loss, *accumulation_);
    Pass pass{.runtime = runtime, .accumulation = accumulation_};
    if (Reducer* reducer = reducer_of(runtime); reducer && stepping) reducer->overlap(*stepping, tape, pass);
    run_tape(std::move(tape), pass);
    warn_of_terms(runtime);
  } catch (...) {
    abandon_ranks();
    throw;
  }
}

HALFSTEP_CORE_INLINE const double* ScalerState::begin_own_pass(Runtime& runtime, AddLossKernel add_loss,
                                                               const ParameterList& views) {
  runtime.refuse_while_planning("run a backward pass of your own");
  begin_pass(runtime, add_loss);
  for (const NamedParameter& view : views) {
    require(view.state->view.has_value(), "backward: a pass of your own needs ParameterViews, but '", view.path,
            "' is a Parameter");
    require(&view.state->runtime() == &runtime, "backward: '", view.path, "' belongs to another context");
    view.state->require_open_to(*accumulation_);
  }
  return &device_.data()->scale;
}

HALFSTEP_CORE_INLINE void ScalerState::reduce(OptimizerState& optimizer) {
  try {
    Runtime& runtime = optimizer.runtime();
    Reducer* const reducer = reducer_of(runtime);
    if (accumulation_ && accumulation_->open) require_optimizers();
    if (reducer == nullptr) optimizer.prepare_gradients();
    runtime.raise_fault();
    // Optimizers that step in turn share an accumulation. One that comes back, with assigned gradients, starts anew.
    if (!accumulation_ || optimizer.last_accumulation == accumulation_) open(runtime, optimizer.kernels().add_loss);
    require_same(runtime);
    if (reducer != nullptr) {
      reducer->sum_gradients(optimizer, accumulation_);
      optimizer.prepare_gradients();
    }
    warn_of_terms(runtime);
  } catch (...) {
    abandon_ranks();
    throw;
  }
}

HALFSTEP_CORE_INLINE std::vector<StepResult> ScalerState::update(Optimizers optimizers) {
  Runtime& runtime = runtime_of(device_);
  for (OptimizerState* optimizer : optimizers) {
    optimizer->require_schedule_for(1);
    if (!runtime.trace) require_lasting(*optimizer);
  }
  searches_ = false;
  is_new_ = false;
  std::vector<GradientTable> tables;
  Diagnosis diagnosis;
  for (OptimizerState* optimizer : optimizers) {
    tables.push_back(optimizer->measure(*accumulation_, false));
    for (const TrainedTensor& tensor : optimizer->tensors()) diagnosis.suspects.emplace_back(tensor.parameter);
    if (rule_.highest == 1 && optimizer->needs_scaling()) {
      runtime.warn("unscaled", message("training in ", optimizer->precision(),
                                       " without a loss scale rounds small gradients to zero; use LossScaler<P>."));
    }
  }
  runtime.explain_fault = std::move(diagnosis);
  std::vector<StepResult> results;
  for (OptimizerState* optimizer : optimizers) {
    results.push_back(optimizer->update(tables[results.size()], *accumulation_, device_.data(), rule_));
    optimizer->last_accumulation = accumulation_;
  }
  if (user_rule_) user_rule_->move_scale(*accumulation_, device_.data(), rule_);
  if (std::exchange(accumulation_->open, false)) runtime.random = {.step = runtime.random.step + 1};
  runtime.end_step();
  return results;
}

HALFSTEP_CORE_INLINE StepResult ScalerState::update(OptimizerState& optimizer) {
  OptimizerState* const only[] = {&optimizer};
  return update(only).front();
}

HALFSTEP_CORE_INLINE void ScalerState::unscale(OptimizerState& optimizer) {
  reduce(optimizer);
  optimizer.measure(*accumulation_, true);
}

HALFSTEP_CORE_INLINE double ScalerState::scale() const { return device_ ? device_.read()[0].scale : initial_.scale; }

HALFSTEP_CORE_INLINE void ScalerState::discard() {
  if (accumulation_) std::exchange(accumulation_, nullptr)->open = false;
  if (recorded_) drop_gradients(*recorded_);
  abandon_ranks();
}

[[gnu::cold]] HALFSTEP_CORE_INLINE void ScalerState::find_scale(OptimizerState& optimizer,
                                                                const std::function<void()>& backward_passes) {
  if (!searches_) return;
  Runtime& runtime = optimizer.runtime();
  const auto attempt = [&](double scale) {
    const Rehearsal rehearsal(runtime);
    set({.scale = scale, .good_steps = 0, .hopeless_skips = 0});
    backward_passes();
    reduce(optimizer);
    optimizer.measure(*accumulation_, false);
    const kernel::AccumulationState seen = accumulation_->state.read()[0];
    discard();
    if (!math::is_finite(seen.loss_sum)) return Trial::loss_not_finite;
    return seen.overflow ? Trial::gradients_overflow : Trial::finite;
  };
  const double usual = initial_.scale;
  set({.scale = search_scale(rule_, attempt).value_or(usual), .good_steps = 0, .hopeless_skips = 0});
  searches_ = false;
  is_new_ = false;
}

[[gnu::cold]] HALFSTEP_CORE_INLINE void ScalerState::visit_state(const State& state) {
  kernel::ScalerState now = device_ ? device_.read()[0] : initial_;
  bool moved = moves(), searches = searches_;
  state("dynamic", moved);
  state("searches", searches);
  state("scale", now.scale);
  state("good_steps", now.good_steps);
  state("hopeless_skips", now.hopeless_skips);
  if (user_rule_) user_rule_->visit_state(state.part("rule"));
  if (!state.restoring() || moved != moves()) return;
  now.scale = std::clamp(now.scale, rule_.lowest, rule_.highest);
  set(now);
  searches_ = searches;
  is_new_ = false;
}

HALFSTEP_CORE_INLINE void ScalerState::begin_pass(Runtime& runtime, AddLossKernel add_loss) {
  runtime.raise_fault();
  if (!accumulation_ || !accumulation_->open) open(runtime, add_loss);
  require_same(runtime);
  const std::string stuck = recorded_ && recorded_ != accumulation_ ? drop_gradients(*recorded_) : "";
  if (!stuck.empty()) {
    runtime.warn("statistic", message("no optimizer of the last step holds '", stuck,
                                      "', so it did not move, and evaluation will use it as it is. Give its layer "
                                      "to one, or freeze it."));
  }
  recorded_ = accumulation_;
}

HALFSTEP_CORE_INLINE void ScalerState::require_optimizers() const {
  for (const auto& reached : accumulation_->reached) {
    const std::shared_ptr<ParameterState> parameter = reached.lock();
    if (!parameter || !parameter->gradient.present || parameter->frozen) continue;
    require(!parameter->history.optimizers.expired(), "step: '", parameter->path, "' of shape ", parameter->shape,
            parameter->statistic ? " has a new value" : " has a gradient",
            ", but is in no optimizer, so it would never train. Name its layer in the model's visit, and make the "
            "optimizer after any add_lora or new layer; or freeze it");
  }
}

HALFSTEP_CORE_INLINE void ScalerState::require_lasting(const OptimizerState& optimizer) const {
  constexpr int most_in_a_row = 3;
  for (const TrainedTensor& tensor : optimizer.tensors()) {
    if (!tensor.parameter->gradient.present) continue;
    StepHistory& history = tensor.parameter->history;
    const bool goes_on = history.version == tensor.parameter->version;
    history.new_scalers = is_new_ && moves() ? 1 + (goes_on ? history.new_scalers : 0) : 0;
    history.new_optimizers = optimizer.is_new_with_state() ? 1 + (goes_on ? history.new_optimizers : 0) : 0;
    require(history.new_scalers <= most_in_a_row, "step: each of the last ", history.new_scalers,
            " steps had a new loss scaler, so the scale can never adapt; make the scaler once, before the loop");
    require(history.new_optimizers <= most_in_a_row, "step: each of the last ", history.new_optimizers,
            " steps had a new ", optimizer.name(),
            ", which starts its moments and schedule again; make the optimizer once, before the loop");
    return;
  }
}

HALFSTEP_CORE_INLINE void ScalerState::warn_of_terms(Runtime& runtime) const {
  if (!accumulation_->approximate) return;
  runtime.warn("terms",
               "the terms of a summed loss count their items in other proportions in each micro-batch, so "
               "accumulating them only approximates the whole batch's update.");
}

[[gnu::cold]] HALFSTEP_CORE_INLINE void ScalerState::abandon_ranks() const {
  if (!device_) return;
  if (Reducer* reducer = reducer_of(runtime_of(device_))) reducer->abandon();
}

HALFSTEP_CORE_INLINE void ScalerState::require_same(const Runtime& runtime) const {
  require(&runtime_of(device_) == &runtime, "a loss scaler serves one context only");
}

HALFSTEP_CORE_INLINE void ScalerState::set(const kernel::ScalerState& state) {
  initial_ = state;
  if (device_) device_.write(0, {&initial_, 1});
}

[[gnu::cold]] HALFSTEP_CORE_INLINE void ScalerState::move_to_device(Runtime& runtime) {
  device_ = {runtime, 1, Purpose::optimizer_state};
  set(initial_);
}

HALFSTEP_CORE_INLINE void ScalerState::open(Runtime& runtime, AddLossKernel add_loss) {
  if (!device_) move_to_device(runtime);
  require_same(runtime);
  accumulation_ = open_accumulation(device_, unused_place(runtime), add_loss);
}

HALFSTEP_CORE_INLINE Buffer<kernel::AccumulationState> ScalerState::unused_place(Runtime& runtime) {
  for (const auto& place : places_) {
    if (place.allocation().use_count() == 1) return place;
  }
  for (int i = 0; i < 2; ++i) places_.emplace_back(runtime, 1, Purpose::optimizer_state);
  return places_.back();
}

}  // namespace halfstep::detail
