#pragma once

#include <halfstep/backend/any_context.hpp>
#include <halfstep/optim/loss_scaler.hpp>
#include <halfstep/train/callbacks.hpp>
#include <halfstep/train/feed.hpp>
#include <halfstep/train/tracing.hpp>
#include <halfstep/train/trainer_options.hpp>

#include <optional>

namespace halfstep::detail {

struct Planner;

/// The Trainer without the types of its device, data and callbacks. It checks and plans a run; run.ipp has the loop,
/// and train_step.ipp the update.
class PlainTrainer {
 public:
  PlainTrainer(const AnyContext& context, Optimizer& optimizer, Scaler& scaler, TrainerOptions options);

  /// `host_bytes` is what the callbacks have yet to take.
  MemoryPlan plan(const Feed& feed, Index host_bytes);
  MemoryPlan plan(const Feed& feed, const Callbacks& callbacks) { return plan(feed, callbacks.host_bytes()); }

  Progress fit(const Feed& feed, const Callbacks& callbacks);

  /// How far the latest `fit` got, for after an exception.
  const RunOutcome& last_run() const { return last_run_; }

 private:
  Index own_batch() const { return ceil_div(options_.batch, context_.replicas().size()); }

  void prepare(const Feed& feed, OptimizerState& optimizer) const;

  MemoryPlan unplanned() const;

  MemoryPlan choose(const Planner& planner);

  /// Sums round by the micro-batch, so a resumed run keeps its own, unless it is told another or that no longer fits.
  MemoryPlan choose_again(const Planner& planner, const MemoryPlan& before);

  /// BatchNorm may refuse a single example, which would otherwise show only at the end of an epoch. Only the model
  /// knows, so it is tried; a forward pass changes nothing.
  void check_batches(const Feed& feed, Index steps) const;

  AnyContext context_;
  Borrowed<OptimizerState> optimizer_;
  Borrowed<ScalerState> scaler_;
  TrainerOptions options_;
  std::optional<TracedStep> chosen_;
  Index epochs_begun_ = 0;
  RunOutcome last_run_;
};

}  // namespace halfstep::detail

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/train/plain_trainer.ipp>
#endif
