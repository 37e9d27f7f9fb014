#pragma once

#include <halfstep/autograd/loss.hpp>

namespace halfstep::detail {

HALFSTEP_CORE_INLINE double AnyLoss::value() const {
  double sum = 0;
  for (const LossTerm& term : state_.terms) sum += term.factor * term.sum.read()[0];
  return state_.weight > 0 ? sum / state_.weight : 0;
}

[[gnu::noinline]] HALFSTEP_CORE_INLINE AnyLoss::AnyLoss(LossTerm term, AddLossKernel add_loss)
    : state_{.terms = {}, .weight = term.weight, .add_loss = add_loss} {
  state_.terms.push_back(std::move(term));
}

HALFSTEP_CORE_INLINE void AnyLoss::multiply(double factor) {
  for (LossTerm& term : state_.terms) term.factor *= factor;
}

HALFSTEP_CORE_INLINE void AnyLoss::add(const AnyLoss& other) {
  require(&state_.runtime() == &other.state_.runtime(), "losses of different contexts cannot be added");
  if (weight() == 0) state_.weight = other.weight();
  for (LossTerm term : other.state_.terms) {
    term.factor *= other.weight() > 0 ? weight() / other.weight() : 0;
    state_.terms.push_back(std::move(term));
  }
}

HALFSTEP_CORE_INLINE std::shared_ptr<Accumulation> open_accumulation(const Buffer<kernel::ScalerState>& scaler,
                                                                     const Buffer<kernel::AccumulationState>& place,
                                                                     AddLossKernel add_loss) {
  auto accumulation = std::make_shared<Accumulation>(Accumulation{.state = place});
  add_loss(runtime_of(scaler), {{}, scaler.data(), place.data(), nullptr, 0});
  return accumulation;
}

/// A step divides by one total, which is right for every term only if their weights keep their proportions.
HALFSTEP_CORE_INLINE void compare_terms(const LossState& loss, Accumulation& accumulation) {
  if (loss.weight == 0) return;
  std::vector<double> shares;
  shares.reserve(loss.terms.size());
  for (const LossTerm& term : loss.terms) shares.push_back(term.weight / loss.weight);
  if (shares.size() == accumulation.term_shares.size() && shares != accumulation.term_shares)
    accumulation.approximate = true;
  accumulation.term_shares = std::move(shares);
}

HALFSTEP_CORE_INLINE Tape tape_of(const AnyLoss& loss) {
  std::vector<std::shared_ptr<Node>> roots;
  for (const LossTerm& term : Access::state(loss).terms) roots.push_back(term.node);
  return collect_tape(std::move(roots));
}

HALFSTEP_CORE_INLINE Tape begin_backward(const AnyLoss& loss, Accumulation& accumulation) {
  const LossState& state = Access::state(loss);
  Runtime& runtime = state.runtime();
  Tape tape = tape_of(loss);
  require(!tape.empty(),
          "backward: the loss depends on no trainable parameter; it may come from evaluation(), "
          "no_grad(), an inference context or a frozen model");
  require(accumulation.summed_for.empty(),
          "backward: the ranks have summed their gradients; step before the next pass");
  const double counts = runtime.is_stand_in() ? 0 : 1, weight = counts * state.weight;
  if (accumulation.reference == 0)
    accumulation.start_from(runtime.all_reduce ? runtime.all_reduce->total(weight) : weight);
  accumulation.weight += weight;
  if (!runtime.is_stand_in()) compare_terms(state, accumulation);
  for (const LossTerm& term : state.terms) {
    state.add_loss(runtime, {{}, nullptr, accumulation.state.data(), term.sum.data(), counts * term.factor});
    if (term.node) term.node->loss_factor += counts * term.factor / accumulation.reference;
  }
  return tape;
}

}  // namespace halfstep::detail
