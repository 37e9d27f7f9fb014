#pragma once

#include <halfstep/backend/kernels/attention.hpp>
#include <halfstep/cuda/tensor_core_tiles.cuh>

// How attention's work is cut into blocks, and which tiles a block visits.
namespace halfstep::detail::cuda {

template <class E, class T>
Index attention_blocks(const kernel::Attention<T>& a, const kernel::Ragged& own) {
  return a.sequences * a.heads * ceil_div(a.head_size, E::span) * ceil_div(own.longest, E::own_rows);
}

/// Whose rows a block has. The tiles are the others'.
enum class Owner { queries, keys };

/// Rows from `begin`, which is on a tile's edge, up to `end`.
struct TileRange {
  int begin, end;
};

/// The block's number, in a way that the compiler cannot tell from any other. What follows from it is then worked out
/// again after a loop, and not held in registers throughout.
__device__ inline std::uint32_t block_number_again() {
  __shared__ volatile std::uint32_t number;
  if (threadIdx.x == 0) number = blockIdx.x;
  __syncthreads();
  return number;
}

/// The part of the work that a block has: some rows and features of one head of one sequence.
template <class E, class T>
struct Share {
  using A = Wide<T>;
  const kernel::Attention<T>& a;
  Index top, feature, head, sequence, keys, first_query;
  int shift;  ///< The first query's position.

  __device__ Share(const kernel::Attention<T>& attention, const kernel::Ragged& own, std::uint32_t number = blockIdx.x)
      : a(attention) {
    Digits block{number};
    top = block.next(ceil_div(own.longest, E::own_rows)) * E::own_rows;
    feature = block.next(ceil_div(a.head_size, E::span)) * E::span;
    head = block.next(a.heads);
    sequence = block.rest;
    keys = length(a.keys);
    first_query = a.queries.offsets[sequence];
    shift = static_cast<int>(keys - length(a.queries));
  }

  __device__ Index length(const kernel::Ragged& rows) const {
    return rows.offsets[sequence + 1] - rows.offsets[sequence];
  }

  template <class U>
  __device__ Slice<U> slice(U* x, const kernel::Ragged& rows, Index first, Index stride) const {
    return Slice<U>{x + rows.offsets[sequence] * stride + head * a.head_size, length(rows), stride, a.head_size}.from(
        first);
  }
  template <class U>
  __device__ Slice<U> slice(U* x, const kernel::Ragged& rows, Index first) const {
    return slice(x, rows, first, a.width());
  }
  /// Of the queries, or of the gradient of the queries, keys or values.
  template <class U>
  __device__ Slice<U> input(U* x, const kernel::Ragged& rows, Index first = 0) const {
    return slice(x, rows, first, a.input_stride());
  }

  /// Of the keys or values, which a group of heads shares.
  __device__ Slice<const T> shared_input(const T* x, Index first = 0) const {
    const Index own = static_cast<unsigned>(head) / static_cast<unsigned>(a.group) * a.head_size;
    const Index stride = a.key_stride();
    return Slice<const T>{x + a.keys.offsets[sequence] * stride + own, keys, stride, a.head_size}.from(first);
  }

  /// The other row that has the position of the block's first.
  template <Owner own>
  __device__ int level() const {
    return static_cast<int>(top) + (own == Owner::queries ? shift : -shift);
  }

  /// The key's position less the query's, for one of the block's rows and one of the others.
  template <Owner own>
  __device__ int distance(int row, int other) const {
    return own == Owner::queries ? other - level<own>() - row : row - (other - level<own>());
  }

  /// Where a query's entry is in an array of [query rows, heads].
  __device__ Index statistic(Index query) const { return (first_query + query) * a.heads + head; }

