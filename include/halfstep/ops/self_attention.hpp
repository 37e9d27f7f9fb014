#pragma once

#include <halfstep/ops/attention.hpp>
#include <halfstep/ops/matmul.hpp>

#include <array>

// On a GPU, one product gives the queries, keys and values, and one each of their gradients. Three would leave much of
// it idle.
namespace halfstep::detail {

/// Of the query, key and value layers.
template <class T>
using Three = std::array<T, 3>;

template <class P, class D>
void make_neighbours(const Three<const Parameter<P, D>*>& parameters) {
  const auto whole = std::make_shared<std::weak_ptr<Allocation>>();
  for (int i = 0; i < 3; ++i) Access::state(*parameters[i])->neighbours = {whole, i, 3};
}

/// Whether the parameters still lie as make_neighbours asked, and have this shape.
template <class P, class D>
bool are_neighbours(const Three<const Parameter<P, D>*>& parameters, const Shape& shape) {
  const Index bytes = shape.elements() * Index{sizeof(typename P::compute)};
  for (int i = 0; i < 3; ++i) {
    const auto& state = Access::state(*parameters[i]);
    if (!state || !state->compute || state->shape != shape || state->sparse.table) return false;
    if (i > 0 && !state->compute->follows(*Access::state(*parameters[0])->compute, i * bytes)) return false;
  }
  return true;
}

/// Adds `product`, which has all three weights' gradients, to those that are trained.
template <class P, class D, class T>
void give_to_neighbours(const Backward<P, D>& back, const Three<ParameterUse<P>>& weights,
                        kernel::Gemm<T, float> product) {
  const Index size = weights[0].state->size(), bytes = size * Index{sizeof(float)};
  const auto all = [&](const auto& test) { return test(0) && test(1) && test(2); };
  const auto state = [&](int i) -> ParameterState& { return *weights[i].state; };
  if (all([&](int i) { return !weights[i].trained; })) return;
  if (all([&](int i) { return weights[i].trained && !state(i).gradient.values; })) {
    const auto whole = std::make_shared<Allocation>(back.runtime, 3 * bytes, tape_state(back.runtime).gradient_purpose);
    for (int i = 0; i < 3; ++i) state(i).gradient.values = std::make_shared<Allocation>(whole, i * bytes);
  }
  Three<typename Backward<P, D>::Target> targets{};
  for (int i = 0; i < 3; ++i) {
    if (weights[i].trained) targets[i] = back.target(weights[i]);
  }
  if (all([&](int i) {
        return weights[i].trained && state(i).gradient.values->follows(*state(0).gradient.values, i * bytes) &&
               targets[i].accumulate == targets[0].accumulate;
      })) {
    product.c = targets[0].data, product.accumulate = targets[0].accumulate;
    return back.launch(product);
  }
  const Buffer<float> together(back.runtime, 3 * size, Purpose::workspace);
  product.c = together.data();
  back.launch(product);
  for (int i = 0; i < 3; ++i) {
    const auto [sum, accumulate] = targets[i];
    if (sum)
      back.launch(kernel::Convert<float, float>{{size}, together.data() + i * size, sum, accumulate ? sum : nullptr});
  }
}

/// attention(query(x), key(x), value(x)) for sequences of [tokens, width], and layers that are_neighbours.
template <class P, class D>
Activation<P, D> self_attention(const Activation<P, D>& x, const Three<const Parameter<P, D>*>& matrices,
                                const Three<const Parameter<P, D>*>& offsets, const AttentionOptions& options) {
  using T = typename P::compute;
  Op<P, D> op("attention", x);
  Three<ParameterUse<P>> weights, biases;
  for (int i = 0; i < 3; ++i) weights[i] = op.use(*matrices[i]), biases[i] = op.use(*offsets[i]);
  const Index rows = x.shape()[0], width = x.shape()[1];
  const Buffer<T>&input = Access::buffer(x), projected = op.allocate(3 * rows * width);
  op.launch(kernel::Gemm<T, T>{
      rows, 3 * width, width, {input.data()}, {weights[0].data(), true}, projected.data(), false, 1, biases[0].data()});
  AttentionCall<T> call =
      attention_call(op, layout_of(x), layout_of(x), width, {projected, projected, projected}, options);
  call.kernel.k += width, call.kernel.v += 2 * width, call.kernel.side_by_side = true;
  save_mask_on_gpu(op, call);
  launch_attention(op, call.kernel);
  const bool trained = weights[0].trained || weights[1].trained || weights[2].trained;
  return op.result(call.out, x.shape(), call.queries, [=, kept = trained ? input : Buffer<T>{}](auto& back) {
    const auto gradients = back.allocate(3 * rows * width);
    T* const dz = gradients.data();
    launch_attention(back,
                     kernel::AttentionBackward<T>{call.kernel, back.gradient.data(), dz, dz + width, dz + 2 * width});
    if (biases[0].trained || biases[1].trained || biases[2].trained) {
      const PartialSums sums = partial_sums(back, {{rows, 3 * width}, dz});
      for (int i = 0; i < 3; ++i) back.add_sums(biases[i], sums.piece(i, 3));
    }
    give_to_neighbours(back, weights,
                       kernel::Gemm<T, float>{3 * width, width, rows, {dz, true}, {kept.data()}, nullptr});
    for (const auto& weight : weights) weight.data();  // None may have changed.
    give_product(back, 0, kernel::Gemm<T, T>{rows, width, 3 * width, {dz}, {weights[0].data()}, nullptr});
  });
}

}  // namespace halfstep::detail
