#pragma once

#include <halfstep/optim/loss_scaler.hpp>

#include <algorithm>
#include <functional>
#include <span>

namespace halfstep::detail {

template <class D>
using RowsLoss = std::function<Loss<D>(std::span<const Index> rows)>;

template <class D>
void backward_in_parts(const Context<D>& context, Scaler& scaler, const RowsLoss<D>& loss, std::span<const Index> rows,
                       Index part) {
  // Under accumulation, gradients and activations are held together anyway.
  struct Restore {
    Purpose& purpose;
    ~Restore() { purpose = Purpose::gradients; }
  } const restore{runtime_of(context).gradient_purpose};
  if (is_gpu<D> && part >= std::ssize(rows)) restore.purpose = Purpose::step_gradients;
  try {
    for (Index first = 0; first < std::ssize(rows); first += part) {
      context.begin_micro_batch(first);
      scaler.backward(loss(rows.subspan(first, std::min(part, std::ssize(rows) - first))));
    }
  } catch (...) {
    scaler.discard();
    throw;
  }
}

/// One update, from `part` examples at a time. The Trainer runs it, and its planner traces it.
template <class D>
StepResult train_step(const Context<D>& context, Optimizer& optimizer, Scaler& scaler, const RowsLoss<D>& loss,
                      std::span<const Index> rows, Index part) {
  backward_in_parts(context, scaler, loss, rows, part);
  return scaler.step(optimizer);
}

/// step(), with its work submitted to the device in one piece.
template <class Step>
StepResult as_graph(Runtime& runtime, const Step& step) {
  runtime.begin_graph();
  try {
    StepResult result = step();
    runtime.end_graph();
    return result;
  } catch (...) {
    runtime.end_graph();  // The host's state is already that of the work so far.
    throw;
  }
}

}  // namespace halfstep::detail
