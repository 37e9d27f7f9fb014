#pragma once

#include <halfstep/nn/linear.hpp>
#include <halfstep/ops/self_attention.hpp>

namespace halfstep {

struct MultiHeadAttentionOptions {
  /// On the attention weights.
  double dropout = 0;
  Initializer initializer = init::xavier_uniform();
};

/// Attention with its four projections, over unpadded sequences.
template <class P, class D = Cpu>
class MultiHeadAttention {
 public:
  MultiHeadAttention(Index width, Index heads, const MultiHeadAttentionOptions& options = {})
      : query(width, width, {.initializer = options.initializer}),
        key(width, width, {.initializer = options.initializer}),
        value(width, width, {.initializer = options.initializer}),
        output(width, width, {.initializer = options.initializer}),
        options_{heads, options.dropout} {
    detail::head_size("MultiHeadAttention", width, heads);
    if (joins && width % 8 == 0) detail::make_neighbours(weights()), detail::make_neighbours(biases());
  }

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

  void visit(auto&& f) { f("query", query), f("key", key), f("value", value), f("output", output); }

  Linear<P, D> query, key, value, output;

 private:
  using Parameters = detail::Three<const Parameter<P, D>*>;
  static constexpr bool joins = detail::sums_on_the_way<P, D>;

  Parameters weights() const { return {&query.weight, &key.weight, &value.weight}; }
  Parameters biases() const { return {&*query.bias, &*key.bias, &*value.bias}; }

  /// An audit is to see each layer's output, and whatever is wrong with x is for the layers to say.
  bool can_join(const Activation<P, D>& x) const {
    if (!detail::layout_of(x) || x.shape().rank() != 2 || x.shape()[0] == 0) return false;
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
