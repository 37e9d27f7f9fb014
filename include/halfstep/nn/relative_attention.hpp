#pragma once

#include <halfstep/nn/attention.hpp>
#include <halfstep/ops/relative_attention.hpp>

namespace halfstep {

/// XLNet's attention, whose scores also depend on how far a key is from the query and on whether it is in the same
/// segment. The parameters have the shapes and names that `transformers` gives them.
template <class P, class D = Cpu>
class RelativeAttention {
 public:
  RelativeAttention(Index width, Index heads, const MultiHeadAttentionOptions& options = {})
      : query({width, heads, detail::head_size("RelativeAttention", width, heads)}, options.initializer),
        key(query.shape(), options.initializer),
        value(query.shape(), options.initializer),
        output(query.shape(), options.initializer),
        distance(query.shape(), options.initializer),
        content_bias(query.shape().without(0), options.initializer),
        distance_bias(content_bias.shape(), options.initializer),
        segment_bias(content_bias.shape(), options.initializer),
        segments(query.shape().with(0, 2), options.initializer),
        options_{heads, options.dropout} {
    detail::require(
        options.key_heads == 0 && options.head_size == 0 && !options.causal && !options.window && !options.rotary,
        "RelativeAttention: takes only the options dropout and initializer");
  }

  /// `distances` come from distance_encoding, for the longest sequence. `segment_ids` has one for each token.
  Activation<P, D> operator()(const Activation<P, D>& x, const Activation<P, D>& distances,
                              const Indices<D>& segment_ids) const {
    return (*this)(x, x, distances, segment_ids);
  }

  /// Each sequence of `x` stands at the end of the same sequence of `source`, which the other arguments describe.
  Activation<P, D> operator()(const Activation<P, D>& x, const Activation<P, D>& source,
                              const Activation<P, D>& distances, const Indices<D>& segment_ids) const {
    const auto q = project(x, query, detail::WeightOrder::inputs_first);
    const auto k = project(source, key, detail::WeightOrder::inputs_first);
    const auto v = project(source, value, detail::WeightOrder::inputs_first);
    const auto table = project(distances, distance, detail::WeightOrder::inputs_first);
    const auto mixed = detail::relative_attention<P, D>(
        q, k, v, table, segment_ids, {&content_bias, &distance_bias, &segment_bias, &segments}, options_);
    return project(mixed, output, detail::WeightOrder::outputs_first);
  }

  void visit(auto&& f) {
    f("q", query), f("k", key), f("v", value), f("o", output), f("r", distance);
    f("r_w_bias", content_bias), f("r_r_bias", distance_bias), f("r_s_bias", segment_bias), f("seg_embed", segments);
  }

  Parameter<P, D> query, key, value, output, distance, content_bias, distance_bias, segment_bias, segments;

 private:
  static Activation<P, D> project(const Activation<P, D>& x, const Parameter<P, D>& weight, detail::WeightOrder order) {
    return detail::linear<P, D>(x, weight, nullptr, Nonlinearity::none, order);
  }

  AttentionOptions options_;
};

}  // namespace halfstep
