#pragma once

#include <halfstep/train/reduce_on_plateau.hpp>

#include <algorithm>

namespace halfstep {

HALFSTEP_CORE_INLINE ReduceOnPlateau::ReduceOnPlateau(Optimizer& optimizer, Goal goal,
                                                      const ReduceOnPlateauOptions& options)
    : optimizer_(detail::Access::state(optimizer).borrow()),
      record_("ReduceOnPlateau", std::move(goal), options.min_change),
      options_(options) {
  detail::require(options.factor > 0 && options.factor < 1 && options.patience >= 0 && options.cooldown >= 0 &&
                      options.min_factor >= 0 && options.min_factor <= 1,
                  "ReduceOnPlateau: needs a factor in (0, 1), a min_factor in [0, 1], and a patience and cooldown of "
                  "0 or more, but got ",
                  options.factor, ", ", options.min_factor, ", ", options.patience, " and ", options.cooldown);
}

HALFSTEP_CORE_INLINE void ReduceOnPlateau::visit_state(const State& state) {
  record_.visit_state(state);
  state("cooldown", cooldown_);
}

HALFSTEP_CORE_INLINE void ReduceOnPlateau::observe(double value) {
  record_.improved_by(value);
  if (cooldown_ > 0) {
    --cooldown_;
    record_.stale = 0;
  }
  if (record_.stale <= options_.patience) return;
  const auto optimizer = optimizer_.lock("ReduceOnPlateau");
  const double now = optimizer->rate_factor;
  optimizer->rate_factor = std::clamp(options_.min_factor, now * options_.factor, now);
  cooldown_ = options_.cooldown;
  record_.stale = 0;
}

}  // namespace halfstep
