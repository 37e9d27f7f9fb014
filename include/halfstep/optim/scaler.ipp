#pragma once

#include <halfstep/optim/scaler.hpp>

namespace halfstep {

[[gnu::cold]] HALFSTEP_CORE_INLINE StepResult Scaler::step(Optimizer& optimizer) {
  state_->reduce(detail::state_of(optimizer));
  return state_->update(detail::state_of(optimizer));
}

[[gnu::cold]] HALFSTEP_CORE_INLINE StepResult Scaler::step(const detail::AnyLoss& last, Optimizer& optimizer) {
  state_->backward(last, &detail::state_of(optimizer));
  return step(optimizer);
}

[[gnu::cold]] HALFSTEP_CORE_INLINE void Scaler::find_scale(Optimizer& optimizer,
                                                           const std::function<void()>& backward_passes) {
  state_->find_scale(detail::state_of(optimizer), backward_passes);
}

[[gnu::cold]] HALFSTEP_CORE_INLINE Scaler::Scaler(double initial, const detail::kernel::ScaleRule& rule, bool searches)
    : state_(std::make_shared<detail::ScalerState>(initial, rule, searches), "loss scaler") {}

[[gnu::cold]] HALFSTEP_CORE_INLINE void Scaler::use_rule(detail::Runtime& runtime,
                                                         std::unique_ptr<detail::UserScaleRule> rule) {
  state_->use_rule(runtime, std::move(rule));
}

}  // namespace halfstep
