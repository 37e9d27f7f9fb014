#pragma once

#include <halfstep/autograd/parameter.hpp>
#include <halfstep/ops/misuse.hpp>
#include <halfstep/ops/summation.hpp>

#include <memory>
#include <utility>

namespace halfstep {

/// Integer ids or positions on a device. They are never held as floats.
template <class D = Cpu>
class Indices {
 public:
  template <class Range = std::initializer_list<Index>>
  Indices(const Context<D>& context, const Range& values) : Indices(context, values, {std::ssize(values)}) {}

  template <class Range = std::initializer_list<Index>>
  Indices(const Context<D>& context, const Range& values, const Shape& shape)
      : state_{std::make_shared<detail::IndexList>(detail::runtime_of(context), detail::to_int32(values, "Indices")),
               shape, nullptr} {
    detail::require(shape.elements() == std::ssize(values), "Indices: the shape ", shape, " does not hold ",
                    std::size(values), " values");
  }

  const Shape& shape() const { return state_.shape; }
  const std::vector<std::int32_t>& values() const { return state_.list->host; }

 private:
  friend detail::Access;
  Indices(const std::shared_ptr<detail::IndexList>& list, detail::Layout layout)
      : state_{list, {list->device.size()}, std::move(layout)} {}

  struct State {
    std::shared_ptr<detail::IndexList> list;
    Shape shape;
    detail::Layout layout;
  } state_;
};

namespace detail {

/// `shape` with one axis replaced by several.
inline Shape splice(const Shape& shape, int axis, const Shape& inserted) {
  Shape result;
  for (int i = 0; i < shape.rank(); ++i) {
    for (const Index size : i == axis ? inserted : Shape{shape[i]}) result.push_back(size);
  }
  return result;
}

template <class P, class D>
Buffer<typename P::compute> gather_rows(const Op<P, D>& op, const typename P::compute* table,
                                        const kernel::Around& axes, const IndexList& ids) {
  op.check(&runtime_of(ids.device) == &op.runtime, "its inputs belong to different contexts");
  auto out = op.allocate(axes.outer * ids.device.size() * axes.inner);
  op.launch(kernel::Gather<typename P::compute>{axes, ids.device.size(), ids.device.data(), table, out.data()});
  return out;
}

/// The caller has checked the ids; a negative one gives zeros.
template <class P, class D>
Activation<P, D> gather(const char* name, const Activation<P, D>& x, const kernel::Around& axes,
                        const std::shared_ptr<IndexList>& ids, const Shape& shape, const Layout& layout) {
  Op<P, D> op(name, x);
  return op.result(gather_rows(op, x.tensor().data(), axes, *ids), shape, layout, [=](auto& back) {
    const auto dx = back.allocate(axes.outer * axes.length * axes.inner);
    dx.zero();
    back.launch(ids->scatter(axes, back.gradient.data(), dx.data()));
    back.give(0, dx);
  });
}

}  // namespace detail

/// Picks positions along an axis, like NumPy's take: that axis is replaced by the shape of the indices.
template <class P, class D>
Activation<P, D> gather(const Activation<P, D>& x, const Indices<D>& indices, detail::Axis along = 0) {
  const int axis = detail::axis_of(x.shape(), along.number, "gather");
  const auto& ids = detail::Access::state(indices).list;
  ids->require_below(x.shape()[axis], "gather");
  return detail::gather("gather", x, detail::around(x.shape(), axis), ids,
                        detail::splice(x.shape(), axis, indices.shape()),
                        axis == 0 ? detail::layout_of(indices) : detail::layout_of(x));
}

}  // namespace halfstep
