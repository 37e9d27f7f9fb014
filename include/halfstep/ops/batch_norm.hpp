#pragma once

#include <halfstep/autograd/parameter.hpp>
#include <halfstep/autograd/team.hpp>
#include <halfstep/backend/kernels/batch_norm.hpp>
#include <halfstep/backend/kernels/rank_moments.hpp>
#include <halfstep/ops/pooling.hpp>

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

/// One use of a BatchNorm layer, whose channels are the last axis: by the batch's statistics, or else the running ones.
template <class P, class D>
class Normalization {
  using T = typename P::compute;
  using A = typename P::accumulator;

 public:
  /// The rows are `groups` images, if that matters.
  template <class Layer>
  Normalization(Op<P, D>& op, const Activation<P, D>& x, const Layer& layer, const NormSettings& settings,
                Index groups = 1)
      : weight_(op.use(layer.weight)), bias_(op.use(layer.bias)), input_(Access::buffer(x)), settings_(settings) {
    Op<Running<A>, D> reader(op.name(), op.runtime);
    mean_ = reader.use(layer.running_mean), variance_ = reader.use(layer.running_variance);
    const Shape shape = x.shape();
    op.check(shape.rank() > 1 && Shape{shape[-1]} == layer.weight.shape(), "'", weight_.state->path,
             "' needs [examples, ..., ", layer.weight.shape().elements(), "], but got the shape ", shape);
    const kernel::ColumnBlocks all{shape.without(-1).elements(), shape[-1]};
    shared_ = settings.by_batch && op.runtime.team && op.runtime.group()->options.shared_batch_norm;
    const double own = shared_ && op.runtime.stand_in ? 0 : static_cast<double>(all.rows);
    const double count = shared_ ? op.runtime.team->total(own) : own;
    op.check(!settings.by_batch || count > 1, "'", weight_.state->path,
             "' needs more than one value for each channel to train, ", "but got the shape ", shape);
    own_share_ = own / count;
    blocks_ = {all.rows / most(1, groups), all.width, groups};
    statistics_ = {op.runtime, 3 * all.width};
    const Buffer<A> moments = settings.by_batch ? moments_of(op, all, input_.data()) : Buffer<A>{};
    if (shared_) {
      const Buffer<double> sums(op.runtime, moments.size(), Purpose::workspace);
      op.launch(kernel::RankMoments<A>{{all.width}, own, moments.data(), sums.data(), true});
      op.runtime.team->sum_now(sums.data(), sums.size(), sizeof(double));
      op.launch(kernel::RankMoments<A>{{all.width}, count, moments.data(), sums.data(), false});
    }
    op.launch(kernel::ChannelStatistics<A>{
        {all.width}, count, moments.data(), mean_.data(), variance_.data(), settings.epsilon, statistics_.data()});
  }

  kernel::Normalized<T> with(kernel::Function function) const {
    return {blocks_, input_.data(), statistics_.data(), weight_.data(), bias_.data(), function};
  }

  /// Gives the layer and input 0 their gradients. `first` comes with its pointers, but for `partial` and `inner`;
  /// `dx` may be its gradient, and is null if that is not wanted.
  void backward(const Backward<P, D>& back, kernel::BlockGradients<T> first, const Buffer<T>& dx) const {
    const Index parts = blocks_.groups * blocks_.blocks(), width = blocks_.width;
    const Buffer<A> sums(back.runtime, 2 * width), partial(back.runtime, parts * sums.size(), Purpose::workspace);
    first.partial = partial.data();
    first.inner = first.function != kernel::Function::identity || first.gate ? dx.data() : nullptr;
    back.launch(first);
    sum_along<D>(back.runtime, {1, parts, sums.size()}, partial.data(), nullptr, sums.data());
    give_to_parameter(back, bias_, sums.data());
    give_to_parameter(back, weight_, sums.data() + width);
    if (settings_.by_batch && (shared_ || !back.runtime.stand_in)) {
      stage_statistic(back, mean_, statistics_.data(), settings_.momentum);
      stage_statistic(back, variance_, statistics_.data() + width, settings_.momentum);
    }
    if (!dx) return;
    if (shared_) {
      back.runtime.team->sum_now(sums.data(), sums.size(), sizeof(A));
      multiply<D>(back.runtime, sums.data(), sums.size(), own_share_);  // The kernel divides by this rank's rows.
    }
    back.launch(kernel::BatchNormBackward<T>{first, first.inner ? first.inner : first.gradient,
                                             settings_.by_batch ? sums.data() : nullptr, dx.data()});
    back.give(0, dx);
  }

