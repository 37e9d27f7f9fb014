#pragma once

#include <halfstep/optim/rehearsal.hpp>
#include <halfstep/train/fault_replay.hpp>

namespace halfstep::detail {

[[gnu::cold]] HALFSTEP_CORE_INLINE TrainingFault replay_fault(Runtime& runtime, const TrainingFault& fault,
                                                              const std::vector<StepLog::Entry>& steps,
                                                              const RowsLoss& forward, Index last_step,
                                                              Index micro_batch) {
  // A device may have run ahead. A bad loss is the first one's fault, and a run of skips ends at the lowest scale.
  const StepLog::Entry* culprit = nullptr;
  for (const StepLog::Entry& step : steps) {
    const bool first_bad_loss = culprit == nullptr && !math::is_finite(step.result.loss());
    if (fault.kind == Fault::loss_not_finite ? first_bad_loss : step.result.skipped()) culprit = &step;
  }
  if (fault.certain || culprit == nullptr) return fault;
  const Rehearsal rehearsal(runtime);
  runtime.random = {.step = culprit->random_step};
  const StepBatch batch = split_batch(culprit->rows, micro_batch);
  const std::string cause = explain_first_bad_value(runtime, culprit->result.scale(), [&](ScalerState& scaler) {
    forward_and_backward(runtime, batch, forward, scaler);
  });
  return {fault.kind, message("step ", last_step - (&steps.back() - culprit)), cause.empty() ? fault.cause : cause,
          true};
}

}  // namespace halfstep::detail
