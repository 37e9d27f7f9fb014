#pragma once

#include <halfstep/backend/kernels/softmax.hpp>
#include <halfstep/ops/reshape.hpp>

namespace halfstep {
namespace detail {

template <class P, class D>
Activation<P, D> softmax(const char* name, const Activation<P, D>& x, int axis, bool logarithm,
                         const Matching<P, D>* keep) {
  using T = typename P::compute;
  const Shape shape = x.shape();
  if (detail::axis_of(shape, axis, name) != shape.rank() - 1) {
    const auto turned = softmax(name, transpose(x, axis, -1), -1, logarithm, keep);
    return view(name, transpose(turned, axis, -1), shape, layout_of(x));
  }
  Op<P, D> op(name, x);
  const Buffer<T> mask = keep ? Access::buffer(broadcast_to(keep->detach(), shape)) : Buffer<T>{};
  op.check(!keep || &runtime_of(mask) == &op.runtime, "its inputs belong to different contexts");
  const kernel::Rows rows{shape.without(-1).elements(), shape[-1]};
  const auto& input = Access::buffer(x);
  const auto out = op.allocate(input.size());
  op.launch(kernel::Softmax<T>{rows, logarithm, input.data(), mask.data(), nullptr, out.data()});
  return op.result(out, shape, layout_of(x), [=](auto& back) {
    const auto dx = back.reuse_gradient();
    back.launch(kernel::Softmax<T>{rows, logarithm, input.data(), mask.data(), back.gradient.data(), dx.data()});
    back.give(0, dx);
  });
}

}  // namespace detail

/// Turns logits into probabilities along an axis.
template <class P, class D>
Activation<P, D> softmax(const Activation<P, D>& x, detail::Axis axis = -1) {
  return detail::softmax("softmax", x, axis.number, false, nullptr);
}

/// Turns logits into log-probabilities along an axis.
template <class P, class D>
Activation<P, D> log_softmax(const Activation<P, D>& x, detail::Axis axis = -1) {
  return detail::softmax("log_softmax", x, axis.number, true, nullptr);
}

/// Softmax over the last axis, among the elements whose mask is not 0. The mask broadcasts.
/// Masked elements, and so a row that has no others, give 0 and get no gradient.
template <class P, class D>
Activation<P, D> masked_softmax(const Activation<P, D>& x, const detail::Matching<P, D>& mask) {
  return detail::softmax("masked_softmax", x, -1, false, &mask);
}

}  // namespace halfstep
