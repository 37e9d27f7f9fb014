#pragma once

#include <halfstep/backend/kernels/attention.hpp>

// The attention of XLNet and Transformer-XL. Before scaling, a query's score for a key is
//
//   (q + content bias) k  +  (q + distance bias) table[distance]  +  (q + segment bias) segments[0 or 1]
//
// where the distance is the query's position less the key's, and segments[1] is for a key of another segment.
// A sequence's queries stand at its last positions.
namespace halfstep::detail::kernel {

/// What the second and third terms need.
template <class T>
struct RelativeTerms {
  const T* queries;  ///< With the distance bias.
  /// [2 * keys.longest - 1, width], from the largest distance down. In the `queries + keys - 1` rows from
  /// `keys.longest - keys` on, query i and key j of a sequence meet at row j - i + queries - 1.
  const T* table;
  const std::int32_t* segments;  ///< For each key.
  /// [query rows, heads]: how much more a key of another segment scores. What all keys score cancels in the softmax.
  const Wide<T>* across;
};

template <class T>
struct RelativeGradients {
  T* queries;
  /// Each sequence's own rows of the table's gradient, from the row `queries.offsets[s] + keys.offsets[s]` on.
  T* table_parts;
  Wide<T>* across;
};

/// `content.q` has the content bias.
template <class T>
struct RelativeAttention {
  Attention<T> content;
  RelativeTerms<T> terms;
};

template <class T>
struct RelativeAttentionBackward {
  AttentionBackward<T> content;
  RelativeTerms<T> terms;
  RelativeGradients<T> gradients;
};

/// The learnt vectors, each [heads, head size]; `segments` is two of those.
template <class T>
struct RelativeWeights {
  const T *content_bias, *distance_bias, *segment_bias, *segments;
};

/// Makes the three kinds of query. A row is one head of one token.
template <class T>
struct SplitQueries : Rows {
  using Acc = Wide<T>;
  Index heads;
  const T* q;
  RelativeWeights<T> weights;
  T *for_content, *for_distance;
  Acc* across;

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void run(Index row) const {
    typename L::V total(0);
    for (Index i = 0; i < width; i += L::width) {
      const Index at = row * width + i, own = row % heads * width + i, left = width - i;
      const auto x = L::load(q + at, left);
      L::store(for_content + at, x + L::load(weights.content_bias + own, left), left);
      L::store(for_distance + at, x + L::load(weights.distance_bias + own, left), left);
      const auto gap = L::load(weights.segments + heads * width + own, left) - L::load(weights.segments + own, left);
      total = total + (x + L::load(weights.segment_bias + own, left)) * gap;
    }
    const Acc sum = L::sum(total);
    if (L::leader()) across[row] = sum;
  }
};

/// The backward of that. Summed over the tokens, the last two outputs are the segment parameters' gradients.
template <class T>
struct JoinQueryGradients : Rows {
  using Acc = Wide<T>;
  Index heads;
  const T* q;
  RelativeWeights<T> weights;
  const T *from_content, *from_distance;
  const Acc* from_across;
  T *q_gradient, *segment_bias_terms, *segment_terms;

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void run(Index row) const {
    using V = typename L::V;
    const V across(from_across[row]);
    const Index all = heads * width;
    for (Index i = 0; i < width; i += L::width) {
      const Index at = row * width + i, own = row % heads * width + i, pair = row / heads * 2 * all + own;
      const Index left = width - i;
      const V back = across * (L::load(weights.segments + all + own, left) - L::load(weights.segments + own, left));
      const V other = across * (L::load(q + at, left) + L::load(weights.segment_bias + own, left));
      L::store(q_gradient + at, L::load(from_content + at, left) + L::load(from_distance + at, left) + back, left);
      L::store(segment_bias_terms + at, back, left);
      L::store(segment_terms + pair, -other, left);
      L::store(segment_terms + pair + all, other, left);
    }
  }
};

/// Adds up the sequences' parts of the table's gradient, in their order.
template <class T>
struct SumTableParts : Rows {
  using Acc = Wide<T>;
  Index sequences;
  Ragged queries, keys;
  const T* parts;
  T* out;

  Index task_size() const { return width * sequences; }

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void run(Index row) const {
    for (Index i = 0; i < width; i += L::width) {
      typename L::V total(0);
      for (Index s = 0; s < sequences; ++s) {
        const Index own_keys = keys.offsets[s + 1] - keys.offsets[s], own = row - (keys.longest - own_keys);
        if (own < 0 || own >= queries.offsets[s + 1] - queries.offsets[s] + own_keys - 1) continue;
        total = total + L::load(parts + (Index{queries.offsets[s]} + keys.offsets[s] + own) * width + i, width - i);
      }
      L::store(out + row * width + i, total, width - i);
    }
  }
};

/// [2 * reach - 1, width]: the sines, then the cosines, of the distances from reach - 1 down. A task is a frequency.
template <class T>
struct Sinusoids {
  using Acc = Wide<T>;
  Index reach, width;
  DropoutMask mask;
  T* out;

  Index tasks() const { return width / 2; }
  Index task_size() const { return 64 * reach; }

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void run(Index task) const {
    const double frequency = std::pow(10000.0, -2 * static_cast<double>(task) / static_cast<double>(width));
    L::each(reach, [&](Index distance) {
      // In double, since float keeps only four decimals of an angle in the hundreds.
      const double angle = static_cast<double>(distance) * frequency, sine = std::sin(angle), cosine = std::cos(angle);
      put(distance, task, sine), put(distance, width / 2 + task, cosine);
      if (distance > 0) put(-distance, task, -sine), put(-distance, width / 2 + task, cosine);
    });
  }

  /// Dropout takes each distance for an example, so the masks do not depend on the reach.
  HALFSTEP_HOST_DEVICE void put(Index distance, Index column, double value) const {
    out[(reach - 1 - distance) * width + column] = convert<T>(
        mask.apply_at<Acc>(static_cast<Acc>(value), mask.key_of(distance), static_cast<std::uint32_t>(column)));
  }
};

}  // namespace halfstep::detail::kernel
