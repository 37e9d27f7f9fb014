#pragma once

#include <halfstep/backend/kernels/gated.hpp>
#include <halfstep/ops/broadcast.hpp>

// The middle of a gated feed-forward layer, in one pass that keeps only its inputs.
namespace halfstep {

/// f(gate) * value: SwiGLU with `silu`, GeGLU with `gelu`, GLU with `sigmoid`.
template <class P, class D>
Activation<P, D> gated(const Activation<P, D>& gate, const detail::Matching<P, D>& value, Nonlinearity nonlinearity) {
  using Kernel = detail::kernel::Gated<typename P::compute>;
  detail::Op<P, D> op("gated", gate, value);
  op.check(gate.shape() == value.shape(), "the gate ", gate.shape(), " and the value ", value.shape(),
           " must have one shape");
  const detail::Layout layout = detail::common_layout(detail::layout_of(gate), detail::layout_of(value), op.name());
  const auto inputs = std::pair(detail::Access::buffer(gate), detail::Access::buffer(value));
  const auto out = op.allocate(inputs.first.size());
  const Kernel forward{.nonlinearity = nonlinearity,
                       .rows = 1,
                       .width = out.size(),
                       .stride = out.size(),
                       .gate = inputs.first.data(),
                       .value = inputs.second.data(),
                       .out = out.data()};
  op.launch(forward);
  return op.result(out, gate.shape(), layout, [forward, inputs](auto& back) {
    const auto of_gate = back.allocate(inputs.first.size());
    const auto of_value = back.reuse_gradient();
    Kernel kernel = forward;
    kernel.gradient = back.gradient.data();
    kernel.gate_gradient = of_gate.data();
    kernel.value_gradient = of_value.data();
    back.launch(kernel);
    back.give(0, of_gate);
    back.give(1, of_value);
  });
}

/// The first half of the last axis is the gate, and the second the value.
template <class P, class D>
Activation<P, D> gated(const Activation<P, D>& joined, Nonlinearity nonlinearity) {
  using Kernel = detail::kernel::Gated<typename P::compute>;
  detail::Op<P, D> op("gated", joined);
  const Shape& full = joined.shape();
  op.check(full.rank() > 0 && full[-1] % 2 == 0, "needs a last axis of even size, but got the shape ", full);
  const Shape shape = full.with(-1, full[-1] / 2);
  const auto& input = detail::Access::buffer(joined);
  const auto out = op.allocate(shape.elements());
  const Index half_way = out.size() > 0 ? shape[-1] : 0;
  const Kernel forward{.nonlinearity = nonlinearity,
                       .rows = shape.without(-1).elements(),
                       .width = shape[-1],
                       .stride = full[-1],
                       .gate = input.data(),
                       .value = input.data() + half_way,
                       .out = out.data()};
  op.launch(forward);
  return op.result(out, shape, detail::layout_within(joined, shape), [forward, input, half_way](auto& back) {
    const auto dx = back.allocate(input.size());
    Kernel kernel = forward;
    kernel.gradient = back.gradient.data();
    kernel.gate_gradient = dx.data();
    kernel.value_gradient = dx.data() + half_way;
    back.launch(kernel);
    back.give(0, dx);
  });
}

}  // namespace halfstep
