#pragma once

#include <halfstep/train/batch_reader.hpp>
#include <halfstep/train/run_output.hpp>
#include <halfstep/train/step_log.hpp>
#include <halfstep/train/trainer_options.hpp>

namespace halfstep::detail {

/// The loop of one call of `fit`: its epochs and steps, and what happens between them.
class Run {
 public:
  /// All of these outlive the run.
  struct Setup {
    const AnyContext& context;
    OptimizerState& optimizer;
    ScalerState& scaler;
    const TrainerOptions& options;
    const Feed& feed;
    const Callbacks& callbacks;
    Index& epochs_begun;  ///< Over all calls of fit, so that each epoch has a new order.
    RunOutcome& outcome;
  };

  explicit Run(const Setup& setup);
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;

  /// Goes on from a checkpoint, if there is one. Returns whether that was made with as many ranks as there are now.
  bool resume();

  /// `planned_bytes` is what the arena may take, or 0.
  void train(Index planned_bytes);

 private:
  void start();
  void run_epoch();
  void step(BatchReader& reader);
  void after_step();
  void end();

  void report();
  bool report_due() const;
  void evaluate();
  Metrics of_first_rank(Metrics metrics) const;
  void notify(Callback::Hook Callback::*hook);
  void save_checkpoint();
  void rescue(const char* what_failed);
  void visit_state(const State& all);

  const Replicas& replicas() const { return setup_.context.replicas(); }
  bool goes_on() const { return !finished_ && !progress_.stopped; }
  Index epoch() const { return setup_.epochs_begun - 1; }

  Setup setup_;
  const TrainerOptions& options_;
  Runtime& runtime_;
  Progress& progress_;
  StepLog steps_;
  RunOutput output_;
  Stopwatch since_report_;
  Index position_ = 0;  // The batches of this epoch that are done.
  Index planned_bytes_ = 0;
  int checkpoint_ranks_ = 1;
  bool evaluation_due_ = false;  // The latest step's has begun, and has not returned.
  bool finished_ = false, in_graphs_ = false;
};

}  // namespace halfstep::detail

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/train/run.ipp>
#endif
