#pragma once

#include <halfstep/ops/losses.hpp>

#include <vector>

// An output layer and its cross-entropy, some rows at a time. While a piece's logits are there, the forward pass also
// takes their gradients, so that none is computed twice. The backward pass only multiplies those by its seed.
namespace halfstep {
namespace detail {

/// The rows that have a label.
struct LabelledRows {
  /// The buffers have room for all rows, so that memory follows from shapes.
  LabelledRows(Runtime& runtime, const std::vector<std::int32_t>& classes);

  Index count = 0;
  Buffer<std::int32_t> rows, labels;
  Buffer<std::int32_t> places;  ///< Where each of all rows is among these, or -1.
};

/// A power of two that takes the logits' largest gradient near the top of fp16's range. It does the loss scale's job,
/// which the forward pass does not know.
double logit_gradient_scale(const CrossEntropyOptions& options, int max_exponent);

/// Each piece reads all the weights and their gradient, which takes about as long as multiplying 100 rows by them.
inline Index rows_of_a_piece(Index classes) {
  return round_up(most(512, (Index{1} << 24) / most(classes, 1)), Index{8});
}

/// The gradients of the loss's sum, times `scale`. One that is not wanted is empty.
template <class P, class D>
struct HeadGradients {
  using T = typename P::compute;
  using A = typename P::accumulator;
  ParameterUse<P> weight;
  LabelledRows labelled;
  Index width;
  double scale;
  Buffer<A> of_rows, of_weight;

  /// `slopes` is the gradient of the logits of `count` labelled rows from `first` on, whose inputs are `x`.
  void add_piece(const Op<P, D>& op, const T* slopes, const T* x, Index first, Index count) const {
    using Gemm = kernel::Gemm<T, A>;
    const Index classes = weight.state->shape[0];
    if (of_rows) {
      op.launch_for_gradient(Gemm{.m = count,
                                  .n = width,
                                  .k = classes,
                                  .a = {slopes},
                                  .b = {weight.data()},
                                  .c = of_rows.data() + first * width});
    }
    if (of_weight) {
      op.launch_for_gradient(Gemm{.m = classes,
                                  .n = width,
                                  .k = count,
                                  .a = {slopes, true},
                                  .b = {x},
                                  .c = of_weight.data(),
                                  .accumulate = first > 0});
    }
  }

