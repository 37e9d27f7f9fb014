#pragma once

#include <halfstep/train/goal.hpp>

namespace halfstep::detail {

HALFSTEP_CORE_INLINE Record::Record(const char* owner, Goal goal, double min_change)
    : owner_(owner), goal_(std::move(goal)), min_change_(min_change) {
  require(min_change >= 0, owner, ": min_change must not be negative, but is ", min_change);
}

HALFSTEP_CORE_INLINE double Record::value_in(const Progress& progress) const {
  std::string names = "'train_loss'";
  for (const auto& [name, value] : progress.metrics) {
    if (name == goal_.metric) return value;
    names += ", '" + name + "'";
  }
  require(goal_.metric == "train_loss", owner_, ": there is no metric '", goal_.metric, "', only ", names);
  return progress.epoch_loss;
}

HALFSTEP_CORE_INLINE bool Record::improved_by(double value) {
  const bool better =
      math::is_finite(value) && (!best || (goal_.higher_is_better ? value - *best : *best - value) > min_change_);
  stale = better ? 0 : stale + 1;
  if (better) best = value;
  return better;
}

HALFSTEP_CORE_INLINE void Record::visit_state(const State& state) {
  state.setting("kind", owner_);
  state.setting("metric", goal_.metric);
  state("best", best);
  state("stale", stale);
}

}  // namespace halfstep::detail
