#pragma once

#include <halfstep/train/diagnose.hpp>
#include <halfstep/train/step_log.hpp>
#include <halfstep/train/train_step.hpp>

namespace halfstep::detail {

/// A skipped step has changed no weight, so running its batch again shows what happened in it. `steps` are the latest
/// of the run, and the fault is that of one of them.
TrainingFault replay_fault(Runtime& runtime, const TrainingFault& fault, const std::vector<StepLog::Entry>& steps,
                           const RowsLoss& forward, Index last_step, Index micro_batch);

}  // namespace halfstep::detail

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/train/fault_replay.ipp>
#endif
