#pragma once

#include <halfstep/ops/arithmetic.hpp>
#include <halfstep/ops/batch_norm.hpp>
#include <halfstep/ops/dropout.hpp>
#include <halfstep/ops/unary.hpp>

namespace halfstep {

/// For `BatchNorm`.
struct BatchNormOptions {
  double epsilon = 1e-5;
  /// The weight of each new batch in the running statistics, as in PyTorch. TensorFlow's 0.99 is 0.01 here.
  double momentum = 0.1;
  /// Applied last. relu and silu take no pass of their own, and no memory.
  Nonlinearity activation = Nonlinearity::none;
};

/// Normalises each channel of the last axis over all other axes. Training uses the batch's statistics, and a step that
/// is not skipped moves the running ones, which evaluation uses.
///
/// Each forward pass has its own statistics, so micro-batches change the result. A step moves the running ones once for
/// each backward pass since the last step, and an optimizer must hold the layer. A forward pass by itself leaves them
/// alone.
///
/// Training uses and keeps the running statistics if both `weight` and `bias` are frozen, or if the statistics are, as
/// by `freeze(model, {"*.running_*"})`. Training on one value for each channel is an error; see
/// `TrainerOptions::drop_last`.
template <class P, class D = Cpu>
class BatchNorm {
 public:
  explicit BatchNorm(Index channels, const BatchNormOptions& options = {})
      : weight({channels}, init::constant(1)),
        bias({channels}),
        running_mean({channels}),
        running_variance({channels}, init::constant(1)),
        state_{options} {
    detail::require(options.epsilon >= 0 && options.momentum >= 0 && options.momentum <= 1,
                    "BatchNorm: needs an epsilon of 0 or more and a momentum in [0, 1], but got ", options.epsilon,
                    " and ", options.momentum);
  }

  Activation<P, D> operator()(const Activation<P, D>& x) const { return apply(x, nullptr, 0); }
  /// Adds the shortcut ahead of the activation, as a residual block does, after a drop_connect at this rate.
  Activation<P, D> operator()(const Activation<P, D>& x, const Activation<P, D>& shortcut, double drop_rate = 0) const {
    return apply(x, &shortcut, drop_rate);
  }

  void visit(auto&& f) {
    f("weight", weight), f("bias", bias), f("running_mean", running_mean), f("running_var", running_variance);
  }

  Parameter<P, D> weight, bias;
  Statistic<P, D> running_mean, running_variance;

 private:
  Activation<P, D> apply(const Activation<P, D>& x, const Activation<P, D>* shortcut, double drop_rate) const {
    using detail::kernel::Function;
    detail::NormSettings settings = state_.settings(*this, x);
    const bool drops = drop_rate != 0 && x.context().training();
    const Function function = settings.function;
    // With a shortcut, the backward pass takes the slope from the output, which only relu allows.
    const bool fused = !drops && (function == Function::relu || (function == Function::silu && !shortcut));
    if (!fused) settings.function = Function::identity;
    auto y = detail::batch_norm(x, drops ? nullptr : shortcut, *this, settings);
    if (drops) y = drop_connect(y, drop_rate) + *shortcut;
    return fused || function == Function::identity ? y : detail::unary("batch_norm", function, y);
  }

  friend detail::Access;
  struct Options : BatchNormOptions {
    detail::NormSettings settings(const BatchNorm& layer, const Activation<P, D>& x) const {
      const bool frozen = (layer.weight.frozen() && layer.bias.frozen()) || layer.running_mean.frozen() ||
                          layer.running_variance.frozen();
      return {x.context().training() && !frozen, momentum, epsilon, static_cast<detail::kernel::Function>(activation)};
    }
  } state_;
};

}  // namespace halfstep
