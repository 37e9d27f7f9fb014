#pragma once

#include <halfstep/autograd/parameter_view.hpp>
#include <halfstep/optim/optimizer.hpp>
#include <halfstep/optim/scale_search.hpp>

#include <array>
#include <concepts>
#include <memory>
#include <vector>

namespace halfstep {
namespace detail {

/// A CustomScaler's rule, without its types.
struct UserScaleRule {
  virtual ~UserScaleRule() = default;
  virtual void move_scale(const Window& window, kernel::ScalerState* scaler, const kernel::ScaleRule& limits) = 0;
  virtual void visit_state(const State& state) = 0;
};

template <class Options>
double first_scale(const Options& options) {
  return options.scale.value_or(std::max(options.min_scale, std::min(65536.0, options.max_scale)));
}

}  // namespace detail

/// What the scalers share: the backward pass and the step. Each skips a step whose gradients are not finite.
class Scaler {
 public:
  Scaler(Scaler&&) = default;
  Scaler& operator=(Scaler&&) = default;

  /// Adds the loss's gradients to those since the last step. That step then acts as if all had been one batch.
  template <class D>
  void backward(const Loss<D>& loss) {
    backward_before(loss, nullptr);
  }

  /// A backward pass of your own: `pass(const double* scale)`, or on a GPU `pass(scale, cudaStream_t)`, leaves the
  /// gradients of these ParameterViews, times the scale. That lies on the device, at an address that never changes.
  template <class D, class Views, class Pass>
  void backward(const Context<D>& context, Views& views, Pass&& pass) {
    detail::Runtime& runtime = detail::runtime_of(context);
    runtime.refuse_while_planning("run a backward pass of your own");
    begin_pass(runtime, &detail::launch<D, detail::kernel::AddLoss>);
    for_each_parameter(views, [&](const std::string& path, auto& view) {
      detail::check_view(runtime, path, *detail::Access::state(view), *window_);
    });
    detail::call_user<D>(runtime, "backward", pass, static_cast<const double*>(&state_.data()->scale));
    for_each_parameter(views, [&](const std::string& /*path*/, auto& view) { detail::adopt_gradient(view, window_); });
  }

  /// Turns an optimizer's gradients into true ones now. It is optional, and doing it twice changes nothing.
  void unscale(Optimizer& optimizer) {
    detail::OptimizerState* state = &detail::Access::state(optimizer);
    join({state});
    state->measure(*window_, true);
  }

  /// Unscales, checks, clips, then updates or skips, and consumes the gradients. Gradients that no optimizer has
  /// consumed by the next backward pass are dropped.
  StepResult step(Optimizer& optimizer) { return step_all({&detail::Access::state(optimizer)}).front(); }

  /// backward(last), then step(optimizer). With replicas, the gradients then travel while that pass still runs.
  template <class D>
  StepResult step(const Loss<D>& last, Optimizer& optimizer) {
    backward_before(last, &detail::Access::state(optimizer));
    return step(optimizer);
  }

  /// The optimizers all update or all skip, and the scale moves once. Each clips by its own norm.
  template <std::derived_from<Optimizer>... More>
  std::vector<StepResult> step(Optimizer& first, Optimizer& second, More&... more) {
    using detail::Access;
    return step_all({&Access::state(first), &Access::state(second), &Access::state(static_cast<Optimizer&>(more))...});
  }

  /// The scale of the next backward pass. Waits for the device.
  double scale() const { return state_ ? state_.read()[0].scale : initial_.scale; }

  /// Forgets the losses since the last step, and with them their gradients; for going on after an exception.
  void discard() {
    if (window_) std::exchange(window_, nullptr)->open = false;
    if (recorded_) detail::drop_gradients(*recorded_);
    abandon_ranks();
  }

