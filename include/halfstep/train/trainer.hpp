#pragma once

#include <halfstep/train/plain_trainer.hpp>

namespace halfstep {

/// The training loop, for any model, loss and metric. The optimizer and the scaler must be alive when it is used. They
/// may be moved.
template <class D = Cpu>
class Trainer {
 public:
  Trainer(const Context<D>& context, Optimizer& optimizer, Scaler& scaler, TrainerOptions options = {})
      : plain_(context, optimizer, scaler, std::move(options)) {}

  /// What `fit` would choose and need, found by calling `loss` on the largest examples while context.planning().
  /// It takes no tensor memory and changes no parameter. The Trainer keeps a choice for as long as that fits.
  ///
  /// Pass a plan's `micro_batch` and `recompute` as options to repeat its choice. A plan holds on these conditions:
  /// - A data set whose examples differ in size has `size_of`. Otherwise the first rows are planned, with a warning if
  ///   a sample shows other sizes.
  /// - `TrainerOptions::plan_evaluation` is set. Otherwise the log says that evaluation is not planned.
  /// - The loss's shapes do not depend on values that it reads. Those read as 0, with a warning.
  /// - No layer is unfrozen during the run. A warning says when tensors outgrow the plan.
  ///
  /// While planning, changing or saving parameters is an error, and so is the later use of a tensor that was made then.
  ///
  /// Before it splits a batch by itself, the Trainer checks that the loss is a sum over examples. It looks for
  /// BatchNorm, compares the shapes for two and four copies of one example, and the terms' weights for eight examples.
  /// `fit` also compares the loss of two examples together and apart, in four forward passes in evaluation mode.
  template <Dataset Data, class MakeLoss, class... Callbacks>
  MemoryPlan plan(const Data& data, const MakeLoss& loss, Callbacks&&... callbacks) {
    return plain_.plan(detail::feed_of<D>(data, loss), (detail::host_bytes_of(callbacks) + ... + Index{0}));
  }

  /// `loss(data.batch(rows))` gives a micro-batch's loss. A callback has any of on_start, on_report, on_evaluation and
  /// on_epoch, which take a const Progress&, and perhaps finished(), on_end(Progress&) and visit_state(State).
  ///
  /// `finished()` ends the run after an evaluation or an epoch. A callback may also have `host_bytes()`, for the memory
  /// plan. A hook that could not be called, such as a private one, does not compile. An empty `std::optional` of a
  /// callback does nothing. After `context.set_training(false)`, the run has no dropout.
  ///
  /// After any exception the model has the weights of its last step, or after `on_end` its best ones, and can be saved:
  /// - If a checkpoint or a `RunLog` cannot be written, the run warns and goes on. The error is thrown after `on_end`,
  ///   unless a later checkpoint has made up for it.
  /// - If `evaluate` or reading the data throws, a run with `Checkpoints` and one rank first saves one. A resumed run
  ///   begins with that evaluation.
  /// - A run in which every step was skipped throws, since the model is untrained.
  template <Dataset Data, class MakeLoss, class... Callbacks>
  Progress fit(const Data& data, const MakeLoss& loss, Callbacks&&... callbacks) {
    return plain_.fit(detail::feed_of<D>(data, loss), detail::Callbacks(callbacks...));
  }

 private:
  detail::PlainTrainer plain_;
};

}  // namespace halfstep
