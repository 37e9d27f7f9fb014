#pragma once

#include <halfstep/backend/any_context.hpp>
#include <halfstep/train/tracing.hpp>
#include <halfstep/train/train_step.hpp>
#include <halfstep/train/trainer_options.hpp>

#include <optional>
#include <string>
#include <vector>

namespace halfstep::detail {

/// Finds out what a Trainer's steps need, by tracing them.
struct Planner {
  const AnyContext& context;
  const OptimizerState& optimizer;
  const TrainerOptions& options;
  const Feed& feed;
  Index host_bytes;  ///< What callbacks have yet to take.

  /// Keeps an `earlier` choice while it fits. With `may_compute`, it tries a loss on real values before it splits the
  /// batch of its own accord.
  TracedStep choose(const std::optional<TracedStep>& earlier, bool may_compute) const;

  /// Logs the plan, and warns if it may be too low, or if the ranks split what they should not.
  void explain(const TracedStep& step) const;

 private:
  Runtime& runtime() const { return runtime_of(context); }

  /// `rows` are the worst batch, largest first. `coupling` is what is known already against splitting it.
  TracedStep search(const std::vector<Index>& rows, const std::optional<TracedStep>& earlier,
                    std::optional<std::string> coupling) const;

  /// Adds what the process holds beside the tensors, and sets the limit.
  void add_surroundings(TracedStep& step, const MemoryAround& around, Index passes) const;

  TracedStep trace(std::vector<Index> rows, Index micro_batch, bool recompute) const;

  /// In pairs, since BatchNorm may refuse a single example.
  bool sizes_differ(Index micro_batch) const;
};

}  // namespace halfstep::detail

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/train/planner.ipp>
#endif