  /// Finds the scale to start from, so that no batch is skipped for it, by a few calls of `backward_passes()`, which
  /// runs the first batch through `backward`. Only a DynamicScaler or CustomScaler with no `scale` given does so, and
  /// only before its first step. The Trainer calls this.
  [[gnu::cold]] void find_scale(Optimizer& optimizer, const std::function<void()>& backward_passes) {
    if (!searches_) return;
    detail::OptimizerState* state = &detail::Access::state(optimizer);
    detail::Runtime& runtime = state->runtime();
    const auto attempt = [&, random = runtime.random, labels = runtime.labels](double scale) {
      set({scale, 0, 0});
      backward_passes();
      join({state});
      state->measure(*window_, false);
      const detail::kernel::WindowState seen = window_->state.read()[0];
      discard();
      runtime.random = random, runtime.labels = labels;
      using enum detail::Trial;
      return !detail::math::is_finite(seen.loss_sum) ? loss_not_finite : seen.overflow ? gradients_overflow : finite;
    };
    const double usual = initial_.scale;
    set({detail::search_scale(rule_, attempt).value_or(usual), 0, 0});
    searches_ = false;
  }

  /// For Checkpoints. A scale that is fixed, here or there, is not taken over.
  [[gnu::cold]] void visit_state(const State& state) {
    detail::kernel::ScalerState now = state_ ? state_.read()[0] : initial_;
    bool moves = rule_.lowest < rule_.highest, searches = searches_;
    const bool moves_here = moves;
    state("dynamic", moves), state("searches", searches);
    state("scale", now.scale), state("good_steps", now.good_steps), state("hopeless_skips", now.hopeless_skips);
    if (user_rule_) user_rule_->visit_state(state.part("rule"));
    if (!state.restoring() || moves != moves_here) return;
    set({std::clamp(now.scale, rule_.lowest, rule_.highest), now.good_steps, now.hopeless_skips});
    searches_ = searches;
  }

 protected:
  Scaler(double initial, const detail::kernel::ScaleRule& rule, bool searches = false)
      : initial_{initial, 0, 0}, rule_(rule), searches_(searches) {
    // The limits keep the scale and its inverse normal floats.
    detail::require(
        0x1p-100 <= rule.lowest && rule.lowest <= initial && initial <= rule.highest && rule.highest <= 0x1p100,
        "loss scaler: needs 2^-100 <= min_scale <= scale <= max_scale <= 2^100, but got ", rule.lowest, ", ", initial,
        " and ", rule.highest);
  }

  void use_rule(detail::Runtime& runtime, std::unique_ptr<detail::UserScaleRule> rule) {
    make_state(runtime);
    user_rule_ = std::move(rule);
  }

 private:
  using Optimizers = std::vector<detail::OptimizerState*>;

  template <class D>
  void backward_before(const Loss<D>& loss, detail::OptimizerState* stepping) try {
    detail::Runtime& runtime = detail::Access::state(loss).runtime();
    begin_pass(runtime, &detail::launch<D, detail::kernel::AddLoss>);
    detail::backward(loss, window_, stepping);
    warn_of_terms(runtime);
  } catch (...) {
    abandon_ranks();
    throw;
  }

  void begin_pass(detail::Runtime& runtime, detail::AddLossKernel add_loss) {
    runtime.raise_fault();
    if (!window_ || !window_->open) open(runtime, add_loss);
    require_same(runtime);
    const std::string stuck = recorded_ && recorded_ != window_ ? detail::drop_gradients(*recorded_) : "";
    if (!stuck.empty() && !std::exchange(warned_of_statistics_, true)) {
      runtime.log("No optimizer of the last step holds '" + stuck +
                  "', so it did not move, and evaluation will use it as it is. Give its layer to one, or freeze it.");
    }
    recorded_ = window_;
  }

  void warn_of_terms(const detail::Runtime& runtime) {
    if (!window_->approximate || std::exchange(warned_of_terms_, true)) return;
    runtime.log(
        "The terms of a summed loss count their items in other proportions in each micro-batch, so accumulating them "
        "only approximates the whole batch's update.");
  }

