#pragma once

#include <halfstep/ops/rotary.hpp>

#include <optional>

namespace halfstep {

/// Where positions matter, a sequence's queries stand at the last positions of its keys.
struct AttentionOptions {
  Index heads = 1;
  /// On the attention weights.
  double dropout = 0;
  /// The heads of keys and values, each of which serves a group of neighbouring heads of queries. 0 means `heads`.
  Index key_heads = 0;
  /// Whether a query sees no later keys.
  bool causal = false;
  /// A query sees only the keys that are at most this many positions away.
  std::optional<Index> window{};
  std::optional<RotaryOptions> rotary{};
};

namespace detail {

struct AttentionShapes {
  Shape queries, keys, values;
};

HALFSTEP_CORE_INLINE Index head_size(const char* name, Index width, Index heads);

HALFSTEP_CORE_INLINE Index query_heads_per_key(const char* name, const AttentionOptions& options);

HALFSTEP_CORE_INLINE kernel::KeyView key_view(const char* name, const AttentionOptions& options);

HALFSTEP_CORE_INLINE void check_attention_shapes(const char* name, const AttentionShapes& shapes,
                                                 const SequenceLayout& queries, const SequenceLayout& keys,
                                                 const AttentionOptions& options);

HALFSTEP_CORE_INLINE void check_attention_bias(const char* name, const Shape& bias, const SequenceLayout& queries,
                                               const SequenceLayout& keys, const AttentionOptions& options);

/// For attention that gives each query a position among the keys.
HALFSTEP_CORE_INLINE void require_positions(const char* name, const SequenceLayout& queries,
                                            const SequenceLayout& keys);

}  // namespace detail
}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/ops/attention_options.ipp>
#endif
