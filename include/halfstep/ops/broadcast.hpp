#pragma once

#include <halfstep/backend/kernels/elementwise.hpp>
#include <halfstep/ops/summation.hpp>

#include <array>
#include <vector>

namespace halfstep::detail {

using Strides = std::array<Index, Shape::max_rank>;

/// The size of an axis when shapes are aligned at their last.
inline Index aligned_size(const Shape& shape, int rank, int axis) {
  return axis < rank - shape.rank() ? 1 : shape[axis - rank];
}

/// The strides that read a contiguous `shape` as `full`, repeating axes of size 1.
Strides strides_of(const Shape& shape, const Shape& full);

Shape broadcast_shapes(const Shape& a, const Shape& b, const char* op);

/// Merges the axes that both operands cross evenly, so that runs are as long as they can be.
kernel::Walk make_walk(const Shape& shape, const Strides& a, const Strides& b);

/// Copies a strided view into a contiguous tensor of `shape`.
template <class D, class T>
Buffer<T> materialize(const Buffer<T>& x, const Shape& shape, const Strides& strides, Index offset = 0) {
  Buffer<T> out(x.memory(), shape.elements());
  if (out.size() == 0) return out;
  launch<D>(runtime_of(x),
            kernel::StridedCopy<T>{make_walk(shape, strides, strides_of(shape, shape)), x.data() + offset, out.data()});
  return out;
}

/// Broadcasting's backward: sums a gradient of shape `full` down to `shape`, rounding to T only at the end.
template <class T, class D, class In>
Buffer<T> sum_to(const Buffer<In>& gradient, const Shape& full, const Shape& shape, double scale = 1) {
  Runtime& runtime = runtime_of(gradient);
  const auto repeated = [&](int axis) { return aligned_size(shape, full.rank(), axis) == 1; };
  int first = 0;
  while (first < full.rank() && (full[first] == 1 || !repeated(first))) ++first;
  int last = first;
  Shape rest = full;
  for (; last < full.rank() && repeated(last); ++last) rest = rest.with(last, 1);
  const kernel::Around view{full.elements(0, first), full.elements(first, last), full.elements(last, full.rank())};
  bool done = true;
  for (int axis = last; axis < full.rank(); ++axis) done &= full[axis] == 1 || !repeated(axis);
  if (done) {
    Buffer<T> out(runtime, shape.elements());
    sum_along<D>(runtime, view, gradient.data(), nullptr, out.data(), false, scale);
    return out;
  }
  const Buffer<Wide<T>> partial(runtime, rest.elements());
  sum_along<D>(runtime, view, gradient.data(), nullptr, partial.data());
  return sum_to<T, D>(partial, rest, shape, scale);
}

/// The sequences of a result whose rows are those of both inputs.
Layout common_layout(const Layout& a, const Layout& b, const char* op);

template <class P, class D>
Layout layout_within(const Activation<P, D>& x, const Shape& result) {
  return layout_of(x) && x.shape().rank() == result.rank() && x.shape()[0] == result[0] ? layout_of(x) : nullptr;
}

}  // namespace halfstep::detail

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/ops/broadcast.ipp>
#endif
