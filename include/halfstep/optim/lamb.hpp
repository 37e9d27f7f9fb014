#pragma once

#include <halfstep/optim/optimizer.hpp>

namespace halfstep {

/// For `Lamb`.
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

/// For large batches: AdamW whose step moves each matrix by `lr` times its own norm (You and others, 2020).
class Lamb : public Optimizer {
 public:
  template <detail::NotAnOptimizer Model>
  explicit Lamb(Model& model, const LambOptions& options = {})
      : Lamb(detail::parameters_of<detail::Use::lamb>(model), options) {}
  explicit Lamb(const detail::ParameterList& parameters, const LambOptions& options = {})
      : Optimizer("Lamb", parameters, detail::CommonOptions::of(options),
                  {.kind = detail::kernel::UpdateRule::Kind::adam,
                   .betas = {options.beta1, options.beta2},
                   .epsilon = options.epsilon,
                   .nesterov = false,
                   .adapts_vectors = options.adapt_vectors}) {
    for (const detail::NamedParameter& parameter : parameters) {
      if (parameter.statistic()) continue;
      detail::require(parameter.apply_trust_ratios != nullptr, "Lamb: this list of parameters was not made for it");
      detail::state_of(*this).add_special_update(
          {.policy = parameter.step_kernels, .adapt_rates = parameter.apply_trust_ratios});
    }
  }
};

}  // namespace halfstep
