#pragma once

#include <halfstep/autograd/loss.hpp>
#include <halfstep/backend/kernels/loss.hpp>
#include <halfstep/ops/label_mix.hpp>
#include <halfstep/ops/misuse.hpp>
#include <halfstep/ops/sequence.hpp>

#include <numeric>
#include <vector>

// Losses start from logits, and are computed in the accumulator's type whatever the policy.
namespace halfstep {

struct CrossEntropyOptions {
  /// One for each class. The mean then divides by the labels' weights, as PyTorch does.
  std::vector<double> class_weights{};
  double label_smoothing = 0;
  /// Rows with this label count for nothing.
  Index ignore_label = -100;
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

/// Runs a loss kernel now for the value, and again in the backward pass. `kept` owns what the kernel points to.
template <class P, class D, class Kernel, class Kept>
Loss<D> make_loss(Op<P, D>& op, const Activation<P, D>& x, Kernel kernel, double weight, Kept kept) {
  const Buffer<double> losses(op.runtime, kernel.tasks()), sum(op.runtime, 1);
  kernel.output = {losses.data(), nullptr, {}};
  op.launch(kernel);
  sum_along<D>(op.runtime, {1, losses.size(), 1}, losses.data(), nullptr, sum.data());
  auto node = op.record(0, [kernel, input = Access::buffer(x), owned = std::move(kept)](auto& back) {
    const auto dx = back.allocate(input.size());
    Kernel again = kernel;
    again.output = {nullptr, dx.data(), back.seed()};
    back.launch(again);
    back.give(0, dx);
  });
  return Access::make<Loss<D>>(LossTerm{.sum = sum, .node = std::move(node), .weight = weight});
}

template <class P, class D, class Range>
Loss<D> element_loss(const char* name, kernel::Distance distance, const Activation<P, D>& x, const Range& targets) {
  using A = typename P::accumulator;
  Op<P, D> op(name, x);
  const Index size = x.shape().elements();
  const std::vector<A> values = convert_all<A>(targets);
  op.check(std::ssize(values) == size, "the shape ", x.shape(), " needs ", size, " targets, but got ", values.size());
  const bool probabilities = distance == kernel::Distance::binary_cross_entropy;
  for (Index i = 0; i < size; ++i) {
    op.check(probabilities ? values[i] >= 0 && values[i] <= 1 : math::is_finite(values[i]), "target ", i, " is ",
             values[i], probabilities ? ", outside [0, 1]" : "");
  }
  if (probabilities && op.recorded() && !op.runtime.trace && size > 0 && x.shape().rank() > 0 && x.shape()[0] == size) {
    std::vector<std::int32_t> classes(size);
    for (Index i = 0; i < size; ++i) classes[i] = values[i] >= A(0.5) ? 1 : 0;
    op.runtime.template part<LabelMix>().add(op.runtime.random.step, classes, 2);
  }
  const auto device = Buffer<A>::copy_of(op.runtime, values);
  return make_loss(op, x, kernel::ElementLoss<typename P::compute>{{size}, distance, x.tensor().data(), device.data()},
                   static_cast<double>(size), device);
}

template <class... Arguments>
using RefusedLoss = Loss<typename DeviceAmong<Arguments...>::type>;

}  // namespace detail

/// Logits are [..., classes], with one integer label for each row.
template <class P, class D, detail::Integers Range = std::initializer_list<Index>>
Loss<D> cross_entropy(const Activation<P, D>& logits, const Range& labels, const CrossEntropyOptions& options = {}) {
  using A = typename P::accumulator;
  detail::Op<P, D> op("cross_entropy", logits);
  const Shape& shape = logits.shape();
  std::vector<std::int32_t> classes = detail::to_int32(labels, op.name());
  const double weight = detail::check_labels(op.name(), shape, classes, options);
  const Index count = shape[-1];
  const std::vector<double>& weights = options.class_weights;
  if (op.recorded() && !op.runtime.trace)
    op.runtime.template part<detail::LabelMix>().add(op.runtime.random.step, classes, count);
  const auto device_labels = detail::Buffer<std::int32_t>::copy_of(op.runtime, classes);
  const auto device_weights = detail::Buffer<A>::copy_of(op.runtime, detail::convert_all<A>(weights));
  const double weight_sum = detail::class_weight_sum(options, count);
  const detail::kernel::CrossEntropy<typename P::compute> kernel{
      {std::ssize(classes), count}, logits.tensor().data(),     device_labels.data(),
      device_weights.data(),        static_cast<A>(weight_sum), static_cast<A>(options.label_smoothing)};
  return detail::make_loss(op, logits, kernel, weight, std::pair(device_labels, device_weights));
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

/// From logits, with one target in [0, 1] for each.
template <class P, class D, detail::Numbers Range = std::initializer_list<double>>
Loss<D> binary_cross_entropy(const Activation<P, D>& logits, const Range& targets) {
  return detail::element_loss("binary_cross_entropy", detail::kernel::Distance::binary_cross_entropy, logits, targets);
}

/// The targets are not rounded to the compute type.
template <class P, class D, detail::Numbers Range = std::initializer_list<double>>
Loss<D> mean_squared_error(const Activation<P, D>& x, const Range& targets) {
  return detail::element_loss("mean_squared_error", detail::kernel::Distance::squared_error, x, targets);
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
requires(!detail::is_activation<X> ||
         !detail::Integers<Y>) detail::RefusedLoss<X, Y> cross_entropy(const X& /*x*/, const Y& /*y*/,
                                                                       const CrossEntropyOptions& /*options*/ = {}) {
  static_assert(detail::is_activation<X> && detail::Integers<Y>,
                "halfstep: cross_entropy takes the logits, an Activation, and then the labels as integers on the host, "
                "such as a std::vector<int>.");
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
requires(!detail::is_activation<X> ||
         !detail::Numbers<Y>) detail::RefusedLoss<X, Y> binary_cross_entropy(const X& /*x*/, const Y& /*y*/) {
  static_assert(detail::is_activation<X> && detail::Numbers<Y>,
                "halfstep: binary_cross_entropy takes the logits, an Activation, and then the targets as numbers on "
                "the host, such as a std::vector<float>.");
  return detail::refused<detail::RefusedLoss<X, Y>>();
}

template <class X, class Y>
requires(!detail::is_activation<X> ||
         !detail::Numbers<Y>) detail::RefusedLoss<X, Y> mean_squared_error(const X& /*x*/, const Y& /*y*/) {
  static_assert(detail::is_activation<X> && detail::Numbers<Y>,
                "halfstep: mean_squared_error takes an Activation, and then the targets as numbers on the host; for "
                "two activations, write mean_loss((a - b) * (a - b)).");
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
