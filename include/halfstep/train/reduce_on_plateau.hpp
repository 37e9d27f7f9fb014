#pragma once

#include <halfstep/optim/optimizer.hpp>
#include <halfstep/train/goal.hpp>

namespace halfstep {

/// For `ReduceOnPlateau`.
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

/// A callback that lowers an optimizer's rate when a metric stops improving. Its schedule applies on top of that. Using
/// it after the optimizer was destroyed is an error, but the optimizer may be moved.
class ReduceOnPlateau {
 public:
  ReduceOnPlateau(Optimizer& optimizer, Goal goal, const ReduceOnPlateauOptions& options = {});

  static constexpr std::string_view state_name = "reduce_on_plateau";
  void visit_state(const State& state);
  void on_evaluation(const Progress& progress) { observe(record_.value_in(progress)); }

  /// For a loop of your own.
  void observe(double value);

 private:
  detail::Borrowed<detail::OptimizerState> optimizer_;
  detail::Record record_;
  ReduceOnPlateauOptions options_;
  Index cooldown_ = 0;
};

}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/train/reduce_on_plateau.ipp>
#endif
