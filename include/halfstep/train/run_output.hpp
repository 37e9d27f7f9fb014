#pragma once

#include <halfstep/train/callbacks.hpp>

#include <exception>

namespace halfstep::detail {

/// Calls a run's callbacks and saves its checkpoints. A checkpoint or a log that cannot be written must not cost the
/// model, so that is a warning at first, and an error only once the run has ended in order.
class RunOutput {
 public:
  RunOutput(Runtime& runtime, const Callbacks& callbacks, VisitState visit_run)
      : runtime_(runtime), callbacks_(callbacks), visit_run_(std::move(visit_run)) {}

  /// Returns whether there was a checkpoint to go on from.
  bool resume() const { return callbacks_.keeper() != nullptr && callbacks_.keeper()->resume(runtime_, visit_run_); }

  void start(Progress& progress);

  void call(Callback::Hook Callback::*hook, Progress& progress);

  /// All ranks get the same answer.
  bool checkpoint_due(const Progress& progress, bool last) const;

  /// Whether one rank by itself could save steps that would otherwise be lost.
  bool can_rescue(Index step) const;

  /// Returns whether it did.
  bool save_checkpoint(Index step);

  /// On all ranks, if the latest checkpoint or any record could not be written.
  void throw_failure() const;

 private:
  Runtime& runtime_;
  const Callbacks& callbacks_;
  VisitState visit_run_;
  Index saved_step_ = 0;
  std::exception_ptr checkpoint_failure_, record_failure_;
};

}  // namespace halfstep::detail

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/train/run_output.ipp>
#endif
