#pragma once

#include <halfstep/backend/kernels/relative_attention.hpp>
#include <halfstep/cuda/attention.cuh>

// A block's rows and a tile meet a band of a third matrix's rows. The engine multiplies with the whole band, and the
// products pass through shared memory to the threads that need them. The table's gradient takes a third kernel, whose
// blocks own distances, so that it too has a single writer.
namespace halfstep::detail::cuda {

/// A window on a matrix's rows, wide enough for every pair of a block's row and a tile's.
template <class E, class T>
struct Band {
  using A = Wide<T>;
  using Scores = A[E::rows][E::entries];
  static constexpr int reach = E::own_rows + tile_rows - 1, tiles = (reach + tile_rows - 1) / tile_rows;
  static constexpr int holds = (reach + E::own_rows - 1) / E::own_rows;

  Slice<const T> rows;
  int origin;  ///< The band's row for the block's first row and the tile's first.

  /// `corner` is that row in the matrix, and `behind` how far the others reach before it. The matrix's rows before its
  /// first belong to no real pair.
  __device__ Band(const Slice<const T>& matrix, Index corner, Index behind)
      : rows(matrix.from(corner > behind ? corner - behind : 0)), origin(static_cast<int>(least(corner, behind))) {}

  /// s(r, c) += own[r] band[origin + c - r].
  template <class Own>
  __device__ void add_own_products(const Own& own, Scores& s) const {
    auto& products = by_own_row();
    __syncthreads();
#pragma unroll 1  // Unrolled, it would take more registers than there are.
    for (int t = 0; t < tiles; ++t) {
      Scores part;
      E::products(own, E::stage(rows.from(t * tile_rows)), part);
      each_score<E>([&](int r, int e) { products[E::row(r)][t * tile_rows + E::column(e)] = part[r][e]; });
    }
    __syncthreads();
    each_score<E>([&](int r, int e) {
      if (const int at = origin + E::column(e) - E::row(r); at >= 0) s[r][e] += products[E::row(r)][at];
    });
  }

  /// sums[r] += weights(r, c) band[origin + c - r], over all c.
  __device__ void add_weighted_rows(const Scores& weights, typename E::Sums& sums) const {
    auto& spread = by_own_row();
    __syncthreads();
    each_score<E>([&](int r, int e) { spread[E::row(r)][E::column(e)] = weights[r][e]; });
    __syncthreads();
#pragma unroll 1
    for (int t = 0; t < tiles; ++t) {
      Scores part;
      each_score<E>([&](int r, int e) {
        const int column = t * tile_rows + E::column(e) + E::row(r) - origin;
        part[r][e] = column >= 0 && column < tile_rows ? spread[E::row(r)][column] : A(0);
      });
      sums.add(part, E::stage(rows.from(t * tile_rows)));
    }
  }

  /// s(r, c) += tile[c] band[origin + r + direction * c].
  template <class Tile>
  __device__ void add_tile_products(const Tile& tile, int direction, Scores& s) const {
    __shared__ A products[holds * E::own_rows][tile_rows + 2];
    __syncthreads();
    for (int t = 0; t < holds; ++t) {
      Scores part;
      E::products(E::hold(rows.from(t * E::own_rows)), tile, part);
      each_score<E>([&](int r, int e) { products[t * E::own_rows + E::row(r)][E::column(e)] = part[r][e]; });
    }
    __syncthreads();
    each_score<E>([&](int r, int e) {
      if (const int at = origin + E::row(r) + direction * E::column(e); at >= 0) s[r][e] += products[at][E::column(e)];
    });
  }

 private:
  __device__ static auto& by_own_row() {
    __shared__ A values[E::own_rows][tiles * tile_rows + 2];
    return values;
  }
};

template <class T>
struct RelativeArguments {
  kernel::RelativeTerms<T> terms;
  kernel::RelativeGradients<T> gradients;
};

/// One head of one sequence, as the relative terms see it.
template <class E, class T>
struct RelativeShare {
  const Share<E, T>& share;
  const kernel::RelativeTerms<T>& terms;
  Index queries = share.length(share.a.queries);

