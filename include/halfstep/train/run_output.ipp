#pragma once

#include <halfstep/train/run_output.hpp>

namespace halfstep::detail {

HALFSTEP_CORE_INLINE void RunOutput::start(Progress& progress) {
  saved_step_ = progress.steps;
  for (const Callback& callback : callbacks_.all()) {
    if (callback.on_start != nullptr) callback.on_start(callback.object, progress);
  }
}

HALFSTEP_CORE_INLINE void RunOutput::call(Callback::Hook Callback::*hook, Progress& progress) {
  for (const Callback& callback : callbacks_.all()) {
    if (callback.*hook == nullptr) continue;
    try {
      (callback.*hook)(callback.object, progress);
    } catch (const std::exception& error) {
      if (!callback.only_records) throw;
      if (!record_failure_) record_failure_ = std::current_exception();
      runtime_.warn("records", message("the run's log or report is incomplete: ", error.what()));
    }
  }
}

HALFSTEP_CORE_INLINE bool RunOutput::checkpoint_due(const Progress& progress, bool last) const {
  return callbacks_.keeper() != nullptr && runtime_.options.replicas.any(callbacks_.keeper()->is_due(progress, last));
}

HALFSTEP_CORE_INLINE bool RunOutput::can_rescue(Index step) const {
  return callbacks_.keeper() != nullptr && step != saved_step_ && runtime_.options.replicas.size() == 1;
}

[[gnu::cold]] HALFSTEP_CORE_INLINE bool RunOutput::save_checkpoint(Index step) {
  try {
    callbacks_.keeper()->keep(step, runtime_, visit_run_);
  } catch (const std::exception& error) {
    checkpoint_failure_ = std::current_exception();
    runtime_.warn(message("checkpoint after ", saved_step_), error.what());
    return false;
  }
  checkpoint_failure_ = nullptr;
  saved_step_ = step;
  return true;
}

[[gnu::cold]] HALFSTEP_CORE_INLINE void RunOutput::throw_failure() const {
  const auto throw_own = [&] {
    if (checkpoint_failure_) std::rethrow_exception(checkpoint_failure_);
    if (record_failure_) std::rethrow_exception(record_failure_);
  };
  if (runtime_.group() == nullptr) return throw_own();
  runtime_.group()->together("ending a run", throw_own);
}

}  // namespace halfstep::detail
