#pragma once

#include <halfstep/autograd/parameter.hpp>
#include <halfstep/backend/kernels/channel_totals.hpp>
#include <halfstep/ops/pooling.hpp>

namespace halfstep::detail {

/// The backward pass stages a statistic's next value where a gradient would be, so it shares a gradient's fate: a step
/// commits it, and a skipped or discarded one drops it.
template <class P, class D, class A>
kernel::Blend<A> staging_of(const Backward<P, D>& back, const ParameterUse<Running<A>>& statistic, const A* batch,
                            double momentum) {
  const auto [staged, again] = back.template as<Running<A>>().target(statistic);
  return {{statistic.state->size()}, again ? staged : statistic.data(), batch, static_cast<A>(momentum), staged};
}

/// Has no `out` if the parameter is not trained.
template <class P, class D, class A>
kernel::Convert<A, A> giving_of(const Backward<P, D>& back, const ParameterUse<P>& parameter, const A* part) {
  if (!parameter.trained) return {};
  const auto [sum, accumulate] = back.target(parameter);
  return {{parameter.state->size()}, part, sum, accumulate ? sum : nullptr};
}

/// [2, width]: the means of all rows, and the squared distances from them.
template <class P, class D, class A = typename P::accumulator>
Buffer<A> moments_of(const Launcher<P, D>& on, const kernel::ColumnBlocks& all, const typename P::compute* x) {
  Buffer<A> moments(on.runtime, (is_gpu<D> ? 1 : all.blocks()) * 2 * all.width, Purpose::workspace);
  if constexpr (is_gpu<D>) {
    on.launch(kernel::MomentTotals<typename P::compute>{.all = all, .x = x, .moments = moments.data()});
  } else {
    on.launch(kernel::BlockMoments<typename P::compute>{all, x, moments.data()});
    for (Index unit = all.block; unit < all.rows; unit *= all.block) {
      const kernel::ColumnBlocks parts{ceil_div(all.rows, unit), all.width};
      const Buffer<A> joined(on.runtime, parts.blocks() * 2 * all.width, Purpose::workspace);
      on.launch(kernel::JoinMoments<A>{parts, unit, all.rows, moments.data(), joined.data()});
      moments = joined;
    }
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
    shared_ = settings.by_batch && op.runtime.all_reduce && op.runtime.group()->options.shared_batch_norm;
    const double own = shared_ && op.runtime.is_stand_in() ? 0 : static_cast<double>(all.rows);
    const double count = shared_ ? op.runtime.all_reduce->total(own) : own;
    op.check(!settings.by_batch || count > 1, "'", weight_.state->path,
             "' needs more than one value for each channel to train, ", "but got the shape ", shape);
    own_share_ = own / count;
    blocks_ = {all.rows / most(1, groups), all.width, groups};
    statistics_ = {op.runtime, 3 * all.width};
    find_statistics(op, all, own, count);
  }

  kernel::Normalized<T> with(kernel::Function function) const {
    return {blocks_, input_.data(), statistics_.data(), weight_.data(), bias_.data(), function};
  }

  /// Gives the layer and input 0 their gradients. `first` comes with its pointers, but for `partial` and `inner`;
  /// `dx` may be its gradient, and is null if that is not wanted.
  void backward(const Backward<P, D>& back, kernel::BlockGradients<T> first, const Buffer<T>& dx) const {
    const Buffer<A> sums(back.runtime, 2 * blocks_.width);
    Buffer<A> partial;
    if constexpr (is_gpu<D>) {
      back.launch(kernel::GradientTotals<T>{.pass = first, .sums = sums.data(), .updates = updates(back, sums.data())});
    } else {
      const Index parts = blocks_.groups * blocks_.blocks();
      partial = {back.runtime, parts * sums.size(), Purpose::workspace};
      first.partial = partial.data();
      first.inner = first.function != kernel::Function::identity || first.gate ? dx.data() : nullptr;
      back.launch(first);
      sum_along<D>(back.runtime, {1, parts, sums.size()}, partial.data(), nullptr, sums.data());
      const kernel::NormUpdates<A> all = updates(back, sums.data());
      for (const auto& gradient : all.gradients) {
        if (gradient.out) back.launch(gradient);
      }
      for (const auto& statistic : all.statistics) {
        if (statistic.out) back.launch(statistic);
      }
    }
    if (!dx) return;
    if (shared_) {
      back.runtime.all_reduce->sum_now(sums.data(), sums.size(), sizeof(A));
      multiply<D>(back.runtime, sums.data(), sums.size(), own_share_);  // The kernel divides by this rank's rows.
    }
    const A* const of_batch = settings_.by_batch ? sums.data() : nullptr;
    if constexpr (is_gpu<D>) {
      back.launch(kernel::InputGradient<T>{first, of_batch, dx.data()});
    } else {
      back.launch(kernel::BatchNormBackward<T>{first, first.inner ? first.inner : first.gradient, of_batch, dx.data()});
    }
    back.give(0, dx);
  }

 private:
  /// `own` of the `count` values of each channel are this rank's.
  void find_statistics(const Op<P, D>& op, const kernel::ColumnBlocks& all, double own, double count) const {
    kernel::ChannelStatistics<A> last{
        {all.width}, count, nullptr, mean_.data(), variance_.data(), settings_.epsilon, statistics_.data()};
    if (!settings_.by_batch) return op.launch(last);
    if constexpr (is_gpu<D>) {
      if (!shared_) {
        const Buffer<A> moments(op.runtime, 2 * all.width, Purpose::workspace);
        last.moments = moments.data();
        return op.launch(
            kernel::MomentTotals<T>{.all = all, .x = input_.data(), .moments = moments.data(), .statistics = last});
      }
    }
    const Buffer<A> moments = moments_of(op, all, input_.data());
    if (shared_) op.runtime.all_reduce->pool_moments({moments.data(), moments.size(), sizeof(A)}, own, count);
    last.moments = moments.data();
    op.launch(last);
  }

  kernel::NormUpdates<A> updates(const Backward<P, D>& back, const A* sums) const {
    const Index width = blocks_.width;
    kernel::NormUpdates<A> all{.gradients = {giving_of(back, bias_, sums), giving_of(back, weight_, sums + width)}};
    if (settings_.by_batch && (shared_ || !back.runtime.is_stand_in())) {
      all.statistics[0] = staging_of(back, mean_, statistics_.data(), settings_.momentum);
      all.statistics[1] = staging_of(back, variance_, statistics_.data() + width, settings_.momentum);
    }
    return all;
  }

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

/// The images between a BatchNorm and its gate. The CPU stores them. A GPU works them out again from BatchNorm's input
/// in each pass, which saves their memory and the time to write them.
template <class P, class D>
class Ungated {
  using T = typename P::compute;

 public:
  Ungated(const Launcher<P, D>& on, const Normalization<P, D>& norm, kernel::Function function)
      : norm_(norm), pass_(norm.with(function)) {
    if (!is_gpu<D>) stored_ = on.allocate(size());
  }

  /// Call it first.
  Buffer<T> means(const Launcher<P, D>& on) const {
    const double share = 1 / static_cast<double>(pass_.rows);
    if constexpr (is_gpu<D>) {
      return add_up_blocks(on, kernel::ActivatedSums<T>{pass_, nullptr}, share);
    } else {
      return add_up_blocks(on, kernel::BatchNorm<T>{pass_, nullptr, stored_.data()}, share);
    }
  }

  Buffer<T> gated(const Launcher<P, D>& on, const T* gate) const {
    auto out = on.allocate(size());
    if constexpr (is_gpu<D>) {
      on.launch(kernel::GatedNorm<T>{{pass_, nullptr, out.data()}, gate});
    } else {
      on.launch(kernel::ChannelAffine<T>{pass_, stored_.data(), gate, nullptr, 0, out.data()});
    }
    return out;
  }

  Buffer<T> gate_gradient(const Backward<P, D>& back) const {
    if constexpr (is_gpu<D>) {
      return add_up_blocks(back, kernel::ActivatedSums<T>{norm_.with(pass_.function), back.gradient.data()}, 1);
    } else {
      return sum_pixels(back, pass_, stored_.data(), back.gradient.data(), 1);
    }
  }

 private:
  Index size() const { return pass_.groups * pass_.rows * pass_.width; }

  Normalization<P, D> norm_;
  kernel::Normalized<T> pass_;
  Buffer<T> stored_;
};

/// Squeeze-excitation of function(norm(x)), where `gate_of` takes the channels' means. BatchNorm's own passes take
/// those means and apply the gate to the gradient, which saves three passes over the images.
template <class P, class D, class Layer, class Gate>
Activation<P, D> batch_norm_and_excite(const Activation<P, D>& x, const Layer& layer, const NormSettings& settings,
                                       const Gate& gate_of) {
  using T = typename P::compute;
  Op<P, D> squeeze("batch_norm", x);
  const kernel::ColumnBlocks pixels = pixels_of(x.shape(), "squeeze_excite");
  const Normalization<P, D> norm(squeeze, x, layer, settings, pixels.groups);
  const Ungated<P, D> images(squeeze, norm, settings.function);
  const auto averages = images.means(squeeze);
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
  const auto factors = Access::buffer(gate);
  return op.result(images.gated(op, factors.data()), x.shape(), nullptr, [=](auto& back) {
    back.give(0, images.gate_gradient(back));
    *handed = {back.gradient, factors};
  });
}

}  // namespace halfstep::detail
