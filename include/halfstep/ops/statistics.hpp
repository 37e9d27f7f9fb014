#pragma once

#include <halfstep/backend/kernels/row_measure.hpp>
#include <halfstep/ops/reduce.hpp>

// Each of these is one kernel that sums in the accumulator's type and rounds only its result. Composed of other ops,
// their squares and exponentials would leave fp16's range.
namespace halfstep {

/// For `normalize`.
struct NormalizeOptions {
  /// The least length to divide by.
  double epsilon = 1e-12;
};

/// For `variance` and `standard_deviation`.
struct VarianceOptions {
  bool keep_axis = false;
  /// The sum of squares is divided by the count less this: 1 for a sample, as in PyTorch, and 0 for a population.
  double correction = 1;
};

namespace detail {

/// The result keeps the axis, which is counted from the front.
template <class P, class D>
Activation<P, D> measured(const char* name, kernel::Measure measure, const Activation<P, D>& x, int axis,
                          double divisor) {
  using Kernel = kernel::RowMeasure<typename P::compute>;
  const Shape& from = x.shape();
  const Shape shape = measure == kernel::Measure::unit_length ? from : from.with(axis, 1);
  const Layout layout = axis > 0 || measure == kernel::Measure::unit_length ? layout_of(x) : nullptr;
  if (axis != from.rank() - 1) {
    const auto turned = measured(name, measure, transpose(x, axis, -1), from.rank() - 1, divisor);
    return view(name, transpose(turned, axis, -1), shape, layout);
  }
  Op<P, D> op(name, x);
  const kernel::Rows rows{from.without(-1).elements(), from[-1]};
  const auto wide_divisor = static_cast<typename P::accumulator>(divisor);
  const auto& input = Access::buffer(x);
  const auto out = op.allocate(shape.elements());
  op.launch(Kernel{rows, measure, wide_divisor, input.data(), nullptr, out.data()});
  return op.result(out, shape, layout, [=](auto& back) {
    const auto dx = back.allocate(input.size());
    back.launch(Kernel{rows, measure, wide_divisor, input.data(), back.gradient.data(), dx.data()});
    back.give(0, dx);
  });
}

template <class P, class D>
Activation<P, D> without_axis(const char* name, const Activation<P, D>& x, int axis) {
  return view(name, x, x.shape().without(axis), layout_of(x));
}

template <class P, class D>
Activation<P, D> spread(const char* name, kernel::Measure measure, const Activation<P, D>& x, int along,
                        const VarianceOptions& options) {
  const int axis = axis_of(x.shape(), along, name);
  const auto count = static_cast<double>(x.shape()[axis]);
  require(options.correction >= 0 && count > options.correction, name,
          ": needs a correction from 0 to below the size of axis ", axis, " of ", x.shape(), ", but it is ",
          options.correction);
  const auto result = measured(name, measure, x, axis, count - options.correction);
  return options.keep_axis ? result : without_axis(name, result, axis);
}

}  // namespace detail

/// Divides by the Euclidean length along an axis. The squares need not fit the compute type.
template <class P, class D>
Activation<P, D> normalize(const Activation<P, D>& x, detail::Axis axis = -1, const NormalizeOptions& options = {}) {
  detail::require(options.epsilon >= 0, "normalize: epsilon must not be negative, but is ", options.epsilon);
  return detail::measured("normalize", detail::kernel::Measure::unit_length, x,
                          detail::axis_of(x.shape(), axis.number, "normalize"), options.epsilon);
}

/// log(sum(exp(x))) along an axis. The exponentials need not fit the compute type.
template <class P, class D>
Activation<P, D> logsumexp(const Activation<P, D>& x, detail::Axis along, const ReduceOptions& options = {}) {
  const int axis = detail::axis_of(x.shape(), along.number, "logsumexp");
  const auto result = detail::measured("logsumexp", detail::kernel::Measure::log_sum_exp, x, axis, 1);
  return options.keep_axis ? result : detail::without_axis("logsumexp", result, axis);
}

/// The variance along an axis. The result must fit the compute type.
template <class P, class D>
Activation<P, D> variance(const Activation<P, D>& x, detail::Axis axis, const VarianceOptions& options = {}) {
  return detail::spread("variance", detail::kernel::Measure::variance, x, axis.number, options);
}

/// It fits the compute type where the variance would not. Equal elements get a gradient of 0.
template <class P, class D>
Activation<P, D> standard_deviation(const Activation<P, D>& x, detail::Axis axis, const VarianceOptions& options = {}) {
  return detail::spread("standard_deviation", detail::kernel::Measure::deviation, x, axis.number, options);
}

/// Over all elements.
template <class P, class D>
Activation<P, D> variance(const Activation<P, D>& x) {
  return variance(reshape(x, {-1}), 0);
}
template <class P, class D>
Activation<P, D> standard_deviation(const Activation<P, D>& x) {
  return standard_deviation(reshape(x, {-1}), 0);
}

}  // namespace halfstep
