#pragma once

#include <halfstep/autograd/op.hpp>
#include <halfstep/backend/sum_along.hpp>

namespace halfstep::detail {

inline kernel::Around around(const Shape& shape, int axis) {
  return {shape.elements(0, axis), shape[axis], shape.elements(axis + 1, shape.rank())};
}

/// Adds the column sums of [rows, width] to the gradient of a bias or a scale.
template <class P, class D>
void sum_into_parameter(const Backward<P, D>& back, const ParameterUse<P>& parameter, Index rows,
                        const typename P::compute* x, const typename P::compute* weights = nullptr) {
  if (!parameter.trained) return;
  const auto [sum, accumulate] = back.target(parameter);
  sum_along<D>(back.runtime, {1, rows, parameter.state->size()}, x, weights, sum, accumulate);
}

template <class P, class D>
PartialSums partial_sums(const Backward<P, D>& back, kernel::ColumnSums<typename P::compute> kernel) {
  const Buffer<float> values(back.runtime, kernel.parts() * kernel.width, Purpose::workspace);
  kernel.partial = values.data();
  back.launch(kernel);
  return {values, kernel.parts(), 0, kernel.width};
}

}  // namespace halfstep::detail
