#pragma once

#include <halfstep/backend/kernels/user_rules.hpp>
#include <halfstep/optim/optimizer.hpp>

#include <type_traits>

namespace halfstep {
namespace detail {

template <class Rule, class... Arguments>
inline constexpr bool takes = std::is_invocable_v<const Rule&, Arguments...>;

/// How many moments a rule takes after the weight and the gradient; -1 if it cannot update an A. One that also takes a
/// temporary for the weight or a moment works on a copy, and would train nothing.
template <class R, class A>
inline constexpr int moments_taken =
    takes<R, A&, A, A&, A&> ? (takes<R, A, A, A&, A&> || takes<R, A&, A, A, A&> || takes<R, A&, A, A&, A> ? -1 : 2)
    : takes<R, A&, A, A&>   ? (takes<R, A, A, A&> || takes<R, A&, A, A> ? -1 : 1)
    : takes<R, A&, A> && !takes<R, A, A> ? 0
                                         : -1;

/// Asks for no moments, and for dense gradients.
inline constexpr kernel::UpdateRule no_rule{kernel::UpdateRule::Kind::sgd, {0, 0}, 1, false};

}  // namespace detail

/// An optimizer's arithmetic. A copy gets `prepare(step)`, and then `(weight&, gradient, moments&...)` for each of some
/// elements, with up to two moments, which start at 0. For CUDA, mark both HALFSTEP_HOST_DEVICE.
///
/// All arguments have the type `P::accumulator`. Each piece of a tensor gets a fresh copy of the rule, so nothing that
/// it stores lasts, and checkpoints keep only the moments.
template <class Rule>
concept OptimizerRule = std::is_trivially_copyable_v<Rule> &&
                        (detail::moments_taken<Rule, float> >= 0 || detail::moments_taken<Rule, double> >= 0) &&
                        requires(Rule rule, const UpdateStep& step) {
  rule.prepare(step);
};

/// For `CustomOptimizer`.
struct CustomOptimizerOptions {
  double lr = 1e-3;
  double weight_decay = 0;
  /// If false, biases and norms' scales (whatever has fewer than two axes) do not decay.
  bool decay_vectors = true;
  /// The largest global norm of the gradients; 0 does not clip.
  double clip_norm = 0;
  Schedule schedule{};
  std::vector<ParameterGroup> groups{};
};

/// An optimizer with your rule, which gets true, clipped gradients and never a skipped step.
/// For CUDA, construct it in a file that includes <halfstep/cuda.cuh>.
///
/// Embedding tables are updated whole. On the CPU the rule is scalar code, compiled with your file's flags.
class CustomOptimizer : public Optimizer {
 public:
  /// `name` is for messages and checkpoints.
  template <class Model, OptimizerRule Rule>
  CustomOptimizer(const std::string& name, Model& model, const Rule& rule, const CustomOptimizerOptions& options = {})
      : Optimizer(name, detail::parameters_of<detail::Use::updates>(model), detail::CommonOptions::of(options),
                  detail::no_rule) {
    detail::OptimizerState& state = detail::state_of(*this);
    for_each_parameter(model, [&]<class P, class D>(const std::string& /*path*/, Parameter<P, D>& /*parameter*/) {
      if constexpr (!detail::is_running<P>) use<P, D>(state, rule);
    });
  }

 private:
  template <class P, class D, class Rule>
  static void use(detail::OptimizerState& state, const Rule& rule) {
    namespace kernel = detail::kernel;
    constexpr int moments = detail::moments_taken<Rule, typename P::accumulator>;
    static_assert(moments >= 0, "halfstep: this optimizer's rule does not take the model's accumulator type.");
    const auto update = [rule](detail::Runtime& runtime, const kernel::SlotRange& range,
                               const kernel::StepRecord* record) {
      detail::launch_scalar<D>(runtime, kernel::UserUpdate<P, Rule, moments>{range, rule, record});
    };
    state.add_special_update({.policy = &detail::step_kernels<P, D>, .own_rule = update, .own_moments = moments});
  }
};

}  // namespace halfstep
