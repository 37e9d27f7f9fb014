#pragma once

#include <halfstep/optim/loss_scaler.hpp>

#include <algorithm>
#include <functional>
#include <span>

namespace halfstep::detail {

template <class D>
using RowsLoss = std::function<Loss<D>(std::span<const Index> rows)>;

/// Some rows of a batch that go through the model together.
struct MicroBatch {
  Index first, count;
  bool stand_in;
};

/// A rank's passes over a batch. Every rank has equally many, and where it has run out of rows, the batch's first
/// stands in.
inline std::vector<MicroBatch> micro_batches(Index rows, Index part, const Replicas& replicas = {}) {
  const auto [first, count] = replicas.share(rows);
  std::vector<MicroBatch> all;
  for (Index at = 0; at < ceil_div(rows, replicas.size()); at += part)
    all.push_back(at < count ? MicroBatch{first + at, least(part, count - at), false} : MicroBatch{0, 1, true});
  return all;
}

/// Calls backward(loss, is_last) for each pass.
template <class D, class Backward>
void each_micro_batch(const Context<D>& context, Scaler& scaler, const RowsLoss<D>& loss, std::span<const Index> rows,
                      const std::vector<MicroBatch>& passes, const Backward& backward) {
  struct Restore {
    Runtime& runtime;
    ~Restore() { runtime.gradient_purpose = Purpose::gradients, runtime.stand_in = false; }
  } const restore{runtime_of(context)};
  // Under accumulation, gradients and activations are held together anyway.
  if (is_gpu<D> && passes.size() == 1) restore.runtime.gradient_purpose = Purpose::step_gradients;
  try {
    for (const MicroBatch& pass : passes) {
      if (&pass != passes.data()) restore.runtime.next_graph();  // Their combinations would be too many to keep.
      context.begin_micro_batch(pass.first);
      restore.runtime.stand_in = pass.stand_in;
      backward(loss(rows.subspan(pass.first, pass.count)), &pass == &passes.back());
    }
  } catch (...) {
    scaler.discard();
    throw;
  }
}

template <class D>
void backward_in_parts(const Context<D>& context, Scaler& scaler, const RowsLoss<D>& loss, std::span<const Index> rows,
                       const std::vector<MicroBatch>& passes) {
  each_micro_batch(context, scaler, loss, rows, passes,
                   [&](const Loss<D>& part, bool /*last*/) { scaler.backward(part); });
}

/// One update. The Trainer runs it, and its planner traces it.
template <class D>
StepResult train_step(const Context<D>& context, Optimizer& optimizer, Scaler& scaler, const RowsLoss<D>& loss,
                      std::span<const Index> rows, const std::vector<MicroBatch>& passes) {
  std::optional<StepResult> result;
  each_micro_batch(context, scaler, loss, rows, passes, [&](const Loss<D>& part, bool last) {
    last ? static_cast<void>(result = scaler.step(part, optimizer)) : scaler.backward(part);
  });
  return *result;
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
