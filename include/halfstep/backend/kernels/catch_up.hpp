#pragma once

#include <halfstep/backend/kernels/update.hpp>

// AdamW moves a table's row even when its gradient is zero, by momentum and weight decay. These kernels log each update
// in place of making it on such rows, and replay the log when a row is next needed.
namespace halfstep::detail::kernel {

template <class A>
struct LoggedUpdate {
  double kept;  ///< The share of a weight that decay has left, from this update to the latest.
  A step, unbias, decay;
};

/// Finds the values that rows would have if they had been in every update. A task is a part of a row.
template <class P>
struct CatchUp {
  using Acc = typename P::accumulator;
  static constexpr Index span = 128;
  const LoggedUpdate<Acc>* log;
  const std::int32_t* logged;  ///< The log's length.
  const std::int32_t* done;    ///< How much of the log each row's stored values include.
  const typename P::master* weights;
  typename P::moment *first, *second;
  UpdateRule rule;
  Index horizon;  ///< The updates after which momentum no longer shows in Acc.
  RandomKey rounding;
  Index width;

  Index count;
  const std::int32_t* ids;  ///< If null, the rows follow `first_row`.
  Index first_row;
  typename P::compute* narrow;  ///< Either output may be null.
  typename P::master* wide;
  /// The outputs are the table itself, whose moments move too. Otherwise they are [count, width], and nothing changes.
  bool in_place;
  const StepRecord* record;  ///< If given, a skipped step does nothing.

  Index tasks() const { return count * ceil_div(width, span); }
  Index task_size() const { return 8 * least(width, span); }

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void run(Index task) const {
    using V = typename L::V;
    const Index spans = ceil_div(width, span), place = task / spans, row = ids ? ids[place] : first_row + place;
    const Index from = done[row], now = *logged, begin = task % spans * span, end = least(width, begin + span);
    if (in_place && (from == now || (record && record->skipped))) return;
    const auto missed = static_cast<double>(now - from);
    const V lost(static_cast<Acc>(from < now ? 1 - log[from].kept : 0));
    const V fade1(static_cast<Acc>(in_place ? std::pow(rule.betas[0], missed) : 1));
    const V fade2(static_cast<Acc>(in_place ? std::pow(rule.betas[1], missed) : 1));
    const RandomKey key = rounding.fork(static_cast<std::uint64_t>(now));
    for (Index column = begin; column < end; column += L::width) {
      const Index i = row * width + column, left = end - column, out = in_place ? i : place * width + column;
      V w = L::load(weights + i, left);
      if (from < now) {
        const V m = L::load(first + i, left), v = L::load(second + i, left);
        // Summed apart from the weight, which is then rounded once and not at every update.
        V change = lost * w;
        if (L::max(abs(m)) > 0) change = change + m * travel<L>(sqrt(v), from, now);
        w = Update<P>::template round<L>(w - change, key, 2, i);
        if (in_place) {
          L::store(first + i, Update<P>::template round<L>(Update<P>::flush(m * fade1), key, 0, i), left);
          L::store(second + i, Update<P>::template round<L>(v * fade2, key, 1, i), left);
        }
      }
      if (wide) L::store(wide + out, w, left);
      if (narrow) L::store(narrow + out, w, left);
    }
  }

  /// How far a first moment of 1 moves its weight.
  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE HALFSTEP_INLINE typename L::V travel(const typename L::V& root, Index from, Index now) const {
    using V = typename L::V;
    const Index last = least(now, from + horizon);
    const auto beta1 = static_cast<Acc>(rule.betas[0]), root_beta2 = static_cast<Acc>(sqrt(rule.betas[1]));
    const V epsilon(static_cast<Acc>(rule.epsilon));
    V sum(0);
    Acc fade1 = 1, fade2 = 1;
    for (Index t = from; t < last; ++t) {
      fade1 *= beta1, fade2 *= root_beta2;
      sum = sum * V(1 - log[t].decay) + V(log[t].step * fade1) / (root * V(log[t].unbias * fade2) + epsilon);
    }
    return last < now ? sum * V(static_cast<Acc>(log[last].kept)) : sum;
  }
};

/// Logs the update that a slot's rows have just had.
template <class A>
struct LogUpdate : SingleTask {
  const Slot* slot;
  const StepRecord* record;
  LoggedUpdate<A>* log;
  std::int32_t *logged, *done;

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void run(Index /*task*/) const {
    if (record->skipped) return;
    const std::int32_t before = *logged;
    L::barrier();  // Before the leader changes it.
    const double rate = slot->rate * record->rate_factor, decay = rate * slot->weight_decay;
    L::each(before, [&](Index t) { log[t].kept *= 1 - decay; });
    L::each(slot->size / slot->width, [&](Index i) { done[slot->rows[i]] = before + 1; });
    if (!L::leader()) return;
    log[before] = {1 - decay, static_cast<A>(rate / slot->corrections[0]),
                   static_cast<A>(1 / sqrt(slot->corrections[1])), static_cast<A>(decay)};
    *logged = before + 1;
  }
};

}  // namespace halfstep::detail::kernel
