#pragma once

#include <halfstep/nn/batch_norm.hpp>
#include <halfstep/nn/convolution.hpp>
#include <halfstep/ops/pooling.hpp>

namespace halfstep {

/// For `SqueezeExcite`.
struct SqueezeExciteOptions {
  /// Between the two layers.
  Nonlinearity activation = Nonlinearity::silu;
  Initializer initializer = init::fan_in_uniform();
};

/// Scales each channel of an image by a gate that two small layers compute from the means of all its channels.
template <class P, class D = Cpu>
class SqueezeExcite {
 public:
  SqueezeExcite(Index channels, Index squeezed, const SqueezeExciteOptions& options = {})
      : reduce(channels, squeezed, 1, {.initializer = options.initializer}),
        expand(squeezed, channels, 1, {.initializer = options.initializer}),
        activation_(options.activation) {}

  Activation<P, D> operator()(const Activation<P, D>& x) const {
    return detail::scale_channels(x, gate(global_average_pool(x)));
  }

  /// The same as (*this)(norm(x)), in fewer passes.
  Activation<P, D> operator()(const Activation<P, D>& x, const BatchNorm<P, D>& norm) const {
    using enum detail::kernel::Function;
    const detail::NormSettings settings = detail::Access::state(norm).settings(norm, x);
    if (settings.function != identity && settings.function != relu && settings.function != silu)
      return (*this)(norm(x));
    return detail::batch_norm_and_excite(x, norm, settings,
                                         [this](const Activation<P, D>& means) { return gate(means); });
  }

  void visit(auto&& f) { f("reduce", reduce), f("expand", expand); }

  Conv2d<P, D> reduce, expand;

 private:
  /// From the channels' means.
  Activation<P, D> gate(const Activation<P, D>& means) const {
    const auto hidden = detail::linear(means, reduce.weight, &*reduce.bias, activation_);
    return detail::linear(hidden, expand.weight, &*expand.bias, Nonlinearity::sigmoid);
  }

  Nonlinearity activation_;
};

}  // namespace halfstep
