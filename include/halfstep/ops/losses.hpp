#pragma once

#include <halfstep/autograd/loss.hpp>
#include <halfstep/backend/kernels/distribution_loss.hpp>
#include <halfstep/ops/label_mix.hpp>
#include <halfstep/ops/misuse.hpp>
#include <halfstep/ops/sequence.hpp>
#include <halfstep/ops/unary.hpp>

#include <array>
#include <numeric>
#include <vector>

// Losses start from logits, and are computed in the accumulator's type whatever the policy.
namespace halfstep {

/// For `cross_entropy` and `linear_cross_entropy`. They mean what they do in PyTorch.
struct CrossEntropyOptions {
  /// One for each class. The mean then divides by the labels' weights, as PyTorch does.
  std::vector<double> class_weights{};
  double label_smoothing = 0;
  /// Rows with this label count for nothing.
  Index ignore_label = -100;
};

/// For `binary_cross_entropy`.
struct BinaryCrossEntropyOptions {
  /// How much a positive target counts, as PyTorch's `pos_weight`: one number, or one for each column of the last axis.
  std::vector<double> positive_weights{};
};

/// For `huber_loss`.
struct HuberOptions {
  /// The error at which the loss turns from quadratic to linear.
  double delta = 1;
};

/// For `kl_divergence`.
struct KlDivergenceOptions {
  /// Whether the targets are logits or log-probabilities, which 16 bits hold better than small probabilities.
  bool log_targets = false;
};

namespace detail {

void check_class_options(const char* op, Index count, const CrossEntropyOptions& options);

/// Checks cross_entropy's arguments, turns ignored labels into -1, and returns the weight of the others.
double check_labels(const char* op, const Shape& shape, std::vector<std::int32_t>& classes,
                    const CrossEntropyOptions& options);

inline double class_weight_sum(const CrossEntropyOptions& options, Index count) {
  const std::vector<double>& weights = options.class_weights;
  return weights.empty() ? static_cast<double>(count) : std::accumulate(weights.begin(), weights.end(), 0.0);
}

/// The weights that kernel::ElementLoss takes, of those that the options give for logits of this shape.
std::vector<double> repeat_positive_weights(const std::vector<double>& weights, const Shape& shape);

template <class P, class D, class Kernel>
Buffer<double> sum_of_losses(const Op<P, D>& op, Kernel kernel) {
  const Buffer<double> losses(op.runtime, kernel.tasks());
  Buffer<double> sum(op.runtime, 1);
  kernel.output = {losses.data(), nullptr, {}};
  op.launch(kernel);
  sum_along<D>(op.runtime, {1, losses.size(), 1}, losses.data(), nullptr, sum.data());
  return sum;
}

/// Runs a loss kernel now for the value, and again in the backward pass. `kept` owns what the kernel points to.
template <class P, class D, class Kernel, class Kept>
Loss<D> make_loss(Op<P, D>& op, const Activation<P, D>& x, Kernel kernel, double weight, Kept kept) {
  const Buffer<double> sum = sum_of_losses(op, kernel);
  auto node = op.record(0, [kernel, input = Access::buffer(x), owned = std::move(kept)](auto& back) {
    static_cast<void>(owned);
    const auto dx = back.allocate(input.size());
    Kernel again = kernel;
    again.output = {nullptr, dx.data(), back.seed()};
    back.launch(again);
    back.give(0, dx);
  });
  return Access::make<Loss<D>>(LossTerm{.sum = sum, .node = std::move(node), .weight = weight});
}

/// The same for targets that are an activation of any policy, which gets its gradient too. They are widened only while
/// the kernel runs.
template <class P, class Q, class D, class Kernel, class Kept>
Loss<D> make_loss_between(Op<P, D>& op, const Activation<P, D>& x, const Activation<Q, D>& targets, Kernel kernel,
                          double weight, Kept kept) {
  using A = typename P::accumulator;
  op.add_input(targets);
  op.check(targets.shape() == x.shape(), "targets that are an activation must have the input's shape ", x.shape(),
           ", but have ", targets.shape());
  const auto& given = Access::buffer(targets);
  const Buffer<A> wide = converted<A, D>(given);
  kernel.targets = wide.data();
  const Buffer<double> sum = sum_of_losses(op, kernel);
  auto node = op.record(0, [kernel, input = Access::buffer(x), given, owned = std::move(kept)](auto& back) {
    static_cast<void>(owned);
    const Buffer<A> wide_again = converted<A, D>(given);
    const auto dx = back.allocate(input.size());
    const auto of_targets = back.wants(1) ? Buffer<A>(back.runtime, input.size()) : Buffer<A>{};
    Kernel again = kernel;
    again.targets = wide_again.data();
    again.output = {nullptr, dx.data(), back.seed()};
    again.target_gradient = of_targets.data();
    back.launch(again);
    back.give(0, dx);
    if (of_targets) back.template as<Q>().give(1, converted<typename Q::compute, D>(of_targets));
  });
  return Access::make<Loss<D>>(LossTerm{.sum = sum, .node = std::move(node), .weight = weight});
}

struct ElementLossSettings {
  kernel::Distance distance;
  double delta = 1;
  std::vector<double> positive_weights{};
  std::vector<float> element_weights{};  ///< For targets on the host. The mean still divides by their number.
};

/// Checks the host's targets, and copies them to the device.
template <class P, class D, class A>
Buffer<A> upload_targets(const Op<P, D>& op, const Shape& shape, const std::vector<A>& values, bool probabilities) {
  const Index size = shape.elements();
  op.check(std::ssize(values) == size, "the shape ", shape, " needs ", size, " targets, but got ", values.size());
  for (Index i = 0; i < size; ++i) {
    op.check(probabilities ? values[i] >= 0 && values[i] <= 1 : math::is_finite(values[i]), "target ", i, " is ",
             values[i], probabilities ? ", outside [0, 1]" : "");
  }
  if (probabilities && op.recorded() && !op.runtime.trace && size > 0 && shape.rank() > 0 && shape[0] == size) {
    std::vector<std::int32_t> classes(size);
    for (Index i = 0; i < size; ++i) classes[i] = values[i] >= A(0.5) ? 1 : 0;
    op.runtime.template part<LabelMix>().add(op.runtime.random.step, classes, 2);
  }
  return Buffer<A>::copy_of(op.runtime, values);
}

template <class P, class D, class Range>
Loss<D> element_loss(const char* name, const Activation<P, D>& x, const Range& targets,
                     const ElementLossSettings& settings) {
  using A = typename P::accumulator;
  Op<P, D> op(name, x);
  const Index size = x.shape().elements();
  kernel::ElementLoss<typename P::compute> kernel{{size}, settings.distance, x.tensor().data(), nullptr};
  kernel.delta = static_cast<A>(settings.delta);
  Buffer<A> weights;
  if (!settings.positive_weights.empty()) {
    weights =
        Buffer<A>::copy_of(op.runtime, convert_all<A>(repeat_positive_weights(settings.positive_weights, x.shape())));
    kernel.positive_weights = weights.data();
    kernel.columns = std::ssize(settings.positive_weights);
  }
  if constexpr (is_activation<Range>) {
    return make_loss_between(op, x, targets, kernel, static_cast<double>(size), weights);
  } else {
    const bool probabilities = settings.distance == kernel::Distance::binary_cross_entropy;
    const Buffer<A> device = upload_targets(op, x.shape(), convert_all<A>(targets), probabilities);
    kernel.targets = device.data();
    const auto element_weights = Buffer<A>::copy_of(op.runtime, convert_all<A>(settings.element_weights));
    kernel.weights = element_weights.data();
    return make_loss(op, x, kernel, static_cast<double>(size), std::array{device, weights, element_weights});
  }
}

template <class P, class Q, class D>
Loss<D> distribution_loss(const char* name, kernel::Comparison comparison, const Activation<P, D>& logits,
                          const Activation<Q, D>& targets, const CrossEntropyOptions& options) {
  using A = typename P::accumulator;
  Op<P, D> op(name, logits);
  const Shape& shape = logits.shape();
  op.check(shape.rank() > 0 && shape[-1] > 0, "needs logits [..., classes], but got ", shape);
  check_class_options(name, shape[-1], options);
  const auto weights = Buffer<A>::copy_of(op.runtime, convert_all<A>(options.class_weights));
  kernel::DistributionLoss<typename P::compute> kernel{
      {shape.without(-1).elements(), shape[-1]}, comparison, logits.tensor().data()};
  kernel.class_weights = weights.data();
  kernel.smoothing = static_cast<A>(options.label_smoothing);
  return make_loss_between(op, logits, targets, kernel, static_cast<double>(kernel.rows), weights);
}

/// Each row's loss is multiplied by its weight, if there are any. What the mean divides by stays the same.
template <class P, class D>
Loss<D> weighted_cross_entropy(const Activation<P, D>& logits, std::vector<std::int32_t> classes,
                               const CrossEntropyOptions& options, const std::vector<float>& row_weights) {
  using A = typename P::accumulator;
  Op<P, D> op("cross_entropy", logits);
  const double weight = check_labels(op.name(), logits.shape(), classes, options);
  const Index count = logits.shape()[-1];
  if (op.recorded() && !op.runtime.trace)
    op.runtime.template part<LabelMix>().add(op.runtime.random.step, classes, count);
  const auto labels = Buffer<std::int32_t>::copy_of(op.runtime, classes);
  const auto of_classes = Buffer<A>::copy_of(op.runtime, convert_all<A>(options.class_weights));
  const auto of_rows = Buffer<A>::copy_of(op.runtime, convert_all<A>(row_weights));
  kernel::CrossEntropy<typename P::compute> kernel{{std::ssize(classes), count},
                                                   logits.tensor().data(),
                                                   labels.data(),
                                                   of_classes.data(),
                                                   static_cast<A>(class_weight_sum(options, count)),
                                                   static_cast<A>(options.label_smoothing)};
  kernel.row_weights = of_rows.data();
  return make_loss(op, logits, kernel, weight, std::pair(labels, std::pair(of_classes, of_rows)));
}

template <class... Arguments>
using RefusedLoss = Loss<typename DeviceAmong<Arguments...>::type>;

}  // namespace detail

/// Logits are [..., classes], with one integer label for each row.
template <class P, class D, detail::Integers Range = std::initializer_list<Index>>
Loss<D> cross_entropy(const Activation<P, D>& logits, const Range& labels, const CrossEntropyOptions& options = {}) {
  return detail::weighted_cross_entropy(logits, detail::to_int32(labels, "cross_entropy"), options, {});
}

/// With a probability for each logit. The mean is over the rows, whatever the class weights, as in PyTorch.
template <class P, class Q, class D>
Loss<D> cross_entropy(const Activation<P, D>& logits, const Activation<Q, D>& targets,
                      const CrossEntropyOptions& options = {}) {
  return detail::distribution_loss("cross_entropy", detail::kernel::Comparison::cross_entropy, logits, targets,
                                   options);
}

/// KL(targets || softmax(logits)) along the last axis, as a mean over the rows. Log-probabilities serve as logits.
template <class P, class Q, class D>
Loss<D> kl_divergence(const Activation<P, D>& logits, const Activation<Q, D>& targets,
                      const KlDivergenceOptions& options = {}) {
  using enum detail::kernel::Comparison;
  return detail::distribution_loss("kl_divergence", options.log_targets ? divergence_of_logits : divergence, logits,
                                   targets, {});
}

/// For picking tokens, such as an answer's first and last. Logits are sequences of [tokens, picks], and each sequence
/// has a position for each pick: [sequences, picks]. The softmax runs over the sequence's own tokens.
template <class P, class D, detail::Integers Range = std::initializer_list<Index>>
Loss<D> position_cross_entropy(const Activation<P, D>& logits, const Range& positions) {
  const char* name = "position_cross_entropy";
  const detail::SequenceLayout& layout = *detail::require_sequences(logits, name);
  const std::vector<std::int32_t> targets = detail::to_int32(positions, name);
  const Shape& shape = logits.shape();
  detail::require(shape.rank() == 2 && layout.count() * shape[1] == std::ssize(targets), name,
                  ": needs logits [tokens, picks] and a position for each sequence and pick, but got ", shape, " in ",
                  layout.count(), " sequences, and ", targets.size(), " positions");
  std::vector<std::int32_t> labels;
  std::vector<Index> starts{0};
  for (Index pick = 0; pick < shape[1]; ++pick) {
    for (Index i = 0; i < layout.count(); ++i) {
      const std::int32_t position = labels.emplace_back(targets[i * shape[1] + pick]);
      detail::require(position >= 0 && position < layout.lengths[i], name, ": sequence ", i, " has ", layout.lengths[i],
                      " tokens, but the position ", position);
      starts.push_back(starts.back() + layout.lengths[i]);
    }
  }
  const Activation<P, D> rows = transpose(logits);
  detail::Op<P, D> op(name, rows);
  const auto device_labels = detail::Buffer<std::int32_t>::copy_of(op.runtime, labels);
  const auto offsets = detail::Buffer<std::int32_t>::copy_of(op.runtime, detail::to_int32(starts, name));
  const detail::kernel::CrossEntropy<typename P::compute> kernel{
      {std::ssize(labels), layout.longest}, rows.tensor().data(), device_labels.data(), nullptr, 0, 0, offsets.data()};
  return detail::make_loss(op, rows, kernel, static_cast<double>(labels.size()), std::pair(device_labels, offsets));
}

/// From logits, with a target in [0, 1] for each, given as for `mean_squared_error`.
template <class P, class D, detail::Targets Range = std::initializer_list<double>>
Loss<D> binary_cross_entropy(const Activation<P, D>& logits, const Range& targets,
                             const BinaryCrossEntropyOptions& options = {}) {
  return detail::element_loss(
      "binary_cross_entropy", logits, targets,
      {.distance = detail::kernel::Distance::binary_cross_entropy, .positive_weights = options.positive_weights});
}

/// The mean of (x - target)². The targets are a range of numbers on the host, which are not rounded, or an activation
/// of x's shape in any policy. An activation gets a gradient unless you `detach()` it, and its values are not checked.
template <class P, class D, detail::Targets Range = std::initializer_list<double>>
Loss<D> mean_squared_error(const Activation<P, D>& x, const Range& targets) {
  return detail::element_loss("mean_squared_error", x, targets, {.distance = detail::kernel::Distance::squared_error});
}

/// The mean absolute error, with targets as for `mean_squared_error`.
template <class P, class D, detail::Targets Range = std::initializer_list<double>>
Loss<D> l1_loss(const Activation<P, D>& x, const Range& targets) {
  return detail::element_loss("l1_loss", x, targets, {.distance = detail::kernel::Distance::absolute_error});
}

/// Quadratic for errors up to `delta`, and linear beyond. The targets are as for `mean_squared_error`.
template <class P, class D, detail::Targets Range = std::initializer_list<double>>
Loss<D> huber_loss(const Activation<P, D>& x, const Range& targets, const HuberOptions& options = {}) {
  detail::require(options.delta > 0, "huber_loss: delta must be positive, but is ", options.delta);
  return detail::element_loss("huber_loss", x, targets,
                              {.distance = detail::kernel::Distance::huber, .delta = options.delta});
}

/// A loss of your own: each element is one item's loss.
template <class P, class D>
Loss<D> mean_loss(const Activation<P, D>& losses) {
  detail::Op<P, D> op("mean_loss", losses);
  const Index size = losses.shape().elements();
  const detail::kernel::ElementLoss<typename P::compute> kernel{
      {size}, detail::kernel::Distance::value, losses.tensor().data(), nullptr};
  return detail::make_loss(op, losses, kernel, static_cast<double>(size), nullptr);
}

// These exist to turn wrong arguments into one readable sentence.

template <class X, class Y>
requires(!detail::is_activation<X> || !(detail::Integers<Y> || detail::is_activation<Y>))
    detail::RefusedLoss<X, Y> cross_entropy(const X& /*x*/, const Y& /*y*/,
                                            const CrossEntropyOptions& /*options*/ = {}) {
  static_assert(detail::is_activation<X> && detail::Integers<Y>,
                "halfstep: cross_entropy takes the logits, an Activation, and then the labels as integers on the host, "
                "such as a std::vector<int>, or probabilities as an Activation.");
  return detail::refused<detail::RefusedLoss<X, Y>>();
}

template <class X, class Y>
requires(!detail::is_activation<X> ||
         !detail::Integers<Y>) detail::RefusedLoss<X, Y> position_cross_entropy(const X& /*x*/, const Y& /*y*/) {
  static_assert(detail::is_activation<X> && detail::Integers<Y>,
                "halfstep: position_cross_entropy takes the logits, an Activation, and then the positions as integers "
                "on the host, such as a std::vector<int>.");
  return detail::refused<detail::RefusedLoss<X, Y>>();
}

template <class X, class Y>
requires(!detail::is_activation<X> || !detail::Targets<Y>) detail::RefusedLoss<X, Y> binary_cross_entropy(
    const X& /*x*/, const Y& /*y*/, const BinaryCrossEntropyOptions& /*options*/ = {}) {
  static_assert(detail::is_activation<X> && detail::Targets<Y>,
                "halfstep: binary_cross_entropy takes the logits, an Activation, and then the targets as numbers on "
                "the host, such as a std::vector<float>, or as an Activation.");
  return detail::refused<detail::RefusedLoss<X, Y>>();
}

template <class X, class Y>
requires(!detail::is_activation<X> ||
         !detail::Targets<Y>) detail::RefusedLoss<X, Y> mean_squared_error(const X& /*x*/, const Y& /*y*/) {
  static_assert(detail::is_activation<X> && detail::Targets<Y>,
                "halfstep: mean_squared_error takes an Activation, and then the targets as numbers on the host, such "
                "as a std::vector<float>, or as an Activation.");
  return detail::refused<detail::RefusedLoss<X, Y>>();
}

template <class X, class Y>
requires(!detail::is_activation<X> || !detail::Targets<Y>) detail::RefusedLoss<X, Y> l1_loss(const X& /*x*/,
                                                                                             const Y& /*y*/) {
  static_assert(detail::is_activation<X> && detail::Targets<Y>,
                "halfstep: l1_loss takes an Activation, and then the targets as numbers on the host, such as a "
                "std::vector<float>, or as an Activation.");
  return detail::refused<detail::RefusedLoss<X, Y>>();
}

template <class X, class Y>
requires(!detail::is_activation<X> ||
         !detail::Targets<Y>) detail::RefusedLoss<X, Y> huber_loss(const X& /*x*/, const Y& /*y*/,
                                                                   const HuberOptions& /*options*/ = {}) {
  static_assert(detail::is_activation<X> && detail::Targets<Y>,
                "halfstep: huber_loss takes an Activation, and then the targets as numbers on the host, such as a "
                "std::vector<float>, or as an Activation.");
  return detail::refused<detail::RefusedLoss<X, Y>>();
}

template <class X>
requires(!detail::is_activation<X>) detail::RefusedLoss<X> mean_loss(const X& /*x*/) {
  static_assert(detail::is_activation<X>, "halfstep: mean_loss takes an Activation that holds each item's loss.");
  return detail::refused<detail::RefusedLoss<X>>();
}

}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/ops/losses.ipp>
#endif
