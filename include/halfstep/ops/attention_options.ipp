#pragma once

#include <halfstep/ops/attention_options.hpp>

namespace halfstep::detail {

HALFSTEP_CORE_INLINE Index head_size(const char* name, Index width, Index heads) {
  require(heads > 0 && width > 0 && width % heads == 0, name, ": the width ", width, " does not divide into ", heads,
          " heads");
  return width / heads;
}

HALFSTEP_CORE_INLINE Index query_heads_per_key(const char* name, const AttentionOptions& options) {
  if (options.key_heads == 0) return 1;
  require(options.key_heads > 0 && options.heads % options.key_heads == 0, name, ": ", options.heads,
          " heads of queries do not divide into groups for ", options.key_heads, " heads of keys");
  return options.heads / options.key_heads;
}

HALFSTEP_CORE_INLINE kernel::KeyView key_view(const char* name, const AttentionOptions& options) {
  const Index window = options.window.value_or(kernel::KeyView::unlimited);
  require(window >= 0, name, ": the window must not be negative, but is ", window);
  const auto reach = static_cast<int>(least(window, kernel::KeyView::unlimited));
  return {.behind = reach, .ahead = options.causal ? 0 : reach};
}

HALFSTEP_CORE_INLINE void require_positions(const char* name, const SequenceLayout& queries,
                                            const SequenceLayout& keys) {
  for (Index i = 0; i < queries.count(); ++i) {
    require(queries.lengths[i] <= keys.lengths[i], name, ": sequence ", i, " has more queries than keys");
  }
}

HALFSTEP_CORE_INLINE void check_attention_shapes(const char* name, const AttentionShapes& shapes,
                                                 const SequenceLayout& queries, const SequenceLayout& keys,
                                                 const AttentionOptions& options) {
  require(shapes.queries.rank() == 2, name, ": needs queries [tokens, width], but got ", shapes.queries);
  const Index size = head_size(name, shapes.queries[1], options.heads);
  const Shape wanted{keys.rows(), options.heads / query_heads_per_key(name, options) * size};
  require(shapes.keys == wanted && shapes.values == wanted, name, ": queries ", shapes.queries,
          " need keys and values of the shape ", wanted, ", but got ", shapes.keys, " and ", shapes.values);
  require(queries.count() == keys.count(), name, ": ", queries.count(), " sequences of queries, but ", keys.count(),
          " of keys");
  if (options.causal || options.window || options.rotary) require_positions(name, queries, keys);
}

HALFSTEP_CORE_INLINE void check_attention_bias(const char* name, const Shape& bias, const SequenceLayout& queries,
                                               const SequenceLayout& keys, const AttentionOptions& options) {
  require(bias.rank() == 2 && bias[0] % 2 == 1 && bias[1] == options.heads, name,
          ": needs a bias of the shape [2 * reach + 1, ", options.heads, "], but got ", bias);
  require_positions(name, queries, keys);
}

}  // namespace halfstep::detail
