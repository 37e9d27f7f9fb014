#pragma once

#include <halfstep/backend/kernels/lanes.hpp>

namespace halfstep::detail::kernel {

/// How the rows of a [rows, heads * head_size] matrix divide into sequences.
struct Ragged {
  const std::int32_t* offsets;
  Index rows, longest;
};

/// The keys that a query sees, by their distance from it: the key's position less the query's. A sequence's queries
/// stand at the last positions of its keys.
struct KeyView {
  static constexpr int unlimited = 1 << 29;  // Sums of this and two positions fit an int.
  int behind = unlimited;
  int ahead = unlimited;

  bool is_limited() const { return behind < unlimited || ahead < unlimited; }
};

/// What is added to a scaled score, by the key's distance.
template <class T>
struct DistanceBias {
  const T* values = nullptr;  ///< [rows(), heads], or null for no bias.
  Index reach = 0;

  HALFSTEP_HOST_DEVICE Index rows() const { return 2 * reach + 1; }
  HALFSTEP_HOST_DEVICE Index row(Index distance) const { return reach + least(most(distance, -reach), reach); }
};

inline constexpr int queries_per_bias_part = 16;

/// softmax(q k' * scale + bias) v for each sequence and head, without a stored score matrix.
/// A query whose sequence has no keys gives zeros.
template <class T>
struct Attention {
  using Acc = Wide<T>;
  Index sequences, heads, head_size;
  Ragged queries, keys;
  const T* q;
  const T* k;
  const T* v;
  T* out;
  Acc* log_totals;  ///< [query rows, heads]: the logarithm of each softmax's denominator, in the device's own base.
  Acc scale;
  DropoutMask mask;
  Index group = 1;  ///< The heads of queries that share one of keys and values.
  Index key_width = heads * head_size / group;
  KeyView view{};
  DistanceBias<T> bias{};
  /// Only for a GPU: q, k and v lie side by side in one matrix, and so do their gradients.
  bool side_by_side = false;
  /// Only for a GPU, where drawing the mask again would be half of the backward pass's instructions: a bit for each
  /// weight that dropout kept, as [heads, words, query rows]. The forward pass writes it, unless it is null.
  std::uint32_t* kept = nullptr;

  static constexpr int keys_per_word = 32;
  HALFSTEP_HOST_DEVICE Index words_per_query() const { return ceil_div(keys.longest, keys_per_word); }
  Index kept_words() const { return heads * words_per_query() * queries.rows; }

  HALFSTEP_HOST_DEVICE Index width() const { return heads * head_size; }
  HALFSTEP_HOST_DEVICE Index input_stride() const { return side_by_side ? 3 * width() : width(); }
  HALFSTEP_HOST_DEVICE Index key_stride() const { return side_by_side ? 3 * key_width : key_width; }
  HALFSTEP_HOST_DEVICE Index query_blocks() const { return ceil_div(queries.longest, queries_per_bias_part); }
  /// Dropout's number for a query's first key. It does not depend on how many queries there are.
  HALFSTEP_HOST_DEVICE Index first_element(Index query, Index head, Index key_count) const {
    return (query * heads + head) * key_count;
  }
};

template <class T>
struct AttentionBackward {
  Attention<T> forward;
  const T* gradient;
  T* q_gradient;
  /// These two are as wide as the queries': the heads of a group are still to be summed.
  T* k_gradient;
  T* v_gradient;
  /// Zeros, to which parts of the bias's gradient are added, or null. There is a part for each sequence, and on a GPU
  /// for each of its `query_blocks`.
  Wide<T>* bias_gradient_parts = nullptr;
};

/// Attention<float> or its backward, without a bias, for a GPU that may round the products' operands to tf32.
template <class Kernel>
struct InTf32 {
  Kernel kernel;
};

}  // namespace halfstep::detail::kernel
