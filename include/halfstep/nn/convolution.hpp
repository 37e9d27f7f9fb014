#pragma once

#include <halfstep/ops/arithmetic.hpp>
#include <halfstep/ops/convolution.hpp>

#include <optional>

// Convolutions of [images, height, width, channels] with square windows. Weights have PyTorch's shapes.
namespace halfstep {

/// For `Conv2d` and `DepthwiseConv2d`.
struct ConvOptions {
  Index stride = 1;
  Padding padding{};
  bool bias = true;
  /// For the weight. The bias starts at 0.
  Initializer initializer = init::fan_in_uniform();
};

/// A convolution of [images, height, width, channels] with a square window. The weight has PyTorch's shape. With a size
/// of 1, it is a single matrix product.
template <class P, class D = Cpu>
class Conv2d {
 public:
  Conv2d(Index inputs, Index outputs, Index size, const ConvOptions& options = {})
      : weight({outputs, inputs, size, size}, options.initializer),
        window_(detail::WindowShape{size, options.stride, options.padding}.checked("Conv2d")) {
    if (options.bias) bias.emplace(Shape{outputs});
  }

  Activation<P, D> operator()(const Activation<P, D>& x) const {
    return detail::convolution(x, weight, bias ? &*bias : nullptr, window_);
  }

  void visit(auto&& f) { f("weight", weight), f("bias", bias); }

  Parameter<P, D> weight;
  std::optional<Parameter<P, D>> bias;

 private:
  detail::WindowShape window_;
};

/// A convolution in which each channel has a square window of its own.
template <class P, class D = Cpu>
class DepthwiseConv2d {
 public:
  DepthwiseConv2d(Index channels, Index size, const ConvOptions& options = {})
      : weight({channels, 1, size, size}, options.initializer),
        window_(detail::WindowShape{size, options.stride, options.padding}.checked("DepthwiseConv2d")) {
    if (options.bias) bias.emplace(Shape{channels});
  }

  Activation<P, D> operator()(const Activation<P, D>& x) const {
    const auto y = detail::depthwise_convolution(x, weight, window_);
    return bias ? y + bias->use(x.context()) : y;
  }

  void visit(auto&& f) { f("weight", weight), f("bias", bias); }

  Parameter<P, D> weight;
  std::optional<Parameter<P, D>> bias;

 private:
  detail::WindowShape window_;
};

}  // namespace halfstep
