#pragma once

#include <halfstep/autograd/parameter_view.hpp>
#include <halfstep/optim/optimizer.hpp>
#include <halfstep/optim/scaler_state.hpp>

#include <algorithm>
#include <concepts>
#include <memory>
#include <vector>

namespace halfstep {
namespace detail {

template <class Options>
double first_scale(const Options& options) {
  return options.scale.value_or(std::max(options.min_scale, std::min(65536.0, options.max_scale)));
}

template <class T>
concept NoLoss = !std::is_convertible_v<const T&, const AnyLoss&>;

}  // namespace detail

/// What the scalers share: the backward pass and the step. Each skips a step whose gradients are not finite.
class Scaler {
 public:
  Scaler(Scaler&&) = default;
  Scaler& operator=(Scaler&&) = default;

  /// Adds the loss's gradients to those since the last step. That step then acts as if all had been one batch.
  ///
  /// It frees what the forward pass saved, so to use a value in two losses, add them first. To get the one batch's
  /// dropout masks too, call `context.begin_micro_batch` before each forward pass.
  void backward(const detail::AnyLoss& loss) { state_->backward(loss); }

  /// A backward pass of your own: `pass(const double* scale)`, or on a GPU `pass(scale, cudaStream_t)`, leaves the
  /// gradients of these ParameterViews, times the scale. That lies on the device, at an address that never changes.
  template <class D, class Views, class Pass>
  void backward(const Context<D>& context, Views& views, Pass&& pass) {
    detail::Runtime& runtime = detail::runtime_of(context);
    const double* scale = state_->begin_own_pass(runtime, &detail::launch<D, detail::kernel::AddLoss>,
                                                 detail::parameters_of<detail::Use::values>(views));
    detail::call_user<D>(runtime, "backward", pass, scale);
    for_each_parameter(
        views, [&](const std::string& /*path*/, auto& view) { detail::adopt_gradient(view, state_->accumulation()); });
  }

  /// Turns an optimizer's gradients into true ones now. It is optional, and doing it twice changes nothing.
  void unscale(Optimizer& optimizer) { state_->unscale(detail::state_of(optimizer)); }

  /// Unscales, checks, clips, then updates or skips, and consumes the gradients. It is an error if a parameter with a
  /// gradient is in no optimizer at all. Those of an optimizer that has not stepped by the next backward pass are
  /// dropped.
  StepResult step(Optimizer& optimizer);

  /// backward(last), then step(optimizer). With replicas, the gradients then travel while that pass still runs.
  StepResult step(const detail::AnyLoss& last, Optimizer& optimizer);

  /// The optimizers all update or all skip, and the scale moves once. Each clips by its own norm. Stepping one after
  /// the other works too, but the first cannot know of an overflow in the second.
  template <std::derived_from<Optimizer>... More>
  std::vector<StepResult> step(Optimizer& first, Optimizer& second, More&... more) {
    detail::OptimizerState* const all[] = {&detail::state_of(first), &detail::state_of(second),
                                           &detail::state_of(more)...};
    for (detail::OptimizerState* optimizer : all) state_->reduce(*optimizer);
    return state_->update(all);
  }

  /// These two exist to turn a wrong argument into one readable sentence.
  template <detail::NoLoss T>
  void backward(const T& /*loss*/) {
    static_assert(!detail::NoLoss<T>,
                  "halfstep: backward and step take a Loss; make one of an activation with hs::mean_loss(x).");
  }
  template <class P, class D>
  StepResult step(const Activation<P, D>& last, Optimizer& optimizer) {
    backward(last);
    return step(optimizer);
  }

  /// The scale of the next backward pass. Waits for the device.
  double scale() const { return state_->scale(); }

  /// Forgets the losses since the last step, and with them their gradients; for going on after an exception.
  void discard() { state_->discard(); }

  /// Finds the scale to start from, so that no batch is skipped for it, by a few calls of `backward_passes()`, which
  /// runs the first batch through `backward`. Only a DynamicScaler or CustomScaler with no `scale` given does so, and
  /// only before its first step. The Trainer calls this.
  ///
  /// About five calls give the largest power of two that does not overflow, and an eighth of that is used.
  void find_scale(Optimizer& optimizer, const std::function<void()>& backward_passes);

  /// For Checkpoints. A scale that is fixed, here or there, is not taken over.
  void visit_state(const State& state) { state_->visit_state(state); }

 protected:
  Scaler(double initial, const detail::kernel::ScaleRule& rule, bool searches = false);

  void use_rule(detail::Runtime& runtime, std::unique_ptr<detail::UserScaleRule> rule);

 private:
  friend detail::Access;
  detail::Owned<detail::ScalerState> state_;
};

}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/optim/scaler.ipp>
#endif
