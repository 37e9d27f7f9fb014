#pragma once

#include <halfstep/nn/linear.hpp>
#include <halfstep/ops/attention.hpp>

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
  }

  Activation<P, D> operator()(const Activation<P, D>& x) const { return (*this)(x, x); }

  /// Each sequence of `x` attends to the same sequence of `source`.
  Activation<P, D> operator()(const Activation<P, D>& x, const Activation<P, D>& source) const {
    const auto q = query(x);
    const auto k = key(source);
    return output(attention(q, k, value(source), options_));
  }

  void visit(auto&& f) { f("query", query), f("key", key), f("value", value), f("output", output); }

  Linear<P, D> query, key, value, output;

 private:
  AttentionOptions options_;
};

}  // namespace halfstep
