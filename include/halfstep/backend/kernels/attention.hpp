#pragma once

#include <halfstep/backend/kernels/lanes.hpp>

namespace halfstep::detail::kernel {

/// How the rows of a [rows, heads * head_size] matrix divide into sequences.
struct Ragged {
  const std::int32_t* offsets;
  Index rows, longest;
};

/// softmax(q k' * scale) v for each sequence and head, without a stored score matrix.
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
  T* k_gradient;
  T* v_gradient;
};

/// Attention<float> or its backward, for a GPU that may round the products' operands to tf32.
template <class Kernel>
struct InTf32 {
  Kernel kernel;
};

}  // namespace halfstep::detail::kernel
