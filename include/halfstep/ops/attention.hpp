#pragma once

#include <halfstep/backend/sum_along.hpp>
#include <halfstep/ops/attention_options.hpp>
#include <halfstep/ops/dropout.hpp>
#include <halfstep/ops/sequence.hpp>

#include <array>
#include <cmath>

namespace halfstep {
namespace detail {

/// A kernel, and everything that it points into.
template <class T>
struct AttentionCall {
  Layout queries, keys;
  std::array<Buffer<T>, 3> inputs;
  Buffer<T> out;
  Buffer<Wide<T>> log_totals;
  Buffer<std::uint32_t> kept{};
  Buffer<T> bias{};
  kernel::Attention<T> kernel{};
};

/// Call it once the op knows all its inputs and parameters.
template <class P, class D, class T>
void save_mask_on_gpu(const Op<P, D>& op, AttentionCall<T>& call) {
  if (!is_gpu<D> || !op.recorded() || !call.kernel.mask.active()) return;
  op.check(call.kernel.kept_words() < Index{1} << 32, "sequences of up to ", call.kernel.keys.longest,
           " tokens are too long for dropout, whose mask would take over 16 GiB");
  call.kept = {op.runtime, call.kernel.kept_words()};
  call.kernel.kept = call.kept.data();
}

template <class P, class D, class Kernel>
void launch_attention(const Launcher<P, D>& on, const Kernel& attention, bool has_bias = false) {
  if constexpr (P::tf32_products) {
    if (!has_bias) return on.launch(kernel::InTf32<Kernel>{attention});
  }
  on.launch(attention);
}

template <class P, class D, class T = typename P::compute>
AttentionCall<T> attention_call(const Op<P, D>& op, const Layout& queries, const Layout& keys, Index width,
                                const std::array<Buffer<typename P::compute>, 3>& inputs,
                                const AttentionOptions& options) {
  const Index size = head_size(op.name(), width, options.heads);
  AttentionCall<T> call{
      queries, keys, inputs, op.allocate(queries->rows() * width), {op.runtime, queries->rows() * options.heads}};
  call.kernel = kernel::Attention<T>{.sequences = queries->count(),
                                     .heads = options.heads,
                                     .head_size = size,
                                     .queries = queries->ragged(),
                                     .keys = keys->ragged(),
                                     .q = inputs[0].data(),
                                     .k = inputs[1].data(),
                                     .v = inputs[2].data(),
                                     .out = call.out.data(),
                                     .log_totals = call.log_totals.data(),
                                     .scale = static_cast<Wide<T>>(1 / std::sqrt(static_cast<double>(size))),
                                     .mask = next_mask(op.runtime, options.dropout, op.name()),
                                     .group = query_heads_per_key(op.name(), options),
                                     .view = key_view(op.name(), options)};
  return call;
}

/// Checks the shapes and sequences of attention's inputs, and returns the keys' sequences.
template <class P, class D>
Layout check_attention(const char* name, const Activation<P, D>& q, const Activation<P, D>& k,
                       const Activation<P, D>& v, const AttentionOptions& options) {
  const Layout& queries = require_sequences(q, name);
  Layout keys = common_layout(require_sequences(k, name), layout_of(v), name);
  check_attention_shapes(name, {q.shape(), k.shape(), v.shape()}, *queries, *keys, options);
  return keys;
}

/// The gradient of keys or values, from one for each head of queries.
template <class P, class D, class T>
Buffer<T> sum_groups(const Backward<P, D>& back, const kernel::Attention<T>& a, const Buffer<T>& for_each_head) {
  if (a.group == 1) return for_each_head;
  const Buffer<T> sums = back.allocate(for_each_head.size() / a.group);
  const kernel::Around groups{a.keys.rows * a.heads / a.group, a.group, a.head_size};
  sum_along<D>(back.runtime, groups, for_each_head.data(), nullptr, sums.data());
  return sums;
}

template <class P, class D, class T>
void attention_backward(const Backward<P, D>& back, const AttentionCall<T>& call) {
  constexpr int bias_input = 3;
  const kernel::Attention<T>& a = call.kernel;
  const Buffer<T> dq = back.allocate(a.queries.rows * a.width());
  const Buffer<T> dk = back.allocate(a.keys.rows * a.width());
  const Buffer<T> dv = back.allocate(dk.size());
  const Index part_count = a.sequences * (is_gpu<D> ? a.query_blocks() : 1);
  Buffer<Wide<T>> bias_parts;
  if (call.bias && back.wants(bias_input)) {
    bias_parts = Buffer<Wide<T>>::zeros(back.runtime, part_count * call.bias.size(), Purpose::workspace);
  }
  launch_attention(
      back, kernel::AttentionBackward<T>{a, back.gradient.data(), dq.data(), dk.data(), dv.data(), bias_parts.data()},
      static_cast<bool>(call.bias));
  back.give(0, dq);
  back.give(1, sum_groups(back, a, dk));
  back.give(2, sum_groups(back, a, dv));
  if (!bias_parts) return;
  const Buffer<T> bias_gradient = back.allocate(call.bias.size());
  sum_along<D>(back.runtime, {1, part_count, call.bias.size()}, bias_parts.data(), nullptr, bias_gradient.data());
  back.give(bias_input, bias_gradient);
}

/// `bias` may be null.
template <class P, class D>
Activation<P, D> attend(Activation<P, D> q, Activation<P, D> k, const Activation<P, D>& v, const Activation<P, D>* bias,
                        const AttentionOptions& options) {
  using T = typename P::compute;
  const char* const name = "attention";
  const Layout keys = check_attention(name, q, k, v, options);
  const Index width = q.shape()[1];
  if (bias) check_attention_bias(name, bias->shape(), *layout_of(q), *keys, options);
  if (options.rotary) {
    const std::vector<double> frequencies = rotary_frequencies(name, *options.rotary, width / options.heads);
    require(&runtime_of(q.context()) == &runtime_of(k.context()), name, ": its inputs belong to different contexts");
    q = rotate(q, keys, frequencies);
    k = rotate(k, keys, frequencies);
  }

  Op<P, D> op(name, q, k, v);
  AttentionCall<T> call =
      attention_call(op, layout_of(q), keys, width, {Access::buffer(q), Access::buffer(k), Access::buffer(v)}, options);
  if (bias) {
    op.add_input(*bias);
    call.bias = Access::buffer(*bias);
    call.kernel.bias = {.values = call.bias.data(), .reach = bias->shape()[0] / 2};
  }
  save_mask_on_gpu(op, call);
  launch_attention(op, call.kernel, bias != nullptr);
  return op.result(call.out, q.shape(), call.queries, [call](auto& back) { attention_backward(back, call); });
}

}  // namespace detail

/// Scaled dot-product attention within each sequence, on [tokens, heads * head size].
/// The queries' sequences may have other lengths than the keys'. Without keys, a query gives zeros.
///
/// It stores no matrix of scores, and skips the keys that a mask hides. With a mask, rotary positions or a bias, a
/// sequence may have fewer queries than keys, but not more.
template <class P, class D>
Activation<P, D> attention(const Activation<P, D>& q, const detail::Matching<P, D>& k, const detail::Matching<P, D>& v,
                           const AttentionOptions& options) {
  return detail::attend<P, D>(q, k, v, nullptr, options);
}

/// The same with a bias on the scaled scores, of the shape [2 * reach + 1, heads]. A key that is d positions after the
/// query takes the row reach + d, or the nearest one that there is.
template <class P, class D>
Activation<P, D> attention(const Activation<P, D>& q, const detail::Matching<P, D>& k, const detail::Matching<P, D>& v,
                           const detail::Matching<P, D>& bias, const AttentionOptions& options) {
  return detail::attend<P, D>(q, k, v, &bias, options);
}

}  // namespace halfstep
