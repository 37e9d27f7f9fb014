#pragma once

#include <halfstep/backend/kernels/trust_ratio.hpp>
#include <halfstep/optim/optimizer.hpp>

namespace halfstep {

struct LambOptions {
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-6;
  double weight_decay = 0.01;
  /// If false, biases and norms' scales (whatever has fewer than two axes) do not decay.
  bool decay_vectors = true;
  /// The largest global norm of the gradients; 0 does not clip.
  double clip_norm = 0;
  Schedule schedule{};
  std::vector<ParameterGroup> groups{};
  /// Whether those too move in proportion to their norm. A bias that starts at 0 then hardly moves at all.
  bool adapt_vectors = false;
};

namespace detail {

template <class P, class D>
void apply_trust_ratios(Runtime& runtime, const kernel::SlotRange& range, kernel::Slot* slots,
                        const kernel::UpdateRule& rule, const kernel::StepRecord* record) {
  const Buffer<double> squares(runtime, 2 * range.task_count);
  launch<D>(runtime, kernel::ChangeSquares<P>{range, rule, record, squares.data()});
  launch<D>(runtime, kernel::ApplyTrust{slots, range.count, range.first_task, record, squares.data()});
}

}  // namespace detail

/// For large batches: AdamW whose step moves each matrix by `lr` times its own norm (You and others, 2020).
class Lamb : public Optimizer {
 public:
  template <detail::NotAnOptimizer Model>
  explicit Lamb(Model& model, const LambOptions& options = {})
      : Optimizer({"Lamb",
                   model,
                   options,
                   {detail::kernel::UpdateRule::Kind::adam,
                    {options.beta1, options.beta2},
                    options.epsilon,
                    false,
                    options.adapt_vectors}}) {
    // Here and not among every optimizer's kernels, so that only programs with LAMB compile it.
    for_each_parameter(model, [&]<class P, class D>(const std::string& /*path*/, Parameter<P, D>& /*parameter*/) {
      if constexpr (!detail::is_running<P>)
        detail::Access::state(static_cast<Optimizer&>(*this)).adapt_rates[&detail::step_kernels<P, D>] =
            &detail::apply_trust_ratios<P, D>;
    });
  }
};

}  // namespace halfstep