  void operator()(const Backward<P, D>& back) const {
    weight.data();  // Throws if it has changed since.
    const kernel::Seed seed{.scale = back.seed().scale, .factor = back.seed().factor / scale};
    if (of_weight) {
      const auto [sum, accumulate] = back.target(weight);
      back.launch(kernel::Convert<A, A>{{of_weight.size()}, of_weight.data(), sum, accumulate ? sum : nullptr, seed});
    }
    if (!of_rows) return;
    const auto narrow = back.allocate(of_rows.size());
    const auto dx = back.allocate(of_rows.size());
    back.launch(kernel::Convert<A, T>{{labelled.count * width}, of_rows.data(), narrow.data(), nullptr, seed});
    back.launch(kernel::Gather<T>{
        {1, labelled.count, width}, labelled.places.size(), labelled.places.data(), narrow.data(), dx.data()});
    back.give(0, dx);
  }
};

/// `most_rows` is a multiple of 8, since a GPU's operands start at multiples of 16 bytes.
template <class P, class D>
Loss<D> cross_entropy_in_pieces(const Activation<P, D>& hidden, const Parameter<P, D>& matrix,
                                std::vector<std::int32_t> labels, const CrossEntropyOptions& options, Index most_rows) {
  using T = typename P::compute;
  using A = typename P::accumulator;
  Op<P, D> op("linear_cross_entropy", hidden);
  const bool wants_rows = op.recorded();
  const auto weight = op.use(matrix);
  const Shape& shape = hidden.shape();
  op.check(matrix.shape().rank() == 2 && shape.rank() > 0 && shape[-1] == matrix.shape()[1],
           "needs an input of [..., width] and a weight of [classes, width], but got ", shape, " and ", matrix.shape());
  const Index classes = matrix.shape()[0];
  const Index width = shape[-1];
  const Index rows = std::ssize(labels);
  const double total_weight = check_labels(op.name(), shape.with(-1, classes), labels, options);

  const HeadGradients<P, D> gradients{
      .weight = weight,
      .labelled = LabelledRows(op.runtime, labels),
      .width = width,
      .scale = logit_gradient_scale(options, NumberTraits<T>::max_exponent),
      .of_rows = wants_rows ? Buffer<A>(op.runtime, rows * width) : Buffer<A>{},
      .of_weight = weight.trained ? Buffer<A>(op.runtime, classes * width) : Buffer<A>{}};
  const LabelledRows& labelled = gradients.labelled;
  if (labelled.count == 0) gradients.of_weight.zero();
  const auto class_weights = Buffer<A>::copy_of(op.runtime, convert_all<A>(options.class_weights));
  const Buffer<double> losses(op.runtime, rows);
  const Buffer<double> sum(op.runtime, 1);
  const Buffer<T> inputs(op.runtime, least(rows, most_rows) * width, Purpose::workspace);
  const Buffer<T> logits(op.runtime, least(rows, most_rows) * classes, Purpose::workspace);

  // Pieces of one size, since a short last one would cost almost as much as the others.
  const Index piece = round_up(ceil_div(labelled.count, most(1, ceil_div(labelled.count, most_rows))), Index{8});
  for (Index first = 0; first < labelled.count; first += piece) {
    const Index count = least(piece, labelled.count - first);
    op.launch(kernel::Gather<T>{
        {1, rows, width}, count, labelled.rows.data() + first, hidden.tensor().data(), inputs.data()});
    op.launch(kernel::Gemm<T, T>{
        .m = count, .n = classes, .k = width, .a = {inputs.data()}, .b = {weight.data(), true}, .c = logits.data()});
    op.show(logits, count * classes);
    kernel::CrossEntropy<T> loss{{count, classes},
                                 logits.data(),
                                 labelled.labels.data() + first,
                                 class_weights.data(),
                                 static_cast<A>(class_weight_sum(options, classes)),
                                 static_cast<A>(options.label_smoothing)};
    loss.output = {.losses = losses.data() + first,
                   .gradient = op.recorded() ? logits.data() : nullptr,
                   .seed = {.scale = nullptr, .factor = gradients.scale}};
    op.launch(loss);
    gradients.add_piece(op, logits.data(), inputs.data(), first, count);
  }
  sum_along<D>(op.runtime, {1, labelled.count, 1}, losses.data(), nullptr, sum.data());
  return Access::make<Loss<D>>(LossTerm{.sum = sum, .node = op.record(0, gradients), .weight = total_weight});
}

}  // namespace detail

/// cross_entropy(linear(hidden, weight), labels, options), for so many classes that all logits should never be held.
/// The weight is [classes, width], and may be an Embedding's. Ignored rows cost no time.
///
/// It works through 512 rows at a time, or more if there are few classes. It takes the gradients of `hidden` and
/// `weight` during the forward pass, and keeps them in float until the backward pass. To get only the loss, call it in
/// `evaluation()` or `no_grad()`.
template <class P, class D, detail::Integers Range = std::initializer_list<Index>>
Loss<D> linear_cross_entropy(const detail::Matching<P, D>& hidden, const Parameter<P, D>& weight, const Range& labels,
                             const CrossEntropyOptions& options = {}) {
  const Index classes = weight.shape().rank() > 0 ? weight.shape()[0] : 0;
  return detail::cross_entropy_in_pieces(hidden, weight, detail::to_int32(labels, "linear_cross_entropy"), options,
                                         detail::rows_of_a_piece(classes));
}

}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/ops/linear_cross_entropy.ipp>
#endif
