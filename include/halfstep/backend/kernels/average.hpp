#pragma once

#include <halfstep/backend/kernels/update.hpp>

namespace halfstep::detail::kernel {

struct AverageRule {
  double decay;
  bool warmup;
  const StepRecord* record;  ///< If null, the averages begin as their weights.
};

/// Moves each slot's average, which it has in place of a first moment, towards its master weights of type M.
template <class M>
struct Average : SlotRange {
  using Acc = Wide<M>;
  AverageRule rule;

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void run(Index task) const {
    using V = typename L::V;
    if (rule.record && rule.record->skipped) return;
    const Piece piece = locate(task);
    const auto* weights = static_cast<const M*>(piece.slot.master);
    auto* average = static_cast<Acc*>(piece.slot.moments[0]);
    const auto updates = static_cast<double>(rule.record ? rule.record->updates : 0);
    const V share(static_cast<Acc>(larger(1 - rule.decay, rule.warmup ? 9 / (10 + updates) : 0.0)));
    for (Index i = piece.first; i < piece.last; i += L::width) {
      L::prefetch(weights, i + ahead);
      L::prefetch(average, i + ahead);
      V next = L::load(weights + i, piece.last - i);
      if (rule.record) {
        const V before = L::load(average + i, piece.last - i);
        next = before + share * (next - before);
      }
      L::store(average + i, next, piece.last - i);
    }
  }
};

}  // namespace halfstep::detail::kernel