  __device__ Index distances() const { return queries + share.keys - 1; }

  template <class U>
  __device__ Slice<U> table_rows(U* table, Index first) const {
    const kernel::Attention<T>& a = share.a;
    return {table + first * a.width() + share.head * a.head_size, distances(), a.width(), a.head_size};
  }
  __device__ Slice<const T> table() const { return table_rows(terms.table, share.a.keys.longest - share.keys); }
  __device__ Slice<const T> distance_queries(Index first) const {
    return share.slice(terms.queries, share.a.queries, first);
  }

  /// False for a query or key that does not exist.
  __device__ bool other_segment(Index query, Index key) const {
    if (query >= queries || key < 0 || key >= share.keys) return false;
    const std::int32_t* segments = terms.segments + share.a.keys.offsets[share.sequence];
    return segments[share.keys - queries + query] != segments[key];
  }
  __device__ Wide<T> segment_score(Index query, Index key) const {
    return other_segment(query, key) ? terms.across[share.statistic(query)] : Wide<T>(0);
  }
};

/// The terms for attention.cuh's kernels whose blocks own queries.
template <class E, class T>
struct QueryTerms : RelativeShare<E, T> {
  using Arguments = RelativeArguments<T>;
  using Scores = typename Band<E, T>::Scores;
  const kernel::RelativeGradients<T>& gradients;
  typename E::Sums query_gradient;
  Wide<T> across_gradient[E::rows] = {};

  __device__ QueryTerms(const Share<E, T>& part, const Arguments& arguments)
      : RelativeShare<E, T>{part, arguments.terms}, gradients(arguments.gradients), query_gradient{part.feature} {}

  __device__ Band<E, T> band(Index first) const {
    return {this->table(), first - this->share.top + this->queries - 1, E::own_rows - 1};
  }

  __device__ void add_scores(Index first, Scores& s) const {
    // There are no registers to hold these queries from tile to tile.
    band(first).add_own_products(E::hold(this->distance_queries(this->share.top)), s);
    each_score<E>(
        [&](int r, int e) { s[r][e] += this->segment_score(this->share.top + E::row(r), first + E::column(e)); });
  }

  __device__ void add_gradients(Index first, const Scores& ds) {
    band(first).add_weighted_rows(ds, query_gradient);
    each_score<E>([&](int r, int e) {
      if (this->other_segment(this->share.top + E::row(r), first + E::column(e))) across_gradient[r] += ds[r][e];
    });
  }

  __device__ void store_gradients(int r) const {
    const Share<E, T>& part = this->share;
    query_gradient.store(r, part.slice(gradients.queries, part.a.queries, part.top), 1);
    const Wide<T> sum = E::row_sum(across_gradient[r]);
    const Index query = part.top + E::row(r);
    if (part.feature == 0 && E::column(0) == 0 && query < this->queries) gradients.across[part.statistic(query)] = sum;
  }
};

/// The same for the kernel whose blocks own keys.
template <class E, class T>
struct KeyTerms : RelativeShare<E, T> {
  static constexpr bool has_mask = false;
  using Arguments = RelativeArguments<T>;
  using Scores = typename Band<E, T>::Scores;

  __device__ KeyTerms(const Share<E, T>& part, const Arguments& arguments)
      : RelativeShare<E, T>{part, arguments.terms} {}