 private:
  ParameterUse<P> weight_, bias_;
  ParameterUse<Running<A>> mean_, variance_;
  Buffer<T> input_;
  Buffer<A> statistics_;
  NormSettings settings_;
  kernel::ColumnBlocks blocks_{};
  bool shared_ = false;  // Among the ranks.
  double own_share_ = 1;
};

/// function(norm(x) + shortcut). The shortcut is optional, and rules out silu.
template <class P, class D, class Layer>
Activation<P, D> batch_norm(const Activation<P, D>& x, const Matching<P, D>* shortcut, const Layer& layer,
                            const NormSettings& settings) {
  using T = typename P::compute;
  const kernel::Function function = settings.function;
  const bool adds = shortcut != nullptr;
  Op<P, D> op("batch_norm", x);
  if (adds) {
    op.add_input(*shortcut);
    op.check(shortcut->shape() == x.shape(), "needs a shortcut of ", x.shape(), ", but got ", shortcut->shape());
  }
  const Normalization<P, D> norm(op, x, layer, settings);
  const auto out = op.allocate(x.shape().elements());
  op.launch(kernel::BatchNorm<T>{norm.with(function), adds ? shortcut->tensor().data() : nullptr, out.data()});
  const Buffer<T> rectified = adds && function == kernel::Function::relu ? out : Buffer<T>{};
  return op.result(out, x.shape(), layout_of(x), [=](auto& back) {
    const Buffer<T> dy = rectified ? back.reuse_gradient() : Buffer<T>{};
    if (dy) back.launch(kernel::Unary<T>{{dy.size()}, function, rectified.data(), back.gradient.data(), dy.data()});
    const Buffer<T> dx = !back.wants(0) ? Buffer<T>{}
                         : adds         ? back.allocate(back.gradient.size())
                                        : back.reuse_gradient();
    norm.backward(
        back,
        {norm.with(adds ? kernel::Function::identity : function), (dy ? dy : back.gradient).data(), nullptr, nullptr},
        dx);
    if (adds) back.give(1, dy ? dy : back.gradient);
  });
}

/// Squeeze-excitation of function(norm(x)), where `gate_of` takes the channels' means. BatchNorm's own passes take
/// those means and apply the gate to the gradient, which saves three passes over the images.
template <class P, class D, class Layer, class Gate>
Activation<P, D> batch_norm_and_excite(const Activation<P, D>& x, const Layer& layer, const NormSettings& settings,
                                       const Gate& gate_of) {
  using T = typename P::compute;
  Op<P, D> squeeze("batch_norm", x);
  const kernel::ColumnBlocks pixels = pixels_of(x.shape(), "squeeze_excite");
  const Normalization<P, D> norm(squeeze, x, layer, settings, pixels.groups);
  const auto normal = squeeze.allocate(x.shape().elements());
  const auto averages = add_up_blocks(squeeze, pixels, 1 / static_cast<double>(pixels.rows), [&](Wide<T>* partial) {
    squeeze.launch(kernel::BatchNorm<T>{norm.with(settings.function), nullptr, normal.data(), partial});
  });
  // The second op hands its gradient and its gate to the first, which only it can reach.
  const auto handed = std::make_shared<std::pair<Buffer<T>, Buffer<T>>>();
  const auto means = squeeze.result(averages, {pixels.groups, pixels.width}, nullptr, [=](auto& back) {
    const auto [dy, factors] = std::exchange(*handed, {});
    const Buffer<T> dx = !back.wants(0)                     ? Buffer<T>{}
                         : dy.allocation().use_count() == 1 ? dy
                                                            : back.allocate(dy.size());
    norm.backward(
        back, {norm.with(settings.function), dy.data(), nullptr, nullptr, factors.data(), back.gradient.data()}, dx);
  });

  const Activation<P, D> gate = gate_of(means);
  Op<P, D> op("scale_channels", gate);
  const auto factors = Access::buffer(gate), out = op.allocate(normal.size());
  op.launch(kernel::ChannelAffine<T>{pixels, normal.data(), factors.data(), nullptr, 0, out.data()});
  return op.result(out, x.shape(), nullptr, [=](auto& back) {
    back.give(0, sum_pixels(back, pixels, normal.data(), back.gradient.data(), 1));
    *handed = {back.gradient, factors};
  });
}

}  // namespace halfstep::detail
