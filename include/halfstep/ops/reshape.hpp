#pragma once

#include <halfstep/ops/broadcast.hpp>
#include <halfstep/ops/misuse.hpp>

#include <array>
#include <utility>
#include <vector>

namespace halfstep {
namespace detail {

template <class P, class D>
Activation<P, D> view(const char* name, const Activation<P, D>& x, const Shape& shape, const Layout& layout) {
  Op<P, D> op(name, x);
  op.check(shape.elements() == x.shape().elements(), "cannot view ", x.shape(), " as ", shape);
  return op.result(Access::buffer(x), shape, layout, [](auto& back) { back.give(0, back.gradient); });
}

/// Writes a contiguous `part` into `whole`, from `start` along the axis.
template <class D, class T>
void place(const Buffer<T>& part, const Shape& shape, T* whole, const Shape& full, int axis, Index start) {
  if (part.size() == 0) return;
  const kernel::Walk walk = make_walk(shape, strides_of(shape, shape), strides_of(full, full));
  launch<D>(runtime_of(part), kernel::StridedCopy<T>{walk, part.data(), whole + start * around(full, axis).inner});
}

template <class D, class T>
Buffer<T> extract(const Buffer<T>& whole, const Shape& full, const Shape& shape, int axis, Index start) {
  return materialize<D>(whole, shape, strides_of(full, full), start * around(full, axis).inner);
}

template <class D, class T>
Buffer<T> swap_axes(const Buffer<T>& x, const Shape& from, const Shape& to, int a, int b) {
  Strides strides = strides_of(from, from);
  std::swap(strides[a], strides[b]);
  return materialize<D>(x, to, strides);
}

/// Axis i of the result is axis order[i] of x.
template <class D, class T>
Buffer<T> reorder_axes(const Buffer<T>& x, const Shape& from, const Shape& to,
                       const std::array<int, Shape::max_rank>& order) {
  const Strides own = strides_of(from, from);
  Strides strides{};
  for (int axis = 0; axis < to.rank(); ++axis) strides[axis] = own[order[axis]];
  return materialize<D>(x, to, strides);
}

}  // namespace detail

/// Shares storage. One size may be -1, for whatever remains.
template <class P, class D>
Activation<P, D> reshape(const Activation<P, D>& x, const std::vector<Index>& sizes) {
  Shape shape;
  int open = -1;
  for (const Index size : sizes) {
    const bool infer = size == -1 && open < 0;
    if (infer) open = shape.rank();
    shape.push_back(infer ? 1 : size);
  }
  if (open >= 0 && shape.elements() > 0) shape = shape.with(open, x.shape().elements() / shape.elements());
  const bool same_rows = detail::layout_of(x) && shape.rank() > 0 && shape[0] == x.shape()[0];
  return detail::view("reshape", x, shape, same_rows ? detail::layout_of(x) : nullptr);
}

/// Repeats x to fill a shape, by NumPy's rules.
template <class P, class D>
Activation<P, D> broadcast_to(const Activation<P, D>& x, const Shape& full) {
  detail::Op<P, D> op("broadcast_to", x);
  const Shape shape = x.shape();
  op.check(detail::broadcast_shapes(shape, full, op.name()) == full, "cannot stretch ", shape, " to ", full);
  if (shape == full) return x;
  const auto out = detail::materialize<D>(detail::Access::buffer(x), full, detail::strides_of(shape, full));
  return op.result(out, full, detail::layout_within(x, full), [=](auto& back) {
    back.give(0, detail::sum_to<typename P::compute, D>(back.gradient, full, shape));
  });
}

/// Swaps two axes.
template <class P, class D>
Activation<P, D> transpose(const Activation<P, D>& x, detail::Axis first = -2, detail::Axis second = -1) {
  detail::Op<P, D> op("transpose", x);
  const Shape from = x.shape();
  const int a = detail::axis_of(from, first.number, op.name());
  const int b = detail::axis_of(from, second.number, op.name());
  const Shape to = from.with(a, from[b]).with(b, from[a]);
  const auto out = detail::swap_axes<D>(detail::Access::buffer(x), from, to, a, b);
  return op.result(out, to, a > 0 && b > 0 ? detail::layout_of(x) : nullptr,
                   [=](auto& back) { back.give(0, detail::swap_axes<D>(back.gradient, to, from, a, b)); });
}

/// Axis i of the result is axes[i] of x.
template <class P, class D>
Activation<P, D> permute(const Activation<P, D>& x, const std::vector<int>& axes) {
  detail::Op<P, D> op("permute", x);
  const Shape from = x.shape();
  op.check(std::ssize(axes) == from.rank(), "the shape ", from, " needs ", from.rank(), " axes, but got ", axes.size());
  Shape to;
  std::array<int, Shape::max_rank> order{}, back_again{};
  back_again.fill(-1);
  for (int i = 0; i < from.rank(); ++i) {
    order[i] = detail::axis_of(from, axes[i], op.name());
    op.check(back_again[order[i]] < 0, "axis ", order[i], " of ", from, " is given twice");
    back_again[order[i]] = i;
    to.push_back(from[order[i]]);
  }
  const auto out = detail::reorder_axes<D>(detail::Access::buffer(x), from, to, order);
  return op.result(out, to, order[0] == 0 ? detail::layout_of(x) : nullptr,
                   [=](auto& back) { back.give(0, detail::reorder_axes<D>(back.gradient, to, from, back_again)); });
}

/// The positions [start, end) along an axis.
template <class P, class D>
Activation<P, D> slice(const Activation<P, D>& x, detail::Axis along, Index start, Index end) {
  detail::Op<P, D> op("slice", x);
  const Shape full = x.shape();
  const int axis = detail::axis_of(full, along.number, op.name());
  op.check(0 <= start && start <= end && end <= full[axis], "[", start, ", ", end, ") is not within axis ", axis,
           " of ", full);
  const Shape shape = full.with(axis, end - start);
  const auto out = detail::extract<D>(detail::Access::buffer(x), full, shape, axis, start);
  return op.result(out, shape, detail::layout_within(x, shape), [=](auto& back) {
    const auto dx = back.allocate(full.elements());
    dx.zero();
    detail::place<D>(back.gradient, shape, dx.data(), full, axis, start);
    back.give(0, dx);
  });
}

/// Joins the parts along an axis that they already have.
template <class P, class D>
Activation<P, D> concatenate(const std::vector<Activation<P, D>>& parts, detail::Axis along) {
  detail::require(!parts.empty(), "concatenate: there is nothing to join");
  detail::Op<P, D> op("concatenate", detail::runtime_of(parts[0].context()));
  const int axis = detail::axis_of(parts[0].shape(), along.number, op.name());
  Shape full = parts[0].shape().with(axis, 0);
  std::vector<Shape> shapes;
  detail::Layout layout;
  for (const auto& part : parts) {
    op.add_input(part);
    const Shape& shape = shapes.emplace_back(part.shape());
    op.check(shape.rank() == full.rank() && shape.without(axis) == full.without(axis), "the shapes ", shapes[0],
             " and ", shape, " differ outside axis ", axis);
    full = full.with(axis, full[axis] + shape[axis]);
    if (axis > 0) layout = detail::common_layout(layout, detail::layout_of(part), op.name());
  }
  const auto out = op.allocate(full.elements());
  Index filled = 0;
  for (const auto& part : parts) {
    detail::place<D>(detail::Access::buffer(part), part.shape(), out.data(), full, axis, filled);
    filled += part.shape()[axis];
  }
  return op.result(out, full, layout, [=](auto& back) {
    Index start = 0;
    for (int i = 0; i < std::ssize(shapes); start += shapes[i++][axis]) {
      if (back.wants(i)) back.give(i, detail::extract<D>(back.gradient, full, shapes[i], axis, start));
    }
  });
}

template <class P, class D>
Activation<P, D> concatenate(std::initializer_list<Activation<P, D>> parts, detail::Axis along) {
  return concatenate(std::vector(parts), along);
}

/// Joins parts of one shape along a new axis, which is counted among the result's.
template <class P, class D>
Activation<P, D> stack(const std::vector<Activation<P, D>>& parts, detail::Axis along = 0) {
  detail::require(!parts.empty(), "stack: there is nothing to join");
  const Shape& shape = parts[0].shape();
  const int axis = along.number < 0 ? along.number + shape.rank() + 1 : along.number;
  detail::require(axis >= 0 && axis <= shape.rank(), "stack: parts of the shape ", shape, " have no place for an axis ",
                  along.number);
  Shape raised;
  for (int i = 0; i <= shape.rank(); ++i) raised.push_back(i == axis ? 1 : shape[i < axis ? i : i - 1]);
  std::vector<Activation<P, D>> views;
  views.reserve(parts.size());
  for (const auto& part : parts) {
    detail::require(part.shape() == shape, "stack: the shapes ", shape, " and ", part.shape(), " differ");
    views.push_back(detail::view("stack", part, raised, axis > 0 ? detail::layout_of(part) : nullptr));
  }
  return concatenate(views, axis);
}

template <class P, class D>
Activation<P, D> stack(std::initializer_list<Activation<P, D>> parts, detail::Axis along = 0) {
  return stack(std::vector(parts), along);
}

}  // namespace halfstep
