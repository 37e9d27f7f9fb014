#pragma once

#include <halfstep/autograd/parameter.hpp>
#include <halfstep/backend/kernels/layer_norm.hpp>
#include <halfstep/ops/broadcast.hpp>
#include <halfstep/ops/dropout.hpp>

namespace halfstep::detail {

/// LayerNorm(dropout(x) + residual) over the last axis, in one pass. The residual is optional.
template <class P, class D>
Activation<P, D> layer_norm(const Activation<P, D>& x, const Matching<P, D>* residual, double dropout_rate,
                            const Parameter<P, D>& scale, const Parameter<P, D>& shift, double epsilon) {
  using T = typename P::compute;
  using A = typename P::accumulator;
  Op<P, D> op("layer_norm", x);
  const auto weight = op.use(scale), bias = op.use(shift);
  const Shape shape = x.shape();
  op.check(shape.rank() > 0 && Shape{shape[-1]} == scale.shape() && shift.shape() == scale.shape(), "'",
           weight.state->path, "' needs a last axis of ", scale.shape().elements(), ", but got the shape ", shape);
  Layout layout = layout_of(x);
  if (residual) {
    op.add_input(*residual);
    op.check(residual->shape() == shape, "the residual ", residual->shape(), " must have the input's shape ", shape);
    layout = common_layout(layout, layout_of(*residual), op.name());
  }
  const kernel::Rows rows{shape.without(-1).elements(), shape[-1]};
  const kernel::DropoutMask mask = next_mask(op.runtime, dropout_rate, op.name());
  const auto out = op.allocate(shape.elements());
  const auto normalized = op.recorded() ? op.allocate(out.size()) : Buffer<T>{};
  const auto inverse = op.recorded() ? Buffer<A>(op.runtime, rows.rows) : Buffer<A>{};
  op.launch(kernel::LayerNorm<T>{rows, x.tensor().data(), residual ? residual->tensor().data() : nullptr, weight.data(),
                                 bias.data(), out.data(), normalized.data(), inverse.data(), static_cast<A>(epsilon),
                                 mask, owners_of(shape, layout, rows.rows)});
  return op.result(out, shape, layout, [=, has_residual = residual != nullptr](auto& back) {
    const T* dy = back.gradient.data();
    sum_into_parameter(back, weight, rows.rows, dy, normalized.data());
    sum_into_parameter(back, bias, rows.rows, dy);
    if (!back.wants(0) && !(has_residual && back.wants(1))) return;
    const auto sum = back.reuse_gradient();
    const auto dropped = mask.active() ? back.allocate(sum.size()) : Buffer<T>{};
    back.launch(kernel::LayerNormBackward<T>{rows, dy, normalized.data(), inverse.data(), weight.data(), sum.data(),
                                             dropped.data(), mask, owners_of(shape, layout, rows.rows)});
    back.give(0, dropped ? dropped : sum);
    if (has_residual) back.give(1, sum);
  });
}

}  // namespace halfstep::detail