  void abandon_ranks() const {
    if (state_ && detail::runtime_of(state_).team) detail::runtime_of(state_).team->abandon();
  }

  void require_same(const detail::Runtime& runtime) const {
    detail::require(&detail::runtime_of(state_) == &runtime, "a loss scaler serves one context only");
  }

  void set(const detail::kernel::ScalerState& state) {
    initial_ = state;
    if (state_) state_.write(0, {&initial_, 1});
  }

  void make_state(detail::Runtime& runtime) {
    state_ = {runtime, 1, detail::Purpose::optimizer_state};
    set(initial_);
  }

  void open(detail::Runtime& runtime, detail::AddLossKernel add_loss) {
    if (!state_) make_state(runtime);
    require_same(runtime);
    window_ = detail::open_window(state_, unused_place(runtime), add_loss);
  }

  /// A window lasts into the next step, so two places take turns, unless something holds on to one.
  detail::Buffer<detail::kernel::WindowState> unused_place(detail::Runtime& runtime) {
    for (const auto& place : places_) {
      if (place.allocation().use_count() == 1) return place;
    }
    for (int i = 0; i < 2; ++i) places_.emplace_back(runtime, 1, detail::Purpose::optimizer_state);
    return places_.back();
  }

  /// Optimizers that step one after another share a window. One that comes back, with assigned gradients, starts anew.
  void join(const Optimizers& optimizers) try {
    for (detail::OptimizerState* optimizer : optimizers) {
      detail::Runtime& runtime = optimizer->runtime();
      if (!runtime.team) optimizer->prepare_gradients();
      runtime.raise_fault();
      if (!window_ || optimizer->last_window == window_) open(runtime, optimizer->kernels().add_loss);
      require_same(runtime);
      if (runtime.team) runtime.team->sum_gradients(*optimizer, window_), optimizer->prepare_gradients();
      warn_of_terms(runtime);
    }
  } catch (...) {
    abandon_ranks();
    throw;
  }

  std::vector<StepResult> step_all(const Optimizers& optimizers) {
    join(optimizers);
    searches_ = false;
    detail::Runtime& runtime = detail::runtime_of(state_);
    std::vector<detail::GradientTable> tables;
    detail::Diagnosis diagnosis;
    for (detail::OptimizerState* optimizer : optimizers) {
      tables.push_back(optimizer->measure(*window_, false));
      optimizer->add_suspects(diagnosis);
      if (rule_.highest == 1 && optimizer->needs_scaling() && !std::exchange(warned_of_range_, true)) {
        runtime.log("Training in " + optimizer->precision() +
                    " without a loss scale rounds small gradients to zero; use LossScaler<P>.");
      }
    }
    runtime.explain_fault = std::move(diagnosis);
    std::vector<StepResult> results;
    for (detail::OptimizerState* optimizer : optimizers) {
      results.push_back(optimizer->update(tables[results.size()], *window_, state_.data(), rule_));
      optimizer->last_window = window_;
    }
    if (user_rule_) user_rule_->move_scale(*window_, state_.data(), rule_);
    if (std::exchange(window_->open, false)) runtime.random = {runtime.random.step + 1};
    return results;
  }

  detail::kernel::ScalerState initial_;
  detail::kernel::ScaleRule rule_;
  bool searches_;
  std::unique_ptr<detail::UserScaleRule> user_rule_;
  detail::Buffer<detail::kernel::ScalerState> state_;
  std::vector<detail::Buffer<detail::kernel::WindowState>> places_;
  std::shared_ptr<detail::Window> window_;
  std::shared_ptr<detail::Window> recorded_;  // That of the latest backward pass.
  bool warned_of_terms_ = false, warned_of_range_ = false, warned_of_statistics_ = false;
};

}  // namespace halfstep
