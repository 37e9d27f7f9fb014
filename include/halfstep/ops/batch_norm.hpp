#pragma once

#include <halfstep/autograd/parameter.hpp>
#include <halfstep/backend/kernels/batch_norm.hpp>
#include <halfstep/ops/summation.hpp>

namespace halfstep::detail {

/// The backward pass stages a statistic's next value where a gradient would be, so it shares a gradient's fate: a step
/// commits it, and a skipped or discarded one drops it.
template <class P, class D, class A>
void stage_statistic(const Backward<P, D>& back, const ParameterUse<Running<A>>& statistic, const A* batch,
                     double momentum) {
  const auto [staged, again] = back.template as<Running<A>>().target(statistic);
  back.launch(kernel::Blend<A>{
      {statistic.state->size()}, again ? staged : statistic.data(), batch, static_cast<A>(momentum), staged});
}

template <class P, class D, class A>
void give_to_parameter(const Backward<P, D>& back, const ParameterUse<P>& parameter, const A* part) {
  if (!parameter.trained) return;
  const auto [sum, accumulate] = back.target(parameter);
  back.launch(kernel::Convert<A, A>{{parameter.state->size()}, part, sum, accumulate ? sum : nullptr});
}

/// Normalises each channel of the last axis, by the batch's statistics or else by the running ones.
template <class P, class D, class Layer>
Activation<P, D> batch_norm(const Activation<P, D>& x, const Layer& layer, bool by_batch, double momentum,
                            double epsilon) {
  using T = typename P::compute;
  using A = typename P::accumulator;
  Op<P, D> op("batch_norm", x);
  const auto weight = op.use(layer.weight), bias = op.use(layer.bias);
  Op<Running<A>, D> reader(op.name(), op.runtime);
  const auto mean = reader.use(layer.running_mean), variance = reader.use(layer.running_variance);
  const Shape shape = x.shape();
  op.check(shape.rank() > 1 && Shape{shape[-1]} == layer.weight.shape(), "'", weight.state->path,
           "' needs [examples, ..., ", layer.weight.shape().elements(), "], but got the shape ", shape);
  const kernel::ColumnBlocks blocks{shape.without(-1).elements(), shape[-1]};
  const kernel::Rows rows{blocks.rows, blocks.width};
  op.check(!by_batch || rows.rows > 1, "'", weight.state->path,
           "' needs more than one value for each channel to train, ", "but got the shape ", shape);

  const Buffer<T> input = Access::buffer(x), out = op.allocate(shape.elements());
  const auto moments = by_batch ? Buffer<A>(op.runtime, blocks.blocks() * 2 * rows.width) : Buffer<A>{};
  const Buffer<A> statistics(op.runtime, 3 * rows.width);
  if (by_batch) op.launch(kernel::BlockMoments<T>{blocks, input.data(), moments.data()});
  op.launch(
      kernel::ChannelStatistics<A>{blocks, moments.data(), mean.data(), variance.data(), epsilon, statistics.data()});
  op.launch(kernel::BatchNorm<T>{rows, input.data(), statistics.data(), weight.data(), bias.data(), out.data()});
  return op.result(out, shape, layout_of(x), [=](auto& back) {
    const T* dy = back.gradient.data();
    const Buffer<A> sums(back.runtime, 2 * rows.width);
    if (weight.trained || bias.trained || by_batch) {
      const Buffer<A> partial(back.runtime, blocks.blocks() * sums.size());
      back.launch(kernel::BlockGradients<T>{blocks, input.data(), dy, statistics.data(), partial.data()});
      sum_along<D>(back.runtime, {1, blocks.blocks(), sums.size()}, partial.data(), nullptr, sums.data());
    }
    give_to_parameter(back, bias, sums.data());
    give_to_parameter(back, weight, sums.data() + rows.width);
    if (by_batch) {
      stage_statistic(back, mean, statistics.data(), momentum);
      stage_statistic(back, variance, statistics.data() + rows.width, momentum);
    }
    if (!back.wants(0)) return;
    const auto dx = back.reuse_gradient();
    back.launch(kernel::BatchNorm<T>{rows, input.data(), statistics.data(), weight.data(), nullptr, dx.data(), dy,
                                     by_batch ? sums.data() : nullptr});
    back.give(0, dx);
  });
}

}  // namespace halfstep::detail
