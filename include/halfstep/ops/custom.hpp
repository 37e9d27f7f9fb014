#pragma once

#include <halfstep/autograd/op.hpp>

#include <array>
#include <utility>

namespace halfstep {
namespace detail {

/// The backward pass adds to gradients in place, which it must not do to a view.
template <class D, class T>
Buffer<T> owned(const Buffer<T>& values) {
  if (!values.allocation()->is_borrowed()) return values;
  Buffer<T> copy(values.memory(), values.size());
  launch<D>(runtime_of(values), kernel::Convert<T, T>{{copy.size()}, values.data(), copy.data()});
  return copy;
}

}  // namespace detail

/// Applies a function of yours to each element of inputs of one shape, in one kernel and in the accumulator's type.
/// It has no backward: custom_op gives it one. For CUDA, mark the function HALFSTEP_HOST_DEVICE.
/// The calling file must see the device's kernels, so it cannot define HALFSTEP_SEPARATE_KERNELS.
template <class F, class P, class D, class... Rest>
Activation<P, D> map(const F& function, const Activation<P, D>& first, const Rest&... rest) {
  const std::array<Activation<P, D>, 1 + sizeof...(Rest)> inputs{first, rest...};
  detail::Op<P, D> op("map", detail::runtime_of(first.context()));
  const auto out = op.allocate(first.shape().elements());
  detail::kernel::Map<typename P::compute, F, 1 + sizeof...(Rest)> kernel{{out.size()}, function, {}, out.data()};
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    op.add_input(inputs[i]);
    op.check(!op.recorded(), "it has no backward, but input ", i,
             " needs a gradient; call it inside custom_op, or detach() the input");
    op.check(inputs[i].shape() == first.shape(), "the shapes ", first.shape(), " and ", inputs[i].shape(), " differ");
    kernel.inputs[i] = inputs[i].tensor().data();
  }
  op.launch(kernel);
  return op.result(out, first.shape(), detail::layout_of(first), [](auto&) {});
}

/// An op with its own backward. `forward(inputs...)` gives the result, and `backward(gradient, inputs...)` gives the
/// inputs' gradients: one activation, or a std::array of them. Neither is recorded. The gradient carries the loss
/// scale, so `backward` must be linear in it. `name` is a string literal, for messages.
template <class Forward, class Backward, class P, class D, class... Rest>
Activation<P, D> custom_op(const char* name, const Forward& forward, Backward backward, const Activation<P, D>& first,
                           const Rest&... rest) {
  using Inputs = std::array<Activation<P, D>, 1 + sizeof...(Rest)>;
  detail::Op<P, D> op(name, first, rest...);
  const Inputs inputs{first.detach(), rest.detach()...};
  const ModeScope unrecorded = first.context().no_grad();
  const Activation<P, D> out = std::apply(forward, inputs);
  const Shape shape = out.shape();
  const detail::Layout& layout = detail::layout_of(out);
  return op.result(detail::Access::buffer(out), shape, layout, [=, backward = std::move(backward)](auto& back) {
    const ModeScope also_unrecorded = inputs[0].context().no_grad();
    auto gradient = detail::Access::make<Activation<P, D>>(Tensor<typename P::compute, D>(back.gradient, shape));
    detail::Access::state(gradient).layout = layout;
    const Inputs parts{std::apply([&](const auto&... x) { return backward(gradient, x...); }, inputs)};
    for (int i = 0; i < std::ssize(inputs); ++i) {
      if (!back.wants(i)) continue;
      detail::require(parts[i].shape() == inputs[i].shape(), name, ": its backward gave the shape ", parts[i].shape(),
                      " for input ", i, " of shape ", inputs[i].shape());
      back.give(i, detail::owned<D>(detail::Access::buffer(parts[i])));
    }
  });
}

}  // namespace halfstep
