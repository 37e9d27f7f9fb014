#pragma once

#include <halfstep/ops/reshape.hpp>

namespace halfstep {

/// For the reductions along an axis.
struct ReduceOptions {
  /// Leaves the axis in place with size 1, so that the result broadcasts against the input.
  bool keep_axis = false;
};

namespace detail {

template <class P, class D, class F>
Activation<P, D> reduced(Op<P, D>& op, const Buffer<typename P::compute>& out, const Activation<P, D>& x, int axis,
                         const ReduceOptions& options, F backward) {
  const Shape shape = options.keep_axis ? x.shape().with(axis, 1) : x.shape().without(axis);
  return op.result(out, shape, axis > 0 ? layout_of(x) : nullptr, std::move(backward));
}

template <class P, class D>
Activation<P, D> total(const char* name, const Activation<P, D>& x, int axis, const ReduceOptions& options,
                       bool average) {
  using T = typename P::compute;
  Op<P, D> op(name, x);
  const Shape shape = x.shape();
  axis = detail::axis_of(shape, axis, name);
  const kernel::Around axes = around(shape, axis);
  op.check(!average || axes.length > 0, "axis ", axis, " of ", shape, " is empty");
  const double scale = average ? 1 / static_cast<double>(axes.length) : 1;
  const auto out = op.allocate(axes.outer * axes.inner);
  sum_along<D>(op.runtime, axes, x.tensor().data(), nullptr, out.data(), false, scale);
  return reduced(op, out, x, axis, options, [=](auto& back) {
    const auto share = back.reuse_gradient();
    back.launch(kernel::Unary<T>{{share.size()},
                                 kernel::Function::affine,
                                 back.gradient.data(),
                                 nullptr,
                                 share.data(),
                                 static_cast<Wide<T>>(scale)});
    back.give(0, materialize<D>(share, shape, strides_of(shape.with(axis, 1), shape)));
  });
}

template <class P, class D>
Activation<P, D> extreme(const char* name, const Activation<P, D>& x, int axis, const ReduceOptions& options,
                         typename P::accumulator sign) {
  using Kernel = kernel::Extreme<typename P::compute>;
  Op<P, D> op(name, x);
  axis = detail::axis_of(x.shape(), axis, name);
  const kernel::Around axes = around(x.shape(), axis);
  op.check(axes.length > 0, "axis ", axis, " of ", x.shape(), " is empty");
  const auto& input = Access::buffer(x);
  const auto out = op.allocate(axes.outer * axes.inner);
  op.launch(Kernel{{out.size()}, axes, sign, input.data(), nullptr, out.data()});
  return reduced(op, out, x, axis, options, [=](auto& back) {
    const auto dx = back.allocate(input.size());
    dx.zero();
    back.launch(Kernel{{back.gradient.size()}, axes, sign, input.data(), back.gradient.data(), dx.data()});
    back.give(0, dx);
  });
}

}  // namespace detail

/// The sum along an axis.
template <class P, class D>
Activation<P, D> sum(const Activation<P, D>& x, detail::Axis axis, const ReduceOptions& options = {}) {
  return detail::total("sum", x, axis.number, options, false);
}
/// The mean along an axis.
template <class P, class D>
Activation<P, D> mean(const Activation<P, D>& x, detail::Axis axis, const ReduceOptions& options = {}) {
  return detail::total("mean", x, axis.number, options, true);
}

/// Over all elements.
template <class P, class D>
Activation<P, D> sum(const Activation<P, D>& x) {
  return sum(reshape(x, {-1}), 0);
}
template <class P, class D>
Activation<P, D> mean(const Activation<P, D>& x) {
  return mean(reshape(x, {-1}), 0);
}

/// The maximum along an axis. Among equals, the first gets the gradient. An axis must be an integer, so `max(x, 0.0)`
/// does not compile; that is `maximum(x, 0.0)`.
template <class P, class D>
Activation<P, D> max(const Activation<P, D>& x, detail::Axis axis, const ReduceOptions& options = {}) {
  return detail::extreme("max", x, axis.number, options, 1);
}
/// The minimum along an axis, in the same way as `max`.
template <class P, class D>
Activation<P, D> min(const Activation<P, D>& x, detail::Axis axis, const ReduceOptions& options = {}) {
  return detail::extreme("min", x, axis.number, options, -1);
}

// These exist so that an elementwise maximum or minimum is not taken for a reduction.

template <class P, class D, class Other>
requires(std::is_floating_point_v<Other> ||
         detail::is_activation<Other>) Activation<P, D> max(const Activation<P, D>& x, const Other& /*other*/) {
  static_assert(std::is_void_v<Other>,
                "halfstep: hs::max(x, axis) reduces along an axis; for the larger of two write hs::maximum(x, y).");
  return x;
}

template <class P, class D, class Other>
requires(std::is_floating_point_v<Other> ||
         detail::is_activation<Other>) Activation<P, D> min(const Activation<P, D>& x, const Other& /*other*/) {
  static_assert(std::is_void_v<Other>,
                "halfstep: hs::min(x, axis) reduces along an axis; for the smaller of two write hs::minimum(x, y).");
  return x;
}

}  // namespace halfstep
