#pragma once

#include <halfstep/backend/kernels/channel_totals.hpp>
#include <halfstep/backend/kernels/depthwise.hpp>
#include <halfstep/ops/matmul.hpp>
#include <halfstep/ops/sliding.hpp>

#include <numeric>

// Convolutions of NHWC images by weights in PyTorch's order, [outputs, inputs, size, size].
namespace halfstep::detail {

/// Calls f(windows, first input pixel, first output pixel) for a few images at a time, so that their patches stay in
/// the CPU's cache, and are a bounded workspace on a GPU. There, each part starts at 128 pixels, as cuBLASLt's operands
/// must. Each part makes a pass over the layer's `weights`, so it is never much smaller than they are.
template <class D, class F>
void in_parts(const kernel::Sliding& all, Index weights, const F& f) {
  constexpr bool on_cpu = std::is_same_v<D, Cpu>;
  const Index pixels = all.down.out * all.across.out;
  const Index elements = on_cpu ? most(Index{1} << 20, 4 * weights) : Index{1} << 26;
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

/// One use of a general convolution, as products with the patches of its input.
template <class P, class D>
class Convolution {
  using T = typename P::compute;
  using A = typename P::accumulator;

 public:
  Convolution(const kernel::Sliding& windows, const ParameterUse<P>& weight, Index outputs)
      : windows_(windows),
        weight_(weight),
        inputs_(windows.channels),
        outputs_(outputs),
        depth_(windows.area() * inputs_),
        padding_(is_gpu<D> ? round_up(depth_, 8) - depth_ : 0),
        mirrors_(windows.across.stride == 1 && outputs <= inputs_ && (!is_gpu<D> || outputs % 8 == 0)) {}

  /// The CPU saves the input, and builds its patches again in the cache. A GPU would have to write and read them again,
  /// so it saves the patches, unless the backward pass can do without them.
  Buffer<T> forward(const Launcher<P, D>& on, const Buffer<T>& x, const T* bias) {
    const Index row = depth_ + padding_;
    auto out = on.allocate(windows_.outputs() * outputs_);
    const Buffer<T> matrix = turned(on, padding_);
    const bool saves_patches = is_gpu<D> && weight_.trained && !mirrors_;
    if (weight_.trained) saved_ = saves_patches ? on.allocate(windows_.outputs() * row) : x;
    in_parts<D>(windows_, outputs_ * depth_, [&](const kernel::Sliding& part, Index from, Index to) {
      const auto workspace =
          saves_patches ? Buffer<T>{} : Buffer<T>(on.runtime, part.outputs() * row, Purpose::workspace);
      T* const patches = saves_patches ? saved_.data() + to * row : workspace.data();
      on.launch(Patches{part, x.data() + from * inputs_, patches});
      on.launch(kernel::Gemm<T, T>{.m = part.outputs(),
                                   .n = outputs_,
                                   .k = row,
                                   .a = {patches},
                                   .b = {matrix.data(), true},
                                   .c = out.data() + to * outputs_,
                                   .bias = bias});
    });
    return out;
  }

  /// Gives the weight and input 0 their gradients.
  void backward(const Backward<P, D>& back) const {
    const Index size = outputs_ * (depth_ + padding_);
    const auto dw = weight_.trained ? Buffer<A>(back.runtime, size, Purpose::workspace) : Buffer<A>{};
    const auto dx = back.wants(0) ? back.allocate(windows_.inputs() * inputs_) : Buffer<T>{};
    if (mirrors_) return backward_by_mirroring(back, dw, dx);
    const auto w = dx ? turned(back, 0) : Buffer<T>{};
    in_parts<D>(windows_, outputs_ * depth_, [&](const kernel::Sliding& part, Index from, Index to) {
      const auto workspace =
          is_gpu<D> && !dx ? Buffer<T>{} : Buffer<T>(back.runtime, part.outputs() * depth_, Purpose::workspace);
      const T* dy = back.gradient.data() + to * outputs_;
      if (dw) {
        if (!is_gpu<D>) back.launch(Patches{part, saved_.data() + from * inputs_, workspace.data()});
        back.launch(kernel::Gemm<T, A>{.m = outputs_,
                                       .n = depth_ + padding_,
                                       .k = part.outputs(),
                                       .a = {dy, true},
                                       .b = {is_gpu<D> ? saved_.data() + to * (depth_ + padding_) : workspace.data()},
                                       .c = dw.data(),
                                       .accumulate = to > 0});
      }
      if (!dx) return;
      back.launch(kernel::Gemm<T, T>{
          .m = part.outputs(), .n = depth_, .k = outputs_, .a = {dy}, .b = {w.data()}, .c = workspace.data()});
      back.launch(
          kernel::Unpool<T>{part, kernel::Pooling::patches, workspace.data(), nullptr, dx.data() + from * inputs_});
    });
    back.give(0, dx);
    if (dw)
      give_turned(back, {.outer = outputs_,
                         .rows = windows_.area(),
                         .columns = inputs_,
                         .x = dw.data(),
                         .out = nullptr,
                         .x_padding = padding_});
  }

 private:
  using Patches = std::conditional_t<is_gpu<D>, kernel::PaddedPatches<T>, kernel::Patches<T>>;

  /// [outputs, area * inputs + padding]
  Buffer<T> turned(const Launcher<P, D>& on, Index padding) const {
    Buffer<T> matrix(on.runtime, outputs_ * (depth_ + padding), Purpose::workspace);
    on.launch(kernel::TurnWeights<T, T>{.outer = outputs_,
                                        .rows = inputs_,
                                        .columns = windows_.area(),
                                        .x = weight_.data(),
                                        .out = matrix.data(),
                                        .out_padding = padding});
    return matrix;
  }

  void give_turned(const Backward<P, D>& back, kernel::TurnWeights<A, A> turn) const {
    const auto [sum, accumulate] = back.target(weight_);
    turn.out = sum;
    turn.accumulate = accumulate;
    back.launch(turn);
  }

  /// At a stride of 1, one set of patches, those of the output's gradient, gives both gradients.
  void backward_by_mirroring(const Backward<P, D>& back, const Buffer<A>& dw, const Buffer<T>& dx) const {
    kernel::Sliding all = windows_.reversed();
    all.channels = outputs_;
    const Index row = all.area() * outputs_;
    const auto w = dx ? Buffer<T>(back.runtime, inputs_ * row, Purpose::workspace) : Buffer<T>{};
    if (dx)
      back.launch(kernel::TurnWeights<T, T>{
          .outer = 1, .rows = outputs_, .columns = depth_, .x = weight_.data(), .out = w.data()});
    if (!dx && !dw) return;
    in_parts<D>(all, outputs_ * depth_, [&](const kernel::Sliding& part, Index from, Index to) {
      const Buffer<T> patches(back.runtime, part.outputs() * row, Purpose::workspace);
      back.launch(Patches{part, back.gradient.data() + from * outputs_, patches.data(), true});
      if (dw) {
        back.launch(kernel::Gemm<T, A>{.m = inputs_,
                                       .n = row,
                                       .k = part.outputs(),
                                       .a = {saved_.data() + to * inputs_, true},
                                       .b = {patches.data()},
                                       .c = dw.data(),
                                       .accumulate = to > 0});
      }
      if (!dx) return;
      back.launch(kernel::Gemm<T, T>{.m = part.outputs(),
                                     .n = inputs_,
                                     .k = row,
                                     .a = {patches.data()},
                                     .b = {w.data(), true},
                                     .c = dx.data() + to * inputs_});
    });
    back.give(0, dx);
    if (dw) give_turned(back, {.outer = 1, .rows = depth_, .columns = outputs_, .x = dw.data(), .out = nullptr});
  }

  kernel::Sliding windows_;
  ParameterUse<P> weight_;
  Index inputs_, outputs_;
  Index depth_, padding_;  // The elements of a patch, and the zeros after them.
  bool mirrors_;
  Buffer<T> saved_;
};

template <class P, class D>
Activation<P, D> convolution(const Activation<P, D>& x, const Parameter<P, D>& filters, const Parameter<P, D>* offsets,
                             const WindowShape& window) {
  Op<P, D> op("convolution", x);
  const auto weight = op.use(filters), bias = offsets ? op.use(*offsets) : ParameterUse<P>{};
  const Index outputs = filters.shape()[0], inputs = filters.shape()[1];
  const kernel::Sliding all = windows_for(op, weight, x.shape(), inputs, window);
  const Shape shape = output_shape(all, outputs);
  if (window.size == 1 && window.stride == 1 && shape == x.shape().with(-1, outputs))
    return linear(x, filters, offsets, Nonlinearity::none);

  Convolution<P, D> products(all, weight, outputs);
  const auto out = products.forward(op, Access::buffer(x), bias.data());
  return op.result(out, shape, nullptr, [=](auto& back) {
    sum_into_parameter(back, bias, all.outputs(), back.gradient.data());
    products.backward(back);
  });
}

/// Adds up the bands of [bands, area, channels] into the gradient of a weight of [channels, area].
template <class P, class D, class T, class A = typename P::accumulator>
void give_depthwise_gradient(const Backward<P, D>& back, const ParameterUse<P>& weight,
                             kernel::DepthwiseWeights<T> bands) {
  if constexpr (is_gpu<D>) {
    const auto [sum, accumulate] = back.target(weight);
    back.launch(kernel::DepthwiseTotals<T>{.pass = bands, .out = sum, .accumulate = accumulate});
  } else {
    const Index size = bands.area() * bands.channels;
    const Buffer<A> dw(back.runtime, size, Purpose::workspace);
    const Buffer<A> partial(back.runtime, bands.bands() * size, Purpose::workspace);
    bands.partial = partial.data();
    back.launch(bands);
    sum_along<D>(back.runtime, {1, bands.bands(), size}, partial.data(), nullptr, dw.data());
    const auto [sum, accumulate] = back.target(weight);
    back.launch(kernel::TurnWeights<A, A>{1, bands.area(), bands.channels, dw.data(), sum, accumulate});
  }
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
    Buffer<A> turned(on.runtime, tiles.area() * tiles.channels, is_gpu<D> ? Purpose::activations : Purpose::workspace);
    on.launch(kernel::TurnWeights<T, A>{1, tiles.channels, tiles.area(), weight.data(), turned.data()});
    return turned;
  };
  const Shape shape = output_shape(tiles, tiles.channels);
  const auto out = op.allocate(shape.elements());
  Buffer<A> saved_taps = taps(op);
  op.launch(kernel::Depthwise<T, false>{tiles, x.tensor().data(), saved_taps.data(), out.data()});
  if (!is_gpu<D>) saved_taps = {};  // Making them again costs a GPU a launch, and the CPU nothing.
  auto saved = weight.trained ? Access::buffer(x) : Buffer<T>{};
  return op.result(out, shape, nullptr, [=, input = std::make_shared<Buffer<T>>(std::move(saved))](auto& back) {
    if (weight.trained) {
      give_depthwise_gradient(
          back, weight,
          kernel::DepthwiseWeights<T>{tiles, input->data(), back.gradient.data(), nullptr, is_gpu<D> ? 2048 : 256});
    }
    if (!back.wants(0)) return;
    *input = {};  // Its gradient can then take its place, which is still in the cache.
    const auto dx = back.allocate(tiles.inputs() * tiles.channels);
    weight.data();  // It may not have changed.
    const Buffer<A> turned = saved_taps ? saved_taps : taps(back);
    back.launch(kernel::Depthwise<T, true>{tiles, back.gradient.data(), turned.data(), dx.data()});
    back.give(0, dx);
  });
}

}  // namespace halfstep::detail
