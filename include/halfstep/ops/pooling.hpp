#pragma once

#include <halfstep/backend/kernels/channel_totals.hpp>
#include <halfstep/ops/reduce.hpp>
#include <halfstep/ops/sliding.hpp>

// Pooling of [images, height, width, channels].
namespace halfstep {

/// For `max_pool` and `average_pool`.
struct PoolOptions {
  /// By default the window's size.
  Index stride = 0;
  Padding padding{};
};

namespace detail {

template <class P, class D>
Activation<P, D> pool(const char* name, kernel::Pooling pooling, const Activation<P, D>& x, Index size,
                      const PoolOptions& options) {
  using T = typename P::compute;
  using A = typename P::accumulator;
  Op<P, D> op(name, x);
  const Padding& pad = options.padding;
  const auto all =
      WindowShape{size, options.stride == 0 ? size : options.stride, pad}.checked(name).over(x.shape(), name);
  op.check(std::max({pad.top, pad.left, pad.bottom, pad.right}) < size, "the padding must be less than the size, ",
           size);
  const Shape shape = output_shape(all, all.channels);
  const auto out = op.allocate(shape.elements());
  const auto places =
      pooling == kernel::Pooling::max && op.recorded() ? Buffer<A>(op.runtime, out.size()) : Buffer<A>{};
  op.launch(kernel::Pool<T>{all, pooling, x.tensor().data(), out.data(), places.data()});
  return op.result(out, shape, nullptr, [=](auto& back) {
    const auto dx = back.allocate(all.inputs() * all.channels);
    back.launch(kernel::Unpool<T>{all, pooling, back.gradient.data(), places.data(), dx.data()});
    back.give(0, dx);
  });
}

inline kernel::ColumnBlocks pixels_of(const Shape& shape, const char* op) {
  require(shape.rank() == 4 && shape[1] * shape[2] > 0, op,
          ": needs [images, height, width, channels] with at least one pixel, but got the shape ", shape);
  return {shape[1] * shape[2], shape[3], shape[0]};
}

/// Runs a pass that sums each block of pixels into its `partial`, and returns the groups' sums: [groups, width].
template <class P, class D, class Pass, class T = typename P::compute>
Buffer<T> add_up_blocks(const Launcher<P, D>& on, Pass pass, double scale) {
  if constexpr (is_gpu<D>) {
    auto sums = on.allocate(pass.groups * pass.width);
    on.launch(kernel::GroupTotals<Pass, T>{.pass = pass, .scale = static_cast<Wide<T>>(scale), .out = sums.data()});
    return sums;
  } else {
    const Buffer<Wide<T>> partial(on.runtime, pass.groups * pass.blocks() * pass.width, Purpose::workspace);
    pass.partial = partial.data();
    on.launch(pass);
    auto sums = on.allocate(pass.groups * pass.width);
    sum_along<D>(on.runtime, {pass.groups, pass.blocks(), pass.width}, partial.data(), nullptr, sums.data(), false,
                 scale);
    return sums;
  }
}

template <class P, class D, class T = typename P::compute>
Buffer<T> sum_pixels(const Launcher<P, D>& on, const kernel::ColumnBlocks& pixels, const T* x,
                     const std::type_identity_t<T>* other, double scale) {
  return add_up_blocks(on, kernel::ChannelSums<T>{pixels, x, other, nullptr}, scale);
}

/// Images times a factor for each of their channels, [images, channels].
template <class P, class D>
Activation<P, D> scale_channels(const Activation<P, D>& x, const Activation<P, D>& gate) {
  using Affine = kernel::ChannelAffine<typename P::compute>;
  Op<P, D> op("scale_channels", x, gate);
  const kernel::ColumnBlocks pixels = pixels_of(x.shape(), op.name());
  const auto &input = Access::buffer(x), &factors = Access::buffer(gate);
  const auto out = op.allocate(input.size());
  op.launch(Affine{pixels, input.data(), factors.data(), nullptr, 0, out.data()});
  return op.result(out, x.shape(), nullptr, [=](auto& back) {
    if (back.wants(1)) back.give(1, sum_pixels(back, pixels, input.data(), back.gradient.data(), 1));
    if (!back.wants(0)) return;
    const auto dx = back.reuse_gradient();
    back.launch(Affine{pixels, back.gradient.data(), factors.data(), nullptr, 0, dx.data()});
    back.give(0, dx);
  });
}

}  // namespace detail

/// Padding never wins. Among equals, the first gets the gradient.
template <class P, class D>
Activation<P, D> max_pool(const Activation<P, D>& x, Index size, const PoolOptions& options = {}) {
  return detail::pool("max_pool", detail::kernel::Pooling::max, x, size, options);
}

/// Explicit padding counts as zeros, as in PyTorch. Padding::same() does not count, as in TensorFlow.
template <class P, class D>
Activation<P, D> average_pool(const Activation<P, D>& x, Index size, const PoolOptions& options = {}) {
  using detail::kernel::Pooling;
  return detail::pool("average_pool", options.padding.follows_size ? Pooling::mean_of_pixels : Pooling::mean_of_window,
                      x, size, options);
}

/// The mean of each channel of each image: [images, channels].
template <class P, class D>
Activation<P, D> global_average_pool(const Activation<P, D>& x) {
  using T = typename P::compute;
  detail::Op<P, D> op("global_average_pool", x);
  const auto pixels = detail::pixels_of(x.shape(), op.name());
  const double share = 1 / static_cast<double>(pixels.rows);
  const auto out = detail::sum_pixels(op, pixels, x.tensor().data(), nullptr, share);
  return op.result(out, {pixels.groups, pixels.width}, nullptr, [=](auto& back) {
    T* const begun = back.partial_gradient(0);
    const auto dx = begun ? detail::Buffer<T>{} : back.allocate(pixels.groups * pixels.rows * pixels.width);
    back.launch(detail::kernel::ChannelAffine<T>{pixels, begun, nullptr, back.gradient.data(),
                                                 static_cast<typename P::accumulator>(share),
                                                 begun ? begun : dx.data()});
    if (!begun) back.give(0, dx);
  });
}

/// The maximum of each channel of each image: [images, channels].
template <class P, class D>
Activation<P, D> global_max_pool(const Activation<P, D>& x) {
  const auto pixels = detail::pixels_of(x.shape(), "global_max_pool");
  return max(reshape(x, {pixels.groups, pixels.rows, pixels.width}), 1);
}

}  // namespace halfstep
