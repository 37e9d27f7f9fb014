#pragma once

#include <halfstep/backend/kernels/depthwise.hpp>
#include <halfstep/ops/matmul.hpp>
#include <halfstep/ops/sliding.hpp>

#include <numeric>

// Convolutions of NHWC images by weights in PyTorch's order, [outputs, inputs, size, size].
namespace halfstep::detail {

/// Calls f(windows, first input pixel, first output pixel) for a few images at a time, so that their patches stay in
/// the CPU's cache, and are a bounded workspace on a GPU. There, each part starts at 128 pixels, as cuBLASLt's operands
/// must.
template <class D, class F>
void in_parts(const kernel::Sliding& all, const F& f) {
  constexpr bool on_cpu = std::is_same_v<D, Cpu>;
  const Index pixels = all.down.out * all.across.out, elements = Index{1} << (on_cpu ? 20 : 26);
  const Index unit = on_cpu ? 1 : 128 / std::gcd(Index{128}, pixels);
  const Index together = round_up(ceil_div(elements, most(1, pixels * all.area() * all.channels)), unit);
  kernel::Sliding part = all;
  for (Index first = 0; first == 0 || first < all.images; first += together) {
    part.images = least(together, all.images - first);
    f(part, first * all.down.in * all.across.in, first * pixels);
  }
}

template <class P, class D>
kernel::Sliding windows_for(const Op<P, D>& op, const ParameterUse<P>& weight, const Shape& images, Index channels,
                            const WindowShape& window) {
  op.check(images.rank() == 4 && images[3] == channels, "'", weight.state->path, "' needs [images, height, width, ",
           channels, "], but got the shape ", images);
  return window.over(images, op.name());
}

template <class P, class D>
Activation<P, D> convolution(const Activation<P, D>& x, const Parameter<P, D>& filters, const Parameter<P, D>* offsets,
                             const WindowShape& window) {
  using T = typename P::compute;
  using A = typename P::accumulator;
  Op<P, D> op("convolution", x);
  const auto weight = op.use(filters), bias = offsets ? op.use(*offsets) : ParameterUse<P>{};
  const Index outputs = filters.shape()[0], inputs = filters.shape()[1];
  const kernel::Sliding all = windows_for(op, weight, x.shape(), inputs, window);
  const Shape shape = output_shape(all, outputs);
  if (window.size == 1 && window.stride == 1 && shape == x.shape().with(-1, outputs))
    return linear(x, filters, offsets, Nonlinearity::none);

  const Index depth = all.area() * inputs;
  const auto turned = [=](const Launcher<P, D>& on) {
    Buffer<T> matrix(on.runtime, outputs * depth, Purpose::workspace);
    on.launch(kernel::TurnWeights<T, T>{outputs, inputs, all.area(), weight.data(), matrix.data()});
    return matrix;
  };
  const auto out = op.allocate(shape.elements()), matrix = turned(op);
  in_parts<D>(all, [&](const kernel::Sliding& part, Index from, Index to) {
    const Buffer<T> patches(op.runtime, part.outputs() * depth, Purpose::workspace);
    op.launch(kernel::Patches<T>{part, x.tensor().data() + from * inputs, patches.data()});
    op.launch(kernel::Gemm<T, T>{part.outputs(),
                                 outputs,
                                 depth,
                                 {patches.data()},
                                 {matrix.data(), true},
                                 out.data() + to * outputs,
                                 false,
                                 1,
                                 bias.data()});
  });
  const auto input = weight.trained ? Access::buffer(x) : Buffer<T>{};
  return op.result(out, shape, nullptr, [=](auto& back) {
    sum_into_parameter(back, bias, all.outputs(), back.gradient.data());
    const auto dw = weight.trained ? Buffer<A>(back.runtime, outputs * depth, Purpose::workspace) : Buffer<A>{};
    const auto dx = back.wants(0) ? back.allocate(all.inputs() * inputs) : Buffer<T>{},
               w = dx ? turned(back) : Buffer<T>{};
    in_parts<D>(all, [&](const kernel::Sliding& part, Index from, Index to) {
      const Buffer<T> patches(back.runtime, part.outputs() * depth, Purpose::workspace);
      const T* dy = back.gradient.data() + to * outputs;
      if (dw) {
        back.launch(kernel::Patches<T>{part, input.data() + from * inputs, patches.data()});
        back.launch(
            kernel::Gemm<T, A>{outputs, depth, part.outputs(), {dy, true}, {patches.data()}, dw.data(), to > 0});
      }
      if (!dx) return;
      back.launch(kernel::Gemm<T, T>{part.outputs(), depth, outputs, {dy}, {w.data()}, patches.data()});
      back.launch(
          kernel::Unpool<T>{part, kernel::Pooling::patches, patches.data(), nullptr, dx.data() + from * inputs});
    });
    back.give(0, dx);
    if (!dw) return;
    const auto [sum, accumulate] = back.target(weight);
    back.launch(kernel::TurnWeights<A, A>{outputs, all.area(), inputs, dw.data(), sum, accumulate});
  });
}

template <class P, class D>
Activation<P, D> depthwise_convolution(const Activation<P, D>& x, const Parameter<P, D>& filters,
                                       const WindowShape& window) {
  using T = typename P::compute;
  using A = typename P::accumulator;
  Op<P, D> op("depthwise_convolution", x);
  const auto weight = op.use(filters);
  const kernel::DepthwiseTiles tiles{windows_for(op, weight, x.shape(), filters.shape()[0], window)};
  const auto taps = [=](const Launcher<P, D>& on) {
    Buffer<A> turned(on.runtime, tiles.area() * tiles.channels, Purpose::workspace);
    on.launch(kernel::TurnWeights<T, A>{1, tiles.channels, tiles.area(), weight.data(), turned.data()});
    return turned;
  };
  const Shape shape = output_shape(tiles, tiles.channels);
  const auto out = op.allocate(shape.elements());
  op.launch(kernel::Depthwise<T, false>{tiles, x.tensor().data(), taps(op).data(), out.data()});
  auto saved = weight.trained ? Access::buffer(x) : Buffer<T>{};
  return op.result(out, shape, nullptr, [=, input = std::make_shared<Buffer<T>>(std::move(saved))](auto& back) {
    if (weight.trained) {
      kernel::DepthwiseWeights<T> bands{tiles, input->data(), back.gradient.data(), nullptr, is_gpu<D> ? 2048 : 256};
      const Buffer<A> dw(back.runtime, tiles.area() * tiles.channels, Purpose::workspace);
      const Buffer<A> partial(back.runtime, bands.bands() * dw.size(), Purpose::workspace);
      bands.partial = partial.data();
      back.launch(bands);
      sum_along<D>(back.runtime, {1, bands.bands(), dw.size()}, partial.data(), nullptr, dw.data());
      const auto [sum, accumulate] = back.target(weight);
      back.launch(kernel::TurnWeights<A, A>{1, tiles.area(), tiles.channels, dw.data(), sum, accumulate});
    }
    if (!back.wants(0)) return;
    *input = {};  // Its gradient can then take its place, which is still in the cache.
    const auto dx = back.allocate(tiles.inputs() * tiles.channels);
    back.launch(kernel::Depthwise<T, true>{tiles, back.gradient.data(), taps(back).data(), dx.data()});
    back.give(0, dx);
  });
}

}  // namespace halfstep::detail
