#pragma once

#include <halfstep/nn/linear.hpp>
#include <halfstep/ops/self_attention.hpp>

namespace halfstep {

/// For `MultiHeadAttention`.
struct MultiHeadAttentionOptions {
  /// On the attention weights.
  double dropout = 0;
  Initializer initializer = init::xavier_uniform();
  /// The heads of keys and values, for grouped queries. 0 means as many as the queries have.
  Index key_heads = 0;
  /// 0 means the width over the heads.
  Index head_size = 0;
  /// Of the four projections.
  bool bias = true;
  /// These three are AttentionOptions'.
  bool causal = false;
  std::optional<Index> window{};
  std::optional<RotaryOptions> rotary{};
};

/// Attention with its four projections, over unpadded sequences.
template <class P, class D = Cpu>
class MultiHeadAttention {
 public:
  MultiHeadAttention(Index width, Index heads, const MultiHeadAttentionOptions& options = {})
      : MultiHeadAttention(width, all_heads_width(width, heads, options.head_size),
                           {.heads = heads,
                            .dropout = options.dropout,
                            .key_heads = options.key_heads,
                            .causal = options.causal,
                            .window = options.window,
                            .rotary = options.rotary},
                           {.bias = options.bias, .initializer = options.initializer}) {}

  Activation<P, D> operator()(const Activation<P, D>& x) const { return (*this)(x, x); }

  /// Each sequence of `x` attends to the same sequence of `source`.
  Activation<P, D> operator()(const Activation<P, D>& x, const Activation<P, D>& source) const {
    if constexpr (joins) {
      if (&x == &source && can_join(x)) return output(detail::self_attention(x, weights(), biases(), options_));
    }
    const auto q = query(x);
    const auto k = key(source);
    return output(attention(q, k, value(source), options_));
  }

  /// With a bias on the scores, as `attention` takes it.
  Activation<P, D> with_bias(const Activation<P, D>& x, const Activation<P, D>& bias) const {
    const auto q = query(x);
    const auto k = key(x);
    return output(attention(q, k, value(x), bias, options_));
  }

  void visit(auto&& f) { f("query", query), f("key", key), f("value", value), f("output", output); }

  Linear<P, D> query, key, value, output;

 private:
  using Parameters = detail::Three<const Parameter<P, D>*>;
  static constexpr const char* name = "MultiHeadAttention";
  static constexpr bool joins = detail::sums_on_the_way<P, D>;

  MultiHeadAttention(Index width, Index query_width, const AttentionOptions& options, const LinearOptions& layer)
      : query(width, query_width, layer),
        key(width, query_width / detail::query_heads_per_key(name, options), layer),
        value(width, key.weight.shape()[0], layer),
        output(query_width, width, layer),
        options_(options) {
    detail::key_view(name, options);
    if (options.rotary) detail::rotary_frequencies(name, *options.rotary, query_width / options.heads);
    const bool square = query_width == width && key.weight.shape()[0] == width;
    if (joins && square && layer.bias && !options.rotary && width % 8 == 0) {
      detail::make_neighbours(weights());
      detail::make_neighbours(biases());
    }
  }

  static Index all_heads_width(Index width, Index heads, Index head_size) {
    return heads * detail::head_size(name, head_size == 0 ? width : heads * head_size, heads);
  }

  Parameters weights() const { return {&query.weight, &key.weight, &value.weight}; }
  Parameters biases() const { return {&*query.bias, &*key.bias, &*value.bias}; }

  /// An audit is to see each layer's output, and whatever is wrong with x is for the layers to say.
  bool can_join(const Activation<P, D>& x) const {
    if (options_.rotary || !detail::layout_of(x) || x.shape().rank() != 2 || x.shape()[0] == 0) return false;
    for (const auto* layer : {&query, &key, &value}) {
      if (!layer->bias || detail::Access::state(*layer)) return false;
    }
    const Index width = x.shape()[1];
    return !detail::tape_state(detail::runtime_of(x.context())).inspector &&
           detail::are_neighbours(weights(), {width, width}) && detail::are_neighbours(biases(), {width});
  }

  AttentionOptions options_;
};

}  // namespace halfstep
