#pragma once

#include <halfstep/backend/kernels/user_rules.hpp>
#include <halfstep/optim/loss_scaler.hpp>

#include <memory>
#include <optional>
#include <type_traits>

namespace halfstep {

/// `rule(scale, overflow)` gives the scale that follows a step. It lives on the device, where it may change its own
/// members; for CUDA, mark the call HALFSTEP_HOST_DEVICE. Checkpoints keep what its `visit_state` names, if it has one.
template <class Rule>
concept ScalerRule = std::is_trivially_copyable_v<Rule> && std::is_invocable_r_v<double, Rule&, double, bool>;

/// For `CustomScaler`.
struct CustomScalerOptions {
  /// To start from. By default `find_scale` finds it, and without that it is 65536.
  std::optional<double> scale{};
  double min_scale = 1;
  double max_scale = 16777216;
};

namespace detail {

template <class Rule, class D>
class RuleOnDevice final : public UserScaleRule {
 public:
  RuleOnDevice(Runtime& runtime, const Rule& rule) : copies_(runtime, 2, Purpose::optimizer_state), host_(rule) {
    copies_.write(latest_, {&host_, 1});
  }

  void move_scale(const Accumulation& accumulation, kernel::ScalerState* scaler,
                  const kernel::ScaleRule& limits) override {
    if (accumulation.open) latest_ ^= 1;  // An optimizer that steps later starts from the same copy.
    Runtime& runtime = runtime_of(copies_);
    launch_scalar<D>(runtime, kernel::UserScale<Rule>{{},
                                                      accumulation.state.data(),
                                                      copies_.data() + (latest_ ^ 1),
                                                      copies_.data() + latest_,
                                                      scaler,
                                                      limits.lowest,
                                                      limits.highest,
                                                      runtime.fault()});
  }

  void visit_state([[maybe_unused]] const State& state) override {
    constexpr bool has_state = requires { host_.visit_state(state); };
    static_assert(
        has_state || !requires { &Rule::visit_state; },
        "halfstep: a scaler rule's visit_state must take a State, by value or as a const reference.");
    if constexpr (has_state) {
      copies_.memory().read(&host_, copies_.data() + latest_, sizeof(Rule));
      host_.visit_state(state);
      if (state.restoring()) copies_.write(latest_, {&host_, 1});
    }
  }

 private:
  Buffer<Rule> copies_;
  Rule host_;
  int latest_ = 0;
};

}  // namespace detail

/// A loss scaler with your rule, whose results it keeps within the limits.
/// For CUDA, construct it in a file that includes <halfstep/cuda.cuh>.
///
/// The rule sees each step once, however many optimizers there are, and none whose loss is not finite. Eight overflows
/// in a row that do not lower the scale are an error.
class CustomScaler : public Scaler {
 public:
  template <class D, ScalerRule Rule>
  CustomScaler(const Context<D>& context, const Rule& rule, const CustomScalerOptions& options = {})
      : Scaler(detail::first_scale(options), {1, 1, options.min_scale, options.max_scale, 1}, !options.scale) {
    detail::Runtime& runtime = detail::runtime_of(context);
    use_rule(runtime, std::make_unique<detail::RuleOnDevice<Rule, D>>(runtime, rule));
  }
};

}  // namespace halfstep
