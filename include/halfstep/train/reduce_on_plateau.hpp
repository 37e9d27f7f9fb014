#pragma once

#include <halfstep/optim/optimizer.hpp>
#include <halfstep/train/goal.hpp>

#include <algorithm>

namespace halfstep {

struct ReduceOnPlateauOptions {
  double factor = 0.1;
  /// The evaluations without a new best that pass; the next one lowers the rate. PyTorch counts the same way.
  Index patience = 10;
  /// By how much a value must beat the best.
  double min_change = 0;
  /// The evaluations after a reduction that do not count.
  Index cooldown = 0;
  /// The rate stays at or above this share of the optimizer's own.
  double min_factor = 0;
};

/// A callback that lowers an optimizer's rate when a metric stops improving. Its schedule applies on top of that.
class ReduceOnPlateau {
 public:
  ReduceOnPlateau(Optimizer& optimizer, Goal goal, const ReduceOnPlateauOptions& options = {})
      : optimizer_(optimizer), record_("ReduceOnPlateau", std::move(goal), options.min_change), options_(options) {
    detail::require(options.factor > 0 && options.factor < 1 && options.patience >= 0 && options.cooldown >= 0 &&
                        options.min_factor >= 0 && options.min_factor <= 1,
                    "ReduceOnPlateau: needs a factor in (0, 1), a min_factor in [0, 1], and a patience and cooldown of "
                    "0 or more, but got ",
                    options.factor, ", ", options.min_factor, ", ", options.patience, " and ", options.cooldown);
  }

  static constexpr std::string_view state_name = "reduce_on_plateau";
  void visit_state(const State& state) { record_.visit_state(state), state("cooldown", cooldown_); }
  void on_evaluation(const Progress& progress) { observe(record_.value_in(progress)); }

  /// For a loop of your own.
  void observe(double value) {
    record_.improved_by(value);
    if (cooldown_ > 0) --cooldown_, record_.stale = 0;
    if (record_.stale <= options_.patience) return;
    const double now = optimizer_.lr_factor();
    optimizer_.set_lr_factor(std::clamp(options_.min_factor, now * options_.factor, now));
    cooldown_ = options_.cooldown;
    record_.stale = 0;
  }

 private:
  Optimizer& optimizer_;
  detail::Record record_;
  ReduceOnPlateauOptions options_;
  Index cooldown_ = 0;
};

}  // namespace halfstep
