#pragma once

#include <halfstep/backend/kernels/relative_attention.hpp>
#include <halfstep/ops/attention.hpp>

#include <array>

namespace halfstep {

/// The sines and cosines of the distances from `longest - 1` down to `1 - longest`: [2 * longest - 1, width].
/// In training, all sequences of a step share one dropout mask on them.
template <class P, class D>
Activation<P, D> distance_encoding(const Context<D>& context, Index longest, Index width, double dropout = 0) {
  detail::Op<P, D> op("distance_encoding", detail::runtime_of(context));
  op.check(longest >= 0 && width > 0 && width % 2 == 0, "needs a length and an even width, but got ", longest, " and ",
           width);
  const Shape shape{std::max<Index>(0, 2 * longest - 1), width};
  const auto out = op.allocate(shape.elements());
  const detail::kernel::DropoutMask mask = detail::next_mask(op.runtime, dropout, op.name()).for_whole_batch();
  op.launch(detail::kernel::Sinusoids<typename P::compute>{longest, width, mask, out.data()});
  return op.result(out, shape, nullptr, [](auto& /*back*/) {});
}

namespace detail {

/// The content bias, the distance bias, the segment bias and the segments' vectors, in that order.
template <class P>
using RelativeUses = std::array<ParameterUse<P>, 4>;

template <class P, class T = typename P::compute>
kernel::RelativeWeights<T> weights_of(const RelativeUses<P>& uses) {
  return {uses[0].data(), uses[1].data(), uses[2].data(), uses[3].data()};
}

/// The three kinds of query. They cost one pass, so the backward pass makes them again.
template <class T>
struct QueryKinds {
  Buffer<T> for_content, for_distance;
  Buffer<Wide<T>> across;

  template <class P, class D>
  QueryKinds(const Launcher<P, D>& device, const kernel::Attention<T>& a, const RelativeUses<P>& uses)
      : for_content(device.runtime, a.queries.rows * a.width()),
        for_distance(device.runtime, for_content.size()),
        across(device.runtime, a.queries.rows * a.heads) {
    device.launch(kernel::SplitQueries<T>{{across.size(), a.head_size},
                                          a.heads,
                                          a.q,
                                          weights_of(uses),
                                          for_content.data(),
                                          for_distance.data(),
                                          across.data()});
  }

  kernel::RelativeAttention<T> attention(kernel::Attention<T> a, const T* table, const IndexList& segments) const {
    a.q = for_content.data();
    return {a, {for_distance.data(), table, segments.device.data(), across.data()}};
  }
};

template <class P, class D, class T>
void relative_attention_backward(const Backward<P, D>& back, const kernel::Attention<T>& a, const Buffer<T>& table,
                                 const IndexList& segments, const RelativeUses<P>& uses) {
  const Index width = a.width(), rows = a.queries.rows;
  const auto dq = back.allocate(rows * width), from_distance = back.allocate(dq.size());
  const Buffer<Wide<T>> from_across(back.runtime, rows * a.heads);
  {
    const QueryKinds<T> kinds(back, a, uses);
    const auto [content, terms] = kinds.attention(a, table.data(), segments);
    const auto dk = back.allocate(a.keys.rows * width), dv = back.allocate(dk.size());
    const auto parts = back.allocate(dq.size() + dk.size()), table_gradient = back.allocate(table.size());
    back.launch(kernel::RelativeAttentionBackward<T>{{content, back.gradient.data(), dq.data(), dk.data(), dv.data()},
                                                     terms,
                                                     {from_distance.data(), parts.data(), from_across.data()}});
    back.launch(kernel::SumTableParts<T>{
        {table.size() / width, width}, a.sequences, a.queries, a.keys, parts.data(), table_gradient.data()});
    back.give(1, dk), back.give(2, dv), back.give(3, table_gradient);
  }
  sum_into_parameter(back, uses[0], rows, dq.data());
  sum_into_parameter(back, uses[1], rows, from_distance.data());
  const auto bias_terms = back.allocate(dq.size()), segment_terms = back.allocate(2 * dq.size());
  back.launch(kernel::JoinQueryGradients<T>{{from_across.size(), a.head_size},
                                            a.heads,
                                            a.q,
                                            weights_of(uses),
                                            dq.data(),
                                            from_distance.data(),
                                            from_across.data(),
                                            dq.data(),
                                            bias_terms.data(),
                                            segment_terms.data()});
  sum_into_parameter(back, uses[2], rows, bias_terms.data());
  sum_into_parameter(back, uses[3], rows, segment_terms.data());
  back.give(0, dq);
}

/// See backend/kernels/relative_attention.hpp. `parameters` are in the order of RelativeUses.
template <class P, class D>
Activation<P, D> relative_attention(const Activation<P, D>& q, const Activation<P, D>& k, const Activation<P, D>& v,
                                    const Activation<P, D>& table, const Indices<D>& segment_ids,
                                    const std::array<const Parameter<P, D>*, 4>& parameters,
                                    const AttentionOptions& options) {
  using T = typename P::compute;
  Op<P, D> op("relative_attention", q, k, v, table);
  const Layout keys = check_attention(op.name(), q, k, v, options);
  require_positions(op.name(), *layout_of(q), *keys);
  AttentionCall<T> call = attention_call(op, layout_of(q), keys, q.shape()[1],
                                         {Access::buffer(q), Access::buffer(k), Access::buffer(v)}, options);
  const kernel::Attention<T>& a = call.kernel;
  const Shape wanted{std::max<Index>(0, 2 * a.keys.longest - 1), a.width()};
  op.check(table.shape() == wanted, "sequences of up to ", a.keys.longest, " keys need distances of the shape ", wanted,
           ", but got ", table.shape());
  const std::shared_ptr<IndexList>& segments = Access::state(segment_ids).list;
  op.check(segments->device.size() == a.keys.rows, a.keys.rows, " keys, but ", segments->device.size(), " segment ids");
  op.check(&runtime_of(segments->device) == &op.runtime, "its inputs belong to different contexts");
  segments->require_below(Index{1} << 24, "relative_attention, in the segment ids");  // The CPU compares floats.
  RelativeUses<P> uses;
  for (std::size_t i = 0; i < uses.size(); ++i) {
    uses[i] = op.use(*parameters[i]);
    op.check(uses[i].state->size() == (i == 3 ? 2 : 1) * a.width(), "'", uses[i].state->path, "' has the shape ",
             parameters[i]->shape(), ", which does not suit the width ", a.width());
  }
  save_mask_on_gpu(op, call);
  const QueryKinds<T> kinds(op, a, uses);
  op.launch(kinds.attention(a, table.tensor().data(), *segments));
  return op.result(call.out, q.shape(), call.queries, [call, uses, segments, rows = Access::buffer(table)](auto& back) {
    relative_attention_backward(back, call.kernel, rows, *segments, uses);
  });
}

}  // namespace detail
}  // namespace halfstep
