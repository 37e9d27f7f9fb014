#pragma once

#include <halfstep/autograd/team.hpp>
#include <halfstep/tensor/tensor.hpp>

#include <cmath>
#include <memory>
#include <utility>
#include <vector>

namespace halfstep {
namespace detail {

struct LossTerm {
  Buffer<double> sum;
  std::shared_ptr<Node> node;
  double weight;
  double factor = 1;
};

struct LossState {
  std::vector<LossTerm> terms;
  double weight = 0;

  Runtime& runtime() const { return runtime_of(terms.front().sum); }
};

}  // namespace detail

/// A sum of losses, and the weight that makes it a mean. The step divides, once, by the weight of all micro-batches.
template <class D = Cpu>
class Loss {
 public:
  /// The mean; 0 if every label was ignored. Waits for the device.
  double value() const {
    double sum = 0;
    for (const auto& term : state_.terms) sum += term.factor * term.sum.read()[0];
    return state_.weight > 0 ? sum / state_.weight : 0;
  }

  /// The number of items, or the sum of their class weights.
  double weight() const { return state_.weight; }

  friend Loss operator*(double factor, Loss loss) {
    for (auto& term : loss.state_.terms) term.factor *= factor;
    return loss;
  }
  friend Loss operator*(Loss loss, double factor) { return factor * std::move(loss); }

  /// The sum of the two means. Among micro-batches it has the weight of `a`, or of `b` if `a` has none.
  friend Loss operator+(Loss a, const Loss& b) {
    detail::require(&a.state_.runtime() == &b.state_.runtime(), "losses of different contexts cannot be added");
    if (a.weight() == 0) a.state_.weight = b.weight();
    for (auto term : b.state_.terms) {
      term.factor *= b.weight() > 0 ? a.weight() / b.weight() : 0;
      a.state_.terms.push_back(std::move(term));
    }
    return a;
  }

 private:
  friend detail::Access;
  explicit Loss(detail::LossState state) : state_(std::move(state)) {}

  detail::LossState state_;
};

namespace detail {

using AddLossKernel = void (*)(Runtime&, const kernel::AddLoss&);

inline std::shared_ptr<Window> open_window(const Buffer<kernel::ScalerState>& scaler,
                                           const Buffer<kernel::WindowState>& place, AddLossKernel add_loss) {
  auto window = std::make_shared<Window>(Window{place});
  add_loss(runtime_of(scaler), {{}, scaler.data(), window->state.data(), nullptr, 0});
  return window;
}

/// A step divides by one total, which is right for every term only if their weights keep their proportions.
inline void compare_terms(const LossState& loss, Window& window) {
  if (loss.weight == 0) return;
  std::vector<double> shares;
  shares.reserve(loss.terms.size());
  for (const LossTerm& term : loss.terms) shares.push_back(term.weight / loss.weight);
  if (shares.size() == window.term_shares.size() && shares != window.term_shares) window.approximate = true;
  window.term_shares = std::move(shares);
}

/// `stepping` is the optimizer whose step follows at once, if that is known.
template <class D>
void backward(const Loss<D>& loss, const std::shared_ptr<Window>& window, OptimizerState* stepping) {
  const LossState& state = Access::state(loss);
  Runtime& runtime = state.runtime();
  std::vector<std::shared_ptr<Node>> roots;
  for (const auto& term : state.terms) roots.push_back(term.node);
  auto tape = collect_tape(std::move(roots));
  require(!tape.empty(),
          "backward: the loss depends on no trainable parameter; it may come from evaluation(), "
          "no_grad(), an inference context or a frozen model");
  require(window->summed_for.empty(), "backward: the ranks have summed their gradients; step before the next pass");
  const double counts = runtime.stand_in ? 0 : 1, weight = counts * state.weight;
  if (window->reference == 0) window->start_from(runtime.team ? runtime.team->total(weight) : weight);
  window->weight += weight;
  if (!runtime.stand_in) compare_terms(state, *window);
  for (const auto& term : state.terms) {
    launch<D>(runtime, kernel::AddLoss{{}, nullptr, window->state.data(), term.sum.data(), counts * term.factor});
    if (term.node) term.node->loss_factor += counts * term.factor / window->reference;
  }
  Pass pass{runtime, window};
  if (runtime.team && stepping != nullptr) runtime.team->overlap(*stepping, tape, pass);
  run_tape(std::move(tape), pass);
}

}  // namespace detail
}  // namespace halfstep
