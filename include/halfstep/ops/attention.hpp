#pragma once

#include <halfstep/ops/dropout.hpp>
#include <halfstep/ops/sequence.hpp>

#include <cmath>

namespace halfstep {

struct AttentionOptions {
  Index heads = 1;
  /// On the attention weights.
  double dropout = 0;
};

/// Scaled dot-product attention within each sequence, on [tokens, heads * head size].
/// The queries' sequences may have other lengths than the keys'. Without keys, a query gives zeros.
template <class P, class D>
Activation<P, D> attention(const Activation<P, D>& q, const detail::Matching<P, D>& k, const detail::Matching<P, D>& v,
                           const AttentionOptions& options) {
  using T = typename P::compute;
  using A = typename P::accumulator;
  detail::Op<P, D> op("attention", q, k, v);
  const detail::Layout& queries = detail::require_sequences(q, op.name());
  const detail::Layout keys =
      detail::common_layout(detail::require_sequences(k, op.name()), detail::layout_of(v), op.name());
  op.check(q.shape().rank() == 2 && k.shape() == Shape{keys->rows(), q.shape()[1]} && v.shape() == k.shape(),
           "needs queries [tokens, width] and keys and values of one shape and that width, but got ", q.shape(), ", ",
           k.shape(), " and ", v.shape());
  op.check(queries->count() == keys->count(), queries->count(), " sequences of queries, but ", keys->count(),
           " of keys");
  const Index width = q.shape()[1], heads = options.heads;
  op.check(heads > 0 && width > 0 && width % heads == 0, "the width ", width, " does not divide into ", heads,
           " heads");

  const std::array inputs{detail::Access::buffer(q), detail::Access::buffer(k), detail::Access::buffer(v)};
  const auto out = op.allocate(inputs[0].size());
  const detail::Buffer<A> log_totals(op.runtime, queries->rows() * heads);
  const Index head_size = width / heads;
  const detail::kernel::Attention<T> forward{queries->count(),
                                             heads,
                                             head_size,
                                             queries->ragged(),
                                             keys->ragged(),
                                             inputs[0].data(),
                                             inputs[1].data(),
                                             inputs[2].data(),
                                             out.data(),
                                             log_totals.data(),
                                             static_cast<A>(1 / std::sqrt(static_cast<double>(head_size))),
                                             detail::next_mask(op.runtime, options.dropout, op.name())};
  op.launch(forward);
  // `forward` points into everything that is captured beside it.
  return op.result(out, q.shape(), queries,
                   [forward, inputs, kept = std::tuple(out, log_totals, queries, keys)](auto& back) {
                     const std::array parts{back.allocate(inputs[0].size()), back.allocate(inputs[1].size()),
                                            back.allocate(inputs[2].size())};
                     back.launch(detail::kernel::AttentionBackward<T>{forward, back.gradient.data(), parts[0].data(),
                                                                      parts[1].data(), parts[2].data()});
                     for (int i = 0; i < 3; ++i) back.give(i, parts[i]);
                   });
}

}  // namespace halfstep
