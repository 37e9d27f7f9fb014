#pragma once

#include <halfstep/ops/dropout.hpp>
#include <halfstep/ops/sequence.hpp>

#include <array>
#include <cmath>

namespace halfstep {

struct AttentionOptions {
  Index heads = 1;
  /// On the attention weights.
  double dropout = 0;
};

namespace detail {

inline Index head_size(const char* name, Index width, Index heads) {
  require(heads > 0 && width > 0 && width % heads == 0, name, ": the width ", width, " does not divide into ", heads,
          " heads");
  return width / heads;
}

/// A kernel, and everything that it points into.
template <class T>
struct AttentionCall {
  Layout queries, keys;
  std::array<Buffer<T>, 3> inputs;
  Buffer<T> out;
  Buffer<Wide<T>> log_totals;
  Buffer<std::uint32_t> kept{};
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
void launch_attention(const Launcher<P, D>& on, const Kernel& attention) {
  if constexpr (P::tf32_products) {
    on.launch(kernel::InTf32<Kernel>{attention});
  } else {
    on.launch(attention);
  }
}

template <class P, class D, class T = typename P::compute>
AttentionCall<T> attention_call(const Op<P, D>& op, const Layout& queries, const Layout& keys, Index width,
                                const std::array<Buffer<typename P::compute>, 3>& inputs,
                                const AttentionOptions& options) {
  const Index size = head_size(op.name(), width, options.heads);
  AttentionCall<T> call{
      queries, keys, inputs, op.allocate(queries->rows() * width), {op.runtime, queries->rows() * options.heads}};
  call.kernel = {queries->count(),
                 options.heads,
                 size,
                 queries->ragged(),
                 keys->ragged(),
                 inputs[0].data(),
                 inputs[1].data(),
                 inputs[2].data(),
                 call.out.data(),
                 call.log_totals.data(),
                 static_cast<Wide<T>>(1 / std::sqrt(static_cast<double>(size))),
                 next_mask(op.runtime, options.dropout, op.name())};
  return call;
}

template <class P, class D, class T = typename P::compute>
AttentionCall<T> prepare_attention(const Op<P, D>& op, const Activation<P, D>& q, const Activation<P, D>& k,
                                   const Activation<P, D>& v, const AttentionOptions& options) {
  const Layout& queries = require_sequences(q, op.name());
  const Layout keys = common_layout(require_sequences(k, op.name()), layout_of(v), op.name());
  op.check(q.shape().rank() == 2 && k.shape() == Shape{keys->rows(), q.shape()[1]} && v.shape() == k.shape(),
           "needs queries [tokens, width] and keys and values of one shape and that width, but got ", q.shape(), ", ",
           k.shape(), " and ", v.shape());
  op.check(queries->count() == keys->count(), queries->count(), " sequences of queries, but ", keys->count(),
           " of keys");
  return attention_call(op, queries, keys, q.shape()[1], {Access::buffer(q), Access::buffer(k), Access::buffer(v)},
                        options);
}

}  // namespace detail

/// Scaled dot-product attention within each sequence, on [tokens, heads * head size].
/// The queries' sequences may have other lengths than the keys'. Without keys, a query gives zeros.
template <class P, class D>
Activation<P, D> attention(const Activation<P, D>& q, const detail::Matching<P, D>& k, const detail::Matching<P, D>& v,
                           const AttentionOptions& options) {
  using T = typename P::compute;
  detail::Op<P, D> op("attention", q, k, v);
  detail::AttentionCall<T> call = detail::prepare_attention(op, q, k, v, options);
  detail::save_mask_on_gpu(op, call);
  detail::launch_attention(op, call.kernel);
  return op.result(call.out, q.shape(), call.queries, [call](auto& back) {
    const std::array parts{back.allocate(call.inputs[0].size()), back.allocate(call.inputs[1].size()),
                           back.allocate(call.inputs[2].size())};
    detail::launch_attention(
        back, detail::kernel::AttentionBackward<T>{call.kernel, back.gradient.data(), parts[0].data(), parts[1].data(),
                                                   parts[2].data()});
    for (int i = 0; i < 3; ++i) back.give(i, parts[i]);
  });
}

}  // namespace halfstep
