#pragma once

#include <halfstep/ops/batch_norm.hpp>

namespace halfstep {

struct BatchNormOptions {
  double epsilon = 1e-5;
  /// The weight of each new batch in the running statistics, as in PyTorch. TensorFlow's 0.99 is 0.01 here.
  double momentum = 0.1;
};

/// Normalises each channel of the last axis over all other axes. Training uses the batch's statistics, and a step that
/// is not skipped moves the running ones, which evaluation uses.
template <class P, class D = Cpu>
class BatchNorm {
 public:
  explicit BatchNorm(Index channels, const BatchNormOptions& options = {})
      : weight({channels}, init::constant(1)),
        bias({channels}),
        running_mean({channels}),
        running_variance({channels}, init::constant(1)),
        options_(options) {
    detail::require(options.epsilon >= 0 && options.momentum >= 0 && options.momentum <= 1,
                    "BatchNorm: needs an epsilon of 0 or more and a momentum in [0, 1], but got ", options.epsilon,
                    " and ", options.momentum);
  }

  Activation<P, D> operator()(const Activation<P, D>& x) const {
    const bool frozen = (weight.frozen() && bias.frozen()) || running_mean.frozen() || running_variance.frozen();
    return detail::batch_norm(x, *this, x.context().training() && !frozen, options_.momentum, options_.epsilon);
  }

  void visit(auto&& f) {
    f("weight", weight), f("bias", bias), f("running_mean", running_mean), f("running_var", running_variance);
  }

  Parameter<P, D> weight, bias;
  Statistic<P, D> running_mean, running_variance;

 private:
  BatchNormOptions options_;
};

}  // namespace halfstep
