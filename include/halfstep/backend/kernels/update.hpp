#pragma once

#include <halfstep/backend/kernels/step.hpp>

namespace halfstep::detail::kernel {

/// Cuts all of an optimizer's tensors of one policy into tasks, so that one launch serves them.
struct SlotRange {
  static constexpr Index chunk = 4096;
  const Slot* slots;
  Index count, first_task, task_count;

  struct Piece {
    const Slot& slot;
    Index first, last;
  };

  Index tasks() const { return task_count; }
  Index task_size() const { return chunk; }

  HALFSTEP_HOST_DEVICE Piece locate(Index task) const {
    task += first_task;
    Index low = 0;
    for (Index high = count; high - low > 1;) {
      const Index middle = (low + high) / 2;
      (slots[middle].first_task <= task ? low : high) = middle;
    }
    const Index first = (task - slots[low].first_task) * chunk;
    return {slots[low], first, least(first + chunk, slots[low].size)};
  }
};

/// Sums the squares of the true gradients for each task, and on request stores the true gradients.
template <class A>
struct GradientSquares : SlotRange {
  using Acc = A;
  double* squares;
  bool unscale;

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void run(Index task) const {
    using V = typename L::V;
    const Piece piece = locate(task);
    A* gradient = static_cast<A*>(piece.slot.gradient);
    const V unit(static_cast<A>(piece.slot.unit()));
    V total(0);
    for (Index i = piece.first; i < piece.last; i += L::width) {
      L::prefetch(gradient, i + ahead);
      const V g = L::load(gradient + i, piece.last - i) * unit;
      total = total + g * g;
      if (unscale) L::store(gradient + i, g, piece.last - i);
    }
    const A sum = L::sum(total);
    if (L::leader()) squares[first_task + task] = sum;
  }
};

struct UpdateRule {
  enum class Kind { sgd, adam } kind;
  double betas[2];  ///< For SGD, the first is the momentum.
  double epsilon;
  bool nesterov;
  bool adapts_vectors = false;
};

/// Unscales, clips, updates and narrows in one pass, unless the step is skipped.
template <class P>
struct Update : SlotRange {
  using Acc = typename P::accumulator;
  UpdateRule rule;
  const StepRecord* record;

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void run(Index task) const {
    if (record->skipped) return;
    const Piece piece = locate(task);
    const Slot& slot = piece.slot;
    if (slot.master == nullptr) return;
    if (rule.kind == UpdateRule::Kind::sgd) return loop<L, false>(piece, 0);
    for (Index first = piece.first, last = piece.last; first < piece.last; first = last) {
      Index shift = 0;
      if (slot.rows) {
        const Index place = first / slot.width;
        shift = (slot.rows[place] - place) * slot.width, last = least(piece.last, (place + 1) * slot.width);
      }
      loop<L, true>({slot, first + shift, last + shift}, shift);
    }
  }

  /// An element's gradient lies `shift` places before it.
  HALFSTEP_ANY_LANES
  template <class L, bool Adam>
  HALFSTEP_HOST_DEVICE void loop(const Piece& piece, Index shift) const {
    using V = typename L::V;
    const Slot slot = piece.slot;
    auto* master = static_cast<typename P::master*>(slot.master);
    auto* compute = static_cast<typename P::compute*>(slot.compute);
    auto* first = static_cast<typename P::moment*>(slot.moments[0]);
    auto* second = static_cast<typename P::moment*>(slot.moments[1]);
    const auto* gradient = static_cast<const Acc*>(slot.gradient);
    const double rate = slot.rate * record->rate_factor;
    const V unit(static_cast<Acc>(slot.unit() * record->clip));
    const V step(static_cast<Acc>(Adam ? rate / slot.corrections[0] : rate));
    const V decay(static_cast<Acc>(Adam ? rate * slot.weight_decay : slot.weight_decay));
    const V beta1(static_cast<Acc>(rule.betas[0])), rest1(static_cast<Acc>(1 - rule.betas[0]));
    const V beta2(static_cast<Acc>(rule.betas[1])), rest2(static_cast<Acc>(1 - rule.betas[1]));
    const V unbias(static_cast<Acc>(1 / sqrt(slot.corrections[1]))), epsilon(static_cast<Acc>(rule.epsilon));
    const RandomKey key = slot.rounding.fork(static_cast<std::uint64_t>(*slot.updates));
    const bool nesterov = rule.nesterov;
    for (Index i = piece.first, last = piece.last; i < last; i += L::width) {
      const Index left = last - i;
      L::prefetch(master, i + ahead), L::prefetch(gradient, i - shift + ahead), L::prefetch(compute, i + ahead);
      if constexpr (Adam) L::prefetch(first, i + ahead), L::prefetch(second, i + ahead);
      V w = L::load(master + i, left), g = L::load(gradient + (i - shift), left) * unit;
      if constexpr (Adam) {
        const V m = flush(L::load(first + i, left) * beta1 + g * rest1);
        const V v = L::load(second + i, left) * beta2 + g * g * rest2;
        L::store(first + i, round<L>(m, key, 0, i), left);
        L::store(second + i, round<L>(v, key, 1, i), left);
        w = w - (decay * w + step * m / (sqrt(v) * unbias + epsilon));
      } else {
        g = g + decay * w;
        if (first) {
          const V m = flush(L::load(first + i, left) * beta1 + g);
          L::store(first + i, round<L>(m, key, 0, i), left);
          g = nesterov ? g + beta1 * m : m;
        }
        w = w - step * g;
      }
      w = round<L>(w, key, 2, i);
      L::store(master + i, w, left);
      if constexpr (!std::is_same_v<typename P::master, typename P::compute>) L::store(compute + i, w, left);
    }
  }

  /// The momentum of an unused embedding row would decay into subnormals, which many CPUs handle very slowly.
  HALFSTEP_ANY_LANES
  template <class V>
  HALFSTEP_HOST_DEVICE HALFSTEP_INLINE static V flush(V m) {
    return choose(abs(m) < V(Acc(1e-30)), V(0), m);
  }

  /// Stochastic rounding keeps small updates on average, where rounding to nearest would drop them all.
  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE HALFSTEP_INLINE static typename L::V round(typename L::V x, RandomKey key, std::uint64_t stream,
                                                                  Index i) {
    if constexpr (P::rounding == Rounding::stochastic) {
      constexpr std::uint32_t dropped = (1U << (24 - NumberTraits<typename P::master>::digits)) - 1;
      const auto noise = key.fork(stream).bits(L::positions(static_cast<std::uint32_t>(i))) & dropped;
      return bit_cast<typename L::V>((bit_cast<std::remove_const_t<decltype(noise)>>(x) + noise) & ~dropped);
    } else {
      return x;
    }
  }
};

}  // namespace halfstep::detail::kernel
