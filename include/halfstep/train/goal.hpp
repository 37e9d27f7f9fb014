#pragma once

#include <halfstep/numeric/scalar_math.hpp>
#include <halfstep/tensor/state.hpp>
#include <halfstep/train/progress.hpp>

#include <optional>
#include <string>
#include <utility>

namespace halfstep {

/// A metric to watch, and which way is better. "train_loss" is the mean loss of the epoch.
struct Goal {
  std::string metric;
  bool higher_is_better;
};

inline Goal highest(std::string metric) { return {std::move(metric), true}; }
inline Goal lowest(std::string metric) { return {std::move(metric), false}; }

namespace detail {

/// A metric's best value, and how long ago that was.
class Record {
 public:
  Record(const char* owner, Goal goal, double min_change)
      : owner_(owner), goal_(std::move(goal)), min_change_(min_change) {
    require(min_change >= 0, owner, ": min_change must not be negative, but is ", min_change);
  }

  double value_in(const Progress& progress) const {
    std::string names = "'train_loss'";
    for (const auto& [name, value] : progress.metrics) {
      if (name == goal_.metric) return value;
      names += ", '" + name + "'";
    }
    require(goal_.metric == "train_loss", owner_, ": there is no metric '", goal_.metric, "', only ", names);
    return progress.epoch_loss;
  }

  /// Whether the value is a new best. One that is not finite never is.
  bool improved_by(double value) {
    const bool better =
        math::is_finite(value) && (!best || (goal_.higher_is_better ? value - *best : *best - value) > min_change_);
    stale = better ? 0 : stale + 1;
    if (better) best = value;
    return better;
  }

  void visit_state(const State& state) {
    state.setting("kind", owner_), state.setting("metric", goal_.metric);
    state("best", best), state("stale", stale);
  }

  std::optional<double> best;
  Index stale = 0;

 private:
  const char* owner_;
  Goal goal_;
  double min_change_;
};

}  // namespace detail
}  // namespace halfstep
