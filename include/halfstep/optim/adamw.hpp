#pragma once

#include <halfstep/optim/optimizer.hpp>

namespace halfstep {

/// For `AdamW`.
struct AdamWOptions {
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0.01;
  /// If false, biases and norms' scales (whatever has fewer than two axes) do not decay.
  bool decay_vectors = true;
  /// The largest global norm of the gradients; 0 does not clip.
  double clip_norm = 0;
  Schedule schedule{};
  std::vector<ParameterGroup> groups{};
};

/// Adam with decoupled weight decay, as in PyTorch.
class AdamW : public Optimizer {
 public:
  template <detail::NotAnOptimizer Model>
  explicit AdamW(Model& model, const AdamWOptions& options = {})
      : AdamW(detail::parameters_of<detail::Use::updates>(model), options) {}
  explicit AdamW(const detail::ParameterList& parameters, const AdamWOptions& options = {})
      : Optimizer("AdamW", parameters, detail::CommonOptions::of(options),
                  {.kind = detail::kernel::UpdateRule::Kind::adam,
                   .betas = {options.beta1, options.beta2},
                   .epsilon = options.epsilon,
                   .nesterov = false}) {}
};

}  // namespace halfstep
