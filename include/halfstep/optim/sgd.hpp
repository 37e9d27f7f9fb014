#pragma once

#include <halfstep/optim/optimizer.hpp>

namespace halfstep {

/// For `Sgd`.
struct SgdOptions {
  double lr = 1e-3;
  double momentum = 0;
  bool nesterov = false;
  /// Added to the gradient, as in PyTorch.
  double weight_decay = 0;
  /// If false, biases and norms' scales (whatever has fewer than two axes) do not decay.
  bool decay_vectors = true;
  /// The largest global norm of the gradients; 0 does not clip.
  double clip_norm = 0;
  Schedule schedule{};
  std::vector<ParameterGroup> groups{};
};

/// Stochastic gradient descent, with optional momentum.
class Sgd : public Optimizer {
 public:
  template <detail::NotAnOptimizer Model>
  explicit Sgd(Model& model, const SgdOptions& options = {})
      : Sgd(detail::parameters_of<detail::Use::updates>(model), options) {}
  explicit Sgd(const detail::ParameterList& parameters, const SgdOptions& options = {})
      : Optimizer("Sgd", parameters, detail::CommonOptions::of(options),
                  {.kind = detail::kernel::UpdateRule::Kind::sgd,
                   .betas = {options.momentum, 0},
                   .epsilon = 1,
                   .nesterov = options.nesterov}) {}
};

}  // namespace halfstep
