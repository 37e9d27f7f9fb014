#pragma once

#include <halfstep/train/plain_trainer.hpp>

namespace halfstep {

/// The training loop, for any model, loss and metric. The optimizer and the scaler must be alive when it is used.
template <class D = Cpu>
class Trainer {
 public:
  Trainer(const Context<D>& context, Optimizer& optimizer, Scaler& scaler, TrainerOptions options = {})
      : plain_(context, optimizer, scaler, std::move(options)) {}

  /// What `fit` would choose and need, found by calling `loss` on the largest examples while context.planning().
  /// It takes no tensor memory and changes no parameter. The Trainer keeps a choice for as long as that fits.
  template <Dataset Data, class MakeLoss, class... Callbacks>
  MemoryPlan plan(const Data& data, const MakeLoss& loss, Callbacks&&... callbacks) {
    return plain_.plan(detail::feed_of<D>(data, loss), (detail::host_bytes_of(callbacks) + ... + Index{0}));
  }

  /// `loss(data.batch(rows))` gives a micro-batch's loss. A callback has any of on_start, on_report, on_evaluation and
  /// on_epoch, which take a const Progress&, and perhaps finished(), on_end(Progress&) and visit_state(State).
  template <Dataset Data, class MakeLoss, class... Callbacks>
  Progress fit(const Data& data, const MakeLoss& loss, Callbacks&&... callbacks) {
    return plain_.fit(detail::feed_of<D>(data, loss), detail::Callbacks(callbacks...));
  }

 private:
  detail::PlainTrainer plain_;
};

}  // namespace halfstep
