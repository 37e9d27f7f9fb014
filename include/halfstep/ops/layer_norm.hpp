#pragma once

#include <halfstep/autograd/parameter.hpp>
#include <halfstep/backend/kernels/layer_norm.hpp>
#include <halfstep/ops/broadcast.hpp>
#include <halfstep/ops/dropout.hpp>

namespace halfstep::detail {

template <class T>
bool sums_in_layer_norm(const kernel::Rows& rows) {
  return rows.rows * rows.width > 0 && rows.width % 8 == 0 &&
         rows.width <= kernel::LayerNormBackwardWithSums<T>::widest;
}

/// Returns the partial sums of x's gradient.
template <class P, class D, class Kernel>
PartialSums launch_with_sums(const Backward<P, D>& back, Kernel kernel, const ParameterUse<P>& weight,
                             const ParameterUse<P>& bias) {
  const PartialSums all{
      {back.runtime, kernel.parts() * 3 * kernel.width, Purpose::workspace}, kernel.parts(), 0, 3 * kernel.width};
  kernel.partial = all.values.data();
  back.launch(kernel);
  back.add_sums(weight, all.piece(0, 3)), back.add_sums(bias, all.piece(1, 3));
  return all.piece(2, 3);
}

struct RowNormSettings {
  double epsilon;
  double dropout = 0;
  bool centres = true;  ///< Without this it is RMSNorm.
};

/// LayerNorm(dropout(x) + residual) over the last axis, in one pass. The residual and the shift are optional.
template <class P, class D>
Activation<P, D> layer_norm(const Activation<P, D>& x, const Matching<P, D>* residual, const Parameter<P, D>& scale,
                            const std::type_identity_t<Parameter<P, D>>* shift, const RowNormSettings& settings) {
  using T = typename P::compute;
  using A = typename P::accumulator;
  Op<P, D> op(settings.centres ? "layer_norm" : "rms_norm", x);
  const auto weight = op.use(scale);
  const auto bias = shift ? op.use(*shift) : ParameterUse<P>{};
  const Shape shape = x.shape();
  op.check(shape.rank() > 0 && Shape{shape[-1]} == scale.shape() && (!shift || shift->shape() == scale.shape()), "'",
           weight.state->path, "' needs a last axis of ", scale.shape().elements(), ", but got the shape ", shape);
  Layout layout = layout_of(x);
  if (residual) {
    op.add_input(*residual);
    op.check(residual->shape() == shape, "the residual ", residual->shape(), " must have the input's shape ", shape);
    layout = common_layout(layout, layout_of(*residual), op.name());
  }
  const kernel::Rows rows{shape.without(-1).elements(), shape[-1]};
  const kernel::DropoutMask mask = next_mask(op.runtime, settings.dropout, op.name());
  const auto out = op.allocate(shape.elements());
  const auto normalized = op.recorded() ? op.allocate(out.size()) : Buffer<T>{};
  const auto inverse = op.recorded() ? Buffer<A>(op.runtime, rows.rows) : Buffer<A>{};
  op.launch(kernel::LayerNorm<T>{rows, x.tensor().data(), residual ? residual->tensor().data() : nullptr, weight.data(),
                                 bias.data(), out.data(), normalized.data(), inverse.data(),
                                 static_cast<A>(settings.epsilon), mask, owners_of(shape, layout, rows.rows),
                                 settings.centres});
  return op.result(out, shape, layout, [=, has_residual = residual != nullptr](auto& back) {
    const bool with_sums = sums_on_the_way<P, D> && sums_in_layer_norm<T>(rows);
    if (!with_sums) {
      sum_into_parameter(back, weight, rows.rows, back.gradient.data(), normalized.data());
      sum_into_parameter(back, bias, rows.rows, back.gradient.data());
      if (!back.wants(0) && !(has_residual && back.wants(1))) return;
    }
    const auto sum = back.reuse_gradient();
    const auto dropped = mask.active() ? back.allocate(sum.size()) : Buffer<T>{};
    const kernel::LayerNormBackward<T> kernel{rows,
                                              back.gradient.data(),
                                              normalized.data(),
                                              inverse.data(),
                                              weight.data(),
                                              sum.data(),
                                              dropped.data(),
                                              mask,
                                              owners_of(shape, layout, rows.rows),
                                              settings.centres};
    PartialSums of_input;
    if (!with_sums) {
      back.launch(kernel);
    } else if constexpr (sums_on_the_way<P, D>) {
      of_input = launch_with_sums(back, kernel::LayerNormBackwardWithSums<T>{kernel}, weight, bias);
    }
    back.give(0, dropped ? dropped : sum, of_input);
    if (has_residual) back.give(1, sum);
  });
}

}  // namespace halfstep::detail
