#pragma once

#include <halfstep/nn/linear.hpp>
#include <halfstep/ops/arithmetic.hpp>

// A model whose norms come before its branches never normalises the sum of them, and a few features of that residual
// stream grow huge: to 37,000 in ModernBERT-base, where fp16 ends at 65,504. But only norms read the stream, and they
// undo any factor. So it is kept multiplied by a power of two, which changes no digit.
namespace halfstep::detail {

/// The config, with the factor that suits P unless it has one.
template <class P, class Config>
Config with_residual_scale(Config config) {
  constexpr bool narrow_range = NumberTraits<typename P::compute>::max_exponent <= 16;
  if (config.residual_scale == 0) config.residual_scale = narrow_range ? 0.125 : 1;
  require(config.residual_scale > 0, "the residual_scale must be positive, but is ", config.residual_scale);
  return config;
}

/// For a norm that reads the stream.
inline double scaled_epsilon(double epsilon, double scale) { return epsilon * scale * scale; }

template <class P, class D>
Activation<P, D> scaled(const Activation<P, D>& x, double scale) {
  return scale == 1 ? x : x * scale;
}

/// layer(x) * scale. Without a bias the factor goes first, so that the product cannot overflow either.
template <class P, class D>
Activation<P, D> scaled_projection(const Linear<P, D>& layer, const Activation<P, D>& x, double scale) {
  return layer.bias ? scaled(layer(x), scale) : layer(scaled(x, scale));
}

}  // namespace halfstep::detail