  __device__ void add_scores(Index first, Scores& s) const {
    const Index top = this->share.top;
    const Band<E, T> band(this->table(), top - first + this->queries - 1, tile_rows - 1);
    band.add_tile_products(E::stage(this->distance_queries(first)), -1, s);
    each_score<E>([&](int r, int e) { s[r][e] += this->segment_score(first + E::column(e), top + E::row(r)); });
  }
  __device__ void add_gradients(Index /*first*/, const Scores& /*ds*/) const {}
  __device__ void store_gradients(int /*r*/) const {}
};

/// Only its `longest` counts, for cutting the distances into blocks.
template <class T>
HALFSTEP_HOST_DEVICE kernel::Ragged distance_rows(const kernel::Attention<T>& a) {
  return {nullptr, 0, a.queries.longest + a.keys.longest};
}

template <class E, class T>
__global__ void __launch_bounds__(block_threads, 1)
    table_backward(const kernel::RelativeAttentionBackward<T> b, const Wide<T>* dots) {
  using A = Wide<T>;
  await_inputs();
  const kernel::Attention<T>& a = b.content.forward;
  const Share<E, T> share(a, distance_rows(a));
  const RelativeShare<E, T> own{share, b.terms};
  if (share.top >= own.distances()) return;
  const auto table = E::hold(own.table().from(share.top));
  typename E::Sums gradient{share.feature};
  // Query i meets key i + shift at the block's first distance.
  const Index shift = share.top - own.queries + 1, begin = shift < 1 - E::own_rows ? 1 - E::own_rows - shift : 0;

  for (Index first = begin; first < least(own.queries, share.keys - shift); first += tile_rows) {
    A s[E::rows][E::entries], ds[E::rows][E::entries] = {};
    __syncthreads();
    const auto queries = E::fetch(0, own.distance_queries(first));
    E::arrive();
    __syncthreads();
    E::products(table, queries, s);
    const auto add_products = [&](const T* per_key, const T* per_query, A(&to)[E::rows][E::entries]) {
      const Band<E, T> band(share.slice(per_key, a.keys, 0), first + shift, 0);
      band.add_tile_products(E::stage(share.slice(per_query, a.queries, first)), 1, to);
    };
    add_products(a.k, a.q, s);
    add_products(a.v, b.content.gradient, ds);
    each_score<E>([&](int r, int e) {
      const Index query = first + E::column(e), key = query + shift + E::row(r);
      if (query < own.queries && key >= 0 && key < share.keys) {
        const Index at = share.statistic(query);
        const A weight = fast_exp2(share.score(s[r][e] + own.segment_score(query, key)) - a.log_totals[at]);
        const bool kept = !a.mask.active() || (*share.kept_word(query, key) >> key % tile_rows & 1) != 0;
        ds[r][e] = weight * ((kept ? ds[r][e] * a.scale * a.mask.template kept_scale<A>() : 0) - dots[at]);
      } else {
        ds[r][e] = 0;
      }
    });
    gradient.add(ds, queries);
  }
  const Index first_part = Index{a.queries.offsets[share.sequence]} + a.keys.offsets[share.sequence];
#pragma unroll
  for (int r = 0; r < E::rows; ++r)
    gradient.store(r, own.table_rows(b.gradients.table_parts, first_part).from(share.top), 1);
}

template <class T>
void execute(Backend& backend, const kernel::RelativeAttention<T>& relative) {
  const kernel::Attention<T>& a = relative.content;
  with_engine_for_terms<T>(backend, a.head_size, [&]<class E>(E) {
    start(backend, {attention_blocks<E>(a, a.queries)}, attend<E, T, QueryTerms<E, T>>, a, {relative.terms, {}});
  });
}

template <class T>
void execute(Backend& backend, const kernel::RelativeAttentionBackward<T>& relative) {
  const kernel::AttentionBackward<T>& b = relative.content;
  const kernel::Attention<T>& a = b.forward;
  const Buffer<Wide<T>> dots(backend, a.queries.rows * a.heads, Purpose::workspace);
  const RelativeArguments<T> arguments{relative.terms, relative.gradients};
  with_engine_for_terms<T>(backend, a.head_size, [&]<class E>(E) {
    start(backend, {attention_blocks<E>(a, a.queries)}, queries_backward<E, T, QueryTerms<E, T>>, b, dots.data(),
          arguments);
    start(backend, {attention_blocks<E>(a, a.keys)}, keys_backward<E, T, KeyTerms<E, T>>, b, dots.data(), arguments);
    start(backend, {attention_blocks<E>(a, distance_rows(a))}, table_backward<E, T>, relative, dots.data());
  });
}

}  // namespace halfstep::detail::cuda
