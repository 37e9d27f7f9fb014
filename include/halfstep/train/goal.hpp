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

/// A metric of `TrainerOptions::evaluate` that should rise.
inline Goal highest(std::string metric) { return {std::move(metric), true}; }
/// A metric that should fall, such as "train_loss".
inline Goal lowest(std::string metric) { return {std::move(metric), false}; }

namespace detail {

/// A metric's best value, and how long ago that was.
class Record {
 public:
  Record(const char* owner, Goal goal, double min_change);

  double value_in(const Progress& progress) const;

  /// Whether the value is a new best. One that is not finite never is.
  bool improved_by(double value);

  void visit_state(const State& state);

  std::optional<double> best;
  Index stale = 0;

 private:
  const char* owner_;
  Goal goal_;
  double min_change_;
};

}  // namespace detail
}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/train/goal.ipp>
#endif
