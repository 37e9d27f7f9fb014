#pragma once

#include <halfstep/ops/reshape.hpp>

#include <initializer_list>
#include <vector>

namespace halfstep {
namespace detail {

/// One part of `whole`, which nothing but such parts reads. So each writes its place in one gradient that they share.
template <class P, class D>
Activation<P, D> part_of(const Activation<P, D>& whole, int axis, Index start, Index size) {
  using T = typename P::compute;
  Op<P, D> op("split", whole);
  const Shape full = whole.shape();
  const Shape shape = full.with(axis, size);
  const auto out = extract<D>(Access::buffer(whole), full, shape, axis, start);
  return op.result(out, shape, layout_within(whole, shape), [=](auto& back) {
    if (T* const begun = back.partial_gradient(0)) return place<D>(back.gradient, shape, begun, full, axis, start);
    const auto dx = Buffer<T>::zeros(back.runtime, full.elements());
    place<D>(back.gradient, shape, dx.data(), full, axis, start);
    back.give(0, dx);
  });
}

}  // namespace detail

/// Cuts an axis into parts of these sizes.
template <class P, class D>
std::vector<Activation<P, D>> split(const Activation<P, D>& x, const std::vector<Index>& sizes, detail::Axis along) {
  const Shape& shape = x.shape();
  const int axis = detail::axis_of(shape, along.number, "split");
  Index total = 0;
  for (const Index size : sizes) {
    detail::require(size >= 0 && size <= shape[axis], "split: a part of ", size, " does not fit axis ", axis, " of ",
                    shape);
    total += size;
  }
  detail::require(total == shape[axis], "split: the sizes add up to ", total, ", but axis ", axis, " of ", shape,
                  " has ", shape[axis]);
  const Activation<P, D> whole = detail::view("split", x, shape, detail::layout_of(x));
  std::vector<Activation<P, D>> parts;
  Index start = 0;
  for (const Index size : sizes) {
    parts.push_back(detail::part_of(whole, axis, start, size));
    start += size;
  }
  return parts;
}

/// Without this, a list of one size would be taken for a number of parts.
template <class P, class D>
std::vector<Activation<P, D>> split(const Activation<P, D>& x, std::initializer_list<Index> sizes, detail::Axis along) {
  return split(x, std::vector<Index>(sizes), along);
}

/// Into so many equal parts, as NumPy's split and PyTorch's chunk do.
template <class P, class D>
std::vector<Activation<P, D>> split(const Activation<P, D>& x, Index parts, detail::Axis along) {
  const int axis = detail::axis_of(x.shape(), along.number, "split");
  const Index size = x.shape()[axis];
  detail::require(parts > 0 && size % parts == 0, "split: axis ", axis, " of ", x.shape(), " does not divide into ",
                  parts, " equal parts");
  return split(x, std::vector<Index>(parts, size / parts), axis);
}

}  // namespace halfstep