  /// The word of `a.kept` that has a query's bit for a key. Offsets of 32 bits spare the kernels' loops registers.
  __device__ std::uint32_t* kept_word(Index query, Index key) const {
    static_assert(kernel::Attention<T>::keys_per_word == tile_rows);
    const auto first = static_cast<std::uint32_t>(head * a.words_per_query() * a.queries.rows + first_query + query);
    return a.kept + (first + static_cast<std::uint32_t>(key) / tile_rows * static_cast<std::uint32_t>(a.queries.rows));
  }

  /// A product as a score in base 2. It is never fused with a later subtraction, which must give 0 for the largest.
  __device__ A score(A product) const {
    const A factor = a.scale * A(1.4426950408889634074);
    if constexpr (std::is_same_v<A, float>) {
      return __fmul_rn(product, factor);
    } else {
      return __dmul_rn(product, factor);
    }
  }
};

/// Calls f(r, e) for each of a thread's scores.
template <class E, class F>
__device__ HALFSTEP_INLINE void each_score(const F& f) {
#pragma unroll
  for (int i = 0; i < E::rows * E::entries; ++i) f(i / E::entries, i % E::entries);
}

/// Which of the others a block's rows meet, and which pairs among those the mask hides.
template <class E, class T, Owner own>
class View {
  static constexpr bool owns_queries = own == Owner::queries;

 public:
  /// `hide` may be called after the next barrier.
  __device__ explicit View(const Share<E, T>& share) {
    const kernel::KeyView& mask = share.a.view;
    const int lowest = share.template level<own>() - (owns_queries ? mask.behind : mask.ahead);
    const int highest = share.template level<own>() + (owns_queries ? mask.ahead : mask.behind);
    const int others = static_cast<int>(share.keys) - (owns_queries ? 0 : share.shift);
    range = {::max(lowest, 0) / tile_rows * tile_rows, ::min(highest + E::own_rows, others)};
    if (threadIdx.x > 0) return;
    first_row().lowest = lowest;
    first_row().highest = highest;
  }

  /// Puts `value` in place of the hidden scores of the tile that starts at `first`. Keys past the range are hidden too.
  template <class Scores>
  __device__ HALFSTEP_INLINE void hide(int first, Scores& s, Wide<T> value) const {
    const int last = owns_queries ? range.end - first - 1 : tile_rows;
    const int lowest = first_row().lowest - first;
    const int highest = first_row().highest - first;
    if (lowest + E::own_rows - 1 <= 0 && ::min(highest, last) >= tile_rows - 1) return;
    each_score<E>([&](int r, int e) {
      const bool seen = E::column(e) >= lowest + E::row(r) && E::column(e) <= ::min(highest + E::row(r), last);
      s[r][e] = seen ? s[r][e] : value;
    });
  }

  TileRange range;

 private:
  struct Limits {
    int lowest, highest;
  };

  /// The others that the block's first row meets. The kernels have no registers to spare for these.
  __device__ static volatile Limits& first_row() {
    __shared__ Limits limits;
    return limits;
  }
};

/// Calls use(first, tile, tile) down two matrices, while the next tiles are on their way.
template <class E, class T, class Use>
__device__ HALFSTEP_INLINE void each_tile(Slice<const T> a, Slice<const T> b, TileRange range, const Use& use) {
  if (range.begin >= range.end) return;
  a.count = range.end;
  b.count = range.end;
  // Tiles take turns in two pairs of slots.
  const auto slot = [](int first) { return static_cast<int>(static_cast<unsigned>(first) / tile_rows % 2 * 2); };
  auto next_a = E::fetch(slot(range.begin), a.from(range.begin));
  auto next_b = E::fetch(slot(range.begin) + 1, b.from(range.begin));
  for (int first = range.begin; first < range.end; first += tile_rows) {
    const auto tile_a = next_a, tile_b = next_b;
    E::arrive();
    __syncthreads();
    if (const int next = first + tile_rows; next < range.end) {
      next_a = E::fetch(slot(next), a.from(next));
      next_b = E::fetch(slot(next) + 1, b.from(next));
    }
    use(first, tile_a, tile_b);
  }
}

}  // namespace halfstep::detail::cuda
