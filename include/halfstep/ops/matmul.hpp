#pragma once

#include <halfstep/autograd/parameter.hpp>
#include <halfstep/backend/kernels/gemm.hpp>
#include <halfstep/ops/reshape.hpp>

namespace halfstep {
namespace detail {

/// Adds a product to an input's gradient, inside the GEMM where a residual connection has already started it.
template <class P, class D, class T>
void give_product(const Backward<P, D>& back, int input, kernel::Gemm<T, T> gemm) {
  if (!back.wants(input)) return;
  gemm.c = back.partial_gradient(input);
  gemm.accumulate = gemm.c != nullptr;
  if (gemm.accumulate) return back.launch(gemm);
  const auto product = back.allocate(gemm.batch * gemm.m * gemm.n);
  gemm.c = product.data();
  back.launch(gemm);
  back.give(input, product);
}

template <class P, class D>
Activation<P, D> batched_product(const Activation<P, D>& a, const Activation<P, D>& b, Index batch, Index m,
                                 const Shape& shape) {
  using Gemm = kernel::Gemm<typename P::compute, typename P::compute>;
  Op<P, D> op("matmul", a, b);
  const auto &x = Access::buffer(a), &y = Access::buffer(b);
  const Index k = b.shape()[-2], n = b.shape()[-1];
  const auto out = op.allocate(shape.elements());
  op.launch(Gemm{m, n, k, {x.data()}, {y.data()}, out.data(), false, batch});
  return op.result(out, shape, layout_within(a, shape), [=](auto& back) {
    give_product(back, 0, Gemm{m, k, n, {back.gradient.data()}, {y.data(), true}, nullptr, false, batch});
    give_product(back, 1, Gemm{k, n, m, {x.data(), true}, {back.gradient.data()}, nullptr, false, batch});
  });
}

/// Gives the bias its gradient, and returns that of the sum `before` the function.
template <class P, class D, class T>
Buffer<T> through_bias(const Backward<P, D>& back, const ParameterUse<P>& bias, const kernel::Rows& rows,
                       kernel::Function function, const Buffer<T>& before) {
  Buffer<T> dz = before ? back.reuse_gradient() : back.gradient;
  const auto apply_slope = [&] {
    if (before) back.launch(kernel::Unary<T>{{dz.size()}, function, before.data(), back.gradient.data(), dz.data()});
  };
  if constexpr (sums_on_the_way<P, D>) {
    if (bias.trained && dz.size() > 0 && rows.width % 8 == 0) {
      if (function == kernel::Function::gelu) {
        back.add_sums(bias, partial_sums(back, {rows, back.gradient.data(), before.data(), dz.data()}));
      } else {
        apply_slope();
        const bool known = !before && back.gradient_sums().width == rows.width;
        back.add_sums(bias, known ? back.gradient_sums() : partial_sums(back, {rows, dz.data()}));
      }
      return dz;
    }
  }
  apply_slope();
  sum_into_parameter(back, bias, rows.rows, dz.data());
  return dz;
}

/// Which of the two a weight's first axis is. Its other axes count as one.
enum class WeightOrder { outputs_first, inputs_first };

template <class P, class D>
Activation<P, D> linear(const Activation<P, D>& x, const Parameter<P, D>& matrix, const Parameter<P, D>* offset,
                        Nonlinearity nonlinearity, WeightOrder order = WeightOrder::outputs_first) {
  using T = typename P::compute;
  Op<P, D> op("linear", x);
  const auto weight = op.use(matrix), bias = offset ? op.use(*offset) : ParameterUse<P>{};
  op.check(matrix.shape().rank() >= 2, "'", weight.state->path, "' must be a matrix, but has the shape ",
           matrix.shape());
  const bool turned = order == WeightOrder::outputs_first;
  const Index first = matrix.shape()[0], rest = matrix.shape().without(0).elements();
  const Index outputs = turned ? first : rest, inputs = turned ? rest : first;
  op.check(x.shape().rank() > 0 && x.shape()[-1] == inputs, "'", weight.state->path, "' needs a last axis of ", inputs,
           ", but got the shape ", x.shape());
  if (offset) op.check(offset->shape() == Shape{outputs}, "needs a bias of [", outputs, "], but got ", offset->shape());
  const Index rows = x.shape().without(-1).elements();
  const auto function = static_cast<kernel::Function>(nonlinearity);
  const bool activates = nonlinearity != Nonlinearity::none;
  const auto out = op.allocate(rows * outputs);
  const auto before = activates && op.recorded() ? op.allocate(out.size()) : Buffer<T>{};
  op.launch(kernel::Gemm<T, T>{rows,
                               outputs,
                               inputs,
                               {x.tensor().data()},
                               {weight.data(), turned},
                               before ? before.data() : out.data(),
                               false,
                               1,
                               bias.data(),
                               function,
                               activates ? out.data() : nullptr});
  const auto input = weight.trained ? Access::buffer(x) : Buffer<T>{};
  const Shape shape = x.shape().with(-1, outputs);
  return op.result(out, shape, layout_within(x, shape), [=](auto& back) {
    const Buffer<T> dz = through_bias(back, bias, {rows, outputs}, function, before);
    if (weight.trained) {
      const auto [sum, accumulate] = back.target(weight);
      const T *left = turned ? dz.data() : input.data(), *right = turned ? input.data() : dz.data();
      back.launch(kernel::Gemm<T, typename P::accumulator>{first, rest, rows, {left, true}, {right}, sum, accumulate});
    }
    give_product(back, 0, kernel::Gemm<T, T>{rows, inputs, outputs, {dz.data()}, {weight.data(), !turned}, nullptr});
  });
}

}  // namespace detail

/// [..., m, k] times [..., k, n]; the leading axes broadcast.
template <class P, class D>
Activation<P, D> matmul(const Activation<P, D>& a, const detail::Matching<P, D>& b) {
  const Shape &left = a.shape(), &right = b.shape();
  detail::require(left.rank() >= 2 && right.rank() >= 2 && left[-1] == right[-2],
                  "matmul: needs [..., m, k] and [..., k, n], but got ", left, " and ", right);
  if (right.rank() == 2) return detail::batched_product(a, b, 1, left.without(-1).elements(), left.with(-1, right[1]));
  const Shape batch = detail::broadcast_shapes(left.without(-1).without(-1), right.without(-1).without(-1), "matmul");
  const auto matrices = [&](Index rows, Index columns) {
    Shape shape = batch;
    shape.push_back(rows);
    shape.push_back(columns);
    return shape;
  };
  const auto stretched = broadcast_to(a, matrices(left[-2], left[-1]));
  return detail::batched_product(stretched, broadcast_to(b, matrices(right[-2], right[-1])), batch.elements(), left[-2],
                                 matrices(left[-2], right[-1]));
}

/// x times the transpose of a weight of [outputs, inputs]. With an embedding's table, this is a tied output layer.
template <class P, class D>
Activation<P, D> linear(const detail::Matching<P, D>& x, const Parameter<P, D>& weight) {
  return detail::linear<P, D>(x, weight, nullptr, Nonlinearity::none);
}

}  // namespace halfstep
