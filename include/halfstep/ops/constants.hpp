#pragma once

#include <halfstep/backend/kernels/pointwise.hpp>
#include <halfstep/ops/broadcast.hpp>
#include <halfstep/ops/rounding.hpp>

// Activations without a gradient.
namespace halfstep {

/// A constant with this value everywhere. A value that the compute type would turn into an infinity is an error.
template <class P, class D>
Activation<P, D> full(const Context<D>& context, const Shape& shape, double value) {
  using T = typename P::compute;
  detail::number_grid<T>.require_within(value, "full");
  detail::Op<P, D> op("full", detail::runtime_of(context));
  const auto out = op.allocate(shape.elements());
  detail::kernel::Pointwise<T> kernel{detail::make_walk({out.size()}, {}, {}), detail::kernel::Formula::select};
  kernel.numbers[0] = static_cast<typename P::accumulator>(value);
  kernel.out = out.data();
  op.launch(kernel);
  return op.result(out, shape, nullptr, [](auto& /*back*/) {});
}
/// A constant of zeros.
template <class P, class D>
Activation<P, D> zeros(const Context<D>& context, const Shape& shape) {
  return full<P>(context, shape, 0);
}
/// A constant of ones.
template <class P, class D>
Activation<P, D> ones(const Context<D>& context, const Shape& shape) {
  return full<P>(context, shape, 1);
}

/// With the shape and the sequences of x.
template <class P, class D>
Activation<P, D> full_like(const Activation<P, D>& x, double value) {
  Activation<P, D> result = full<P>(x.context(), x.shape(), value);
  detail::Access::state(result).layout = detail::layout_of(x);
  return result;
}
/// Zeros with the shape and the sequences of x.
template <class P, class D>
Activation<P, D> zeros_like(const Activation<P, D>& x) {
  return full_like(x, 0);
}
/// Ones with the shape and the sequences of x.
template <class P, class D>
Activation<P, D> ones_like(const Activation<P, D>& x) {
  return full_like(x, 1);
}

/// From `start` up to but without `end`. Whole numbers are never rounded: bf16 holds them all up to 256, and fp16 up to
/// 2,048, and a range that needs more is an error. Make such a range in `Precision<float>`, and `cast` what you compute
/// from it.
template <class P, class D>
Activation<P, D> arange(const Context<D>& context, double start, double end, double step = 1) {
  const std::vector<double> values = detail::number_grid<typename P::compute>.steps(start, end, step);
  return context.template input<P>(values, {std::ssize(values)});
}
template <class P, class D>
Activation<P, D> arange(const Context<D>& context, Index end) {
  return arange<P>(context, 0, static_cast<double>(end));
}

/// So many evenly spaced values, with both ends.
template <class P, class D>
Activation<P, D> linspace(const Context<D>& context, double first, double last, Index count) {
  const std::vector<double> values = detail::number_grid<typename P::compute>.evenly_spaced(first, last, count);
  return context.template input<P>(values, {count});
}

}  // namespace halfstep
