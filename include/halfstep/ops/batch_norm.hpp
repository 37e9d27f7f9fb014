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

/// [2, width]: the means of all rows, and the squared distances from them.
template <class P, class D, class A = typename P::accumulator>
Buffer<A> moments_of(const Launcher<P, D>& on, const kernel::ColumnBlocks& all, const typename P::compute* x) {
  Buffer<A> moments(on.runtime, all.blocks() * 2 * all.width, Purpose::workspace);
  on.launch(kernel::BlockMoments<typename P::compute>{all, x, moments.data()});
  for (Index unit = all.block; unit < all.rows; unit *= all.block) {
    const kernel::ColumnBlocks parts{ceil_div(all.rows, unit), all.width};
    const Buffer<A> joined(on.runtime, parts.blocks() * 2 * all.width, Purpose::workspace);
    on.launch(kernel::JoinMoments<A>{parts, unit, all.rows, moments.data(), joined.data()});
    moments = joined;
  }
  return moments;
}

struct NormSettings {
  bool by_batch;
  double momentum, epsilon;
  kernel::Function function;
};

/// function(norm(x) + shortcut), where each channel of the last axis is normalised by the batch's statistics or else by
/// the running ones. The shortcut is optional, and rules out silu.
template <class P, class D, class Layer>
Activation<P, D> batch_norm(const Activation<P, D>& x, const Matching<P, D>* shortcut, const Layer& layer,
                            const NormSettings& settings) {
  using T = typename P::compute;
  using A = typename P::accumulator;
  using kernel::Function;
  const Function function = settings.function;
  Op<P, D> op("batch_norm", x);
  if (shortcut) op.add_input(*shortcut);
  const auto weight = op.use(layer.weight), bias = op.use(layer.bias);
  Op<Running<A>, D> reader(op.name(), op.runtime);
  const auto mean = reader.use(layer.running_mean), variance = reader.use(layer.running_variance);
  const Shape shape = x.shape();
  op.check(shape.rank() > 1 && Shape{shape[-1]} == layer.weight.shape(), "'", weight.state->path,
           "' needs [examples, ..., ", layer.weight.shape().elements(), "], but got the shape ", shape);
  if (shortcut) op.check(shortcut->shape() == shape, "needs a shortcut of ", shape, ", but got ", shortcut->shape());
  const kernel::ColumnBlocks blocks{shape.without(-1).elements(), shape[-1]};
  const bool by_batch = settings.by_batch, adds = shortcut != nullptr;
  op.check(!by_batch || blocks.rows > 1, "'", weight.state->path,
           "' needs more than one value for each channel to train, ", "but got the shape ", shape);

  const Buffer<T> input = Access::buffer(x), out = op.allocate(shape.elements());
  const Buffer<A> statistics(op.runtime, 3 * blocks.width);
  op.launch(kernel::ChannelStatistics<A>{{blocks.width},
                                         static_cast<double>(blocks.rows),
                                         (by_batch ? moments_of(op, blocks, input.data()) : Buffer<A>{}).data(),
                                         mean.data(),
                                         variance.data(),
                                         settings.epsilon,
                                         statistics.data()});
  const auto normalized = [=](Function applied) {
    return kernel::Normalized<T>{blocks, input.data(), statistics.data(), weight.data(), bias.data(), applied};
  };
  op.launch(kernel::BatchNorm<T>{normalized(function), adds ? shortcut->tensor().data() : nullptr, out.data()});
  const Buffer<T> rectified = adds && function == Function::relu ? out : Buffer<T>{};
  return op.result(out, shape, layout_of(x), [=](auto& back) {
    const Buffer<T> spare = adds && !rectified ? Buffer<T>{} : back.reuse_gradient(),
                    dy = rectified ? spare : back.gradient;
    if (rectified)
      back.launch(kernel::Unary<T>{{dy.size()}, function, rectified.data(), back.gradient.data(), dy.data()});
    const auto norm = normalized(adds ? Function::identity : function);
    const Buffer<A> sums(back.runtime, 2 * blocks.width);
    if (weight.trained || bias.trained || by_batch) {
      const Buffer<A> partial(back.runtime, blocks.blocks() * sums.size(), Purpose::workspace);
      back.launch(kernel::BlockGradients<T>{norm, dy.data(), partial.data()});
      sum_along<D>(back.runtime, {1, blocks.blocks(), sums.size()}, partial.data(), nullptr, sums.data());
    }
    give_to_parameter(back, bias, sums.data());
    give_to_parameter(back, weight, sums.data() + blocks.width);
    if (by_batch) {
      stage_statistic(back, mean, statistics.data(), settings.momentum);
      stage_statistic(back, variance, statistics.data() + blocks.width, settings.momentum);
    }
    if (back.wants(0)) {
      const auto dx = adds ? back.allocate(dy.size()) : spare;
      back.launch(kernel::BatchNormBackward<T>{norm, dy.data(), by_batch ? sums.data() : nullptr, dx.data()});
      back.give(0, dx);
    }
    if (adds) back.give(1, dy);
  });
}

}  // namespace halfstep::detail
