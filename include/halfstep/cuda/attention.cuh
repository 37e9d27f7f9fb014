#pragma once

#include <halfstep/cuda/attention_tiles.cuh>

#include <limits>

// Attention by tiles with a running softmax. The backward pass takes one kernel for the queries and one for the keys,
// so that every gradient has a single writer and no atomics are needed. Only the forward pass draws dropout's mask;
// the backward pass reads its bits.
namespace halfstep::detail::cuda {

inline constexpr std::uint32_t all_kept = 0xFFFFFFFFU;
template <class A>
inline constexpr A lowest_score = std::numeric_limits<A>::lowest();

/// Where an entry's bit is in a thread's part of a row's word.
template <class E>
__device__ HALFSTEP_INLINE std::uint32_t entry_bit(int e) {
  return 1U << (E::column(e) - E::column(0));
}

/// Zeroes the weights that dropout drops from the tile of keys that starts at `first`, and saves which those are.
template <class E, class T, class Scores>
__device__ HALFSTEP_INLINE void drop_weights(const Share<E, T>& share, RandomKey key, int queries, int first,
                                             Scores& s) {
  const kernel::Attention<T>& a = share.a;
#pragma unroll
  for (int r = 0; r < E::rows; ++r) {
    const Index query = share.top + E::row(r);
    const auto element = static_cast<std::uint32_t>(a.first_element(query, share.head, share.keys) + first);
    std::uint32_t bits = 0;
#pragma unroll
    for (int e = 0; e < E::entries; ++e) {
      const bool kept = a.mask.keeps(key, element + E::column(e));
      s[r][e] = kept ? s[r][e] : 0;
      bits |= kept ? entry_bit<E>(e) : 0;
    }
    bits = E::row_bits(bits);
    if (a.kept && share.feature == 0 && E::column(0) == 0 && E::row(r) < queries) *share.kept_word(query, first) = bits;
  }
}

/// What plain attention has in place of the further terms of attention_bias.cuh and relative_attention.cuh.
struct NoTerms {
  /// Whether the keys' kernel minds a mask. It has no registers left for one that is not needed.
  static constexpr bool has_mask = false;
  struct Arguments {};
  template <class Part>
  __device__ NoTerms(const Part& /*share*/, const Arguments& /*arguments*/) {}
  template <class Scores>
  __device__ void add_scores(Index /*first*/, Scores& /*s*/) const {}
  template <class Scores>
  __device__ void add_gradients(Index /*first*/, const Scores& /*ds*/) const {}
  __device__ void store_gradients(int /*r*/) const {}
};

struct MaskOnly : NoTerms {
  static constexpr bool has_mask = true;
  using NoTerms::NoTerms;
};

/// Further terms take registers of their own.
template <class Terms>
constexpr int resident_blocks(int plain) {
  return std::is_same_v<Terms, NoTerms> ? plain : 1;
}

template <class E, class T, class Terms = NoTerms>
__global__ void __launch_bounds__(block_threads, resident_blocks<Terms>(E::forward_blocks))
    attend(const kernel::Attention<T> a, const typename Terms::Arguments more) {
  using A = Wide<T>;
  await_inputs();
  const Share<E, T> share(a, a.queries);
  const auto queries = share.input(a.q, a.queries, share.top);
  if (queries.count <= 0) return;
  const auto q = E::hold(queries);
  const Terms terms(share, more);
  const RandomKey key = a.mask.key_of(share.sequence);
  typename E::Sums out{share.feature};
  // Weights are relative to a score that is near the largest, which then seldom has to change.
  constexpr A slack = 4;
  A reference[E::rows], total[E::rows] = {};
  // It is finite, since a query may see none of the first tile.
  for (A& value : reference) value = lowest_score<A>;

  const View<E, T, Owner::queries> view(share);
  const auto all_k = share.shared_input(a.k), all_v = share.shared_input(a.v);
  each_tile<E>(all_k, all_v, view.range, [&](int first, const auto& k, const auto& v) {
    A s[E::rows][E::entries];
    E::products(q, k, s);
    terms.add_scores(first, s);
    each_score<E>([&](int r, int e) { s[r][e] = share.score(s[r][e]); });
    view.hide(first, s, -math::infinity<A>());
#pragma unroll
    for (int r = 0; r < E::rows; ++r) {
      A most = s[r][0];
#pragma unroll
      for (int e = 1; e < E::entries; ++e) most = ::fmax(most, s[r][e]);
      if (!__any_sync(whole_warp, most > reference[r] + slack)) continue;
      most = E::row_max(most);
      most = most > reference[r] + slack ? most : reference[r];
      const A shrink = fast_exp2(reference[r] - most);
      reference[r] = most, total[r] *= shrink;
      out.scale(r, shrink);
    }
    each_score<E>([&](int r, int e) { total[r] += s[r][e] = fast_exp2(s[r][e] - reference[r]); });
    if (a.mask.active()) drop_weights(share, key, static_cast<int>(queries.count), first, s);
    out.add(s, v);
  });
  const Share<E, T> done(a, a.queries, block_number_again());
  const Slice<T> rows = done.slice(a.out, a.queries, done.top);
#pragma unroll
  for (int r = 0; r < E::rows; ++r) {
    const A sum = E::row_sum(total[r]);
    out.store(r, rows, done.keys > 0 ? a.mask.template kept_scale<A>() / sum : A(0));
    if (done.feature == 0 && E::column(0) == 0 && E::row(r) < rows.count)
      a.log_totals[done.statistic(done.top + E::row(r))] = reference[r] + math::log2(sum);
  }
}

/// A block owns queries and sums their gradient. It also writes `dots`: for each query and head, the scale times its
/// output times that output's gradient, which is the mean that softmax's backward subtracts.
template <class E, class T, class Terms = NoTerms>
__global__ void __launch_bounds__(block_threads, resident_blocks<Terms>(E::query_blocks))
    queries_backward(const kernel::AttentionBackward<T> b, Wide<T>* dots, const typename Terms::Arguments more) {
  using A = Wide<T>;
  await_inputs();
  const kernel::Attention<T>& a = b.forward;
  const Share<E, T> share(a, a.queries);
  const auto queries = share.input(a.q, a.queries, share.top);
  if (queries.count <= 0) return;
  const auto top = static_cast<int>(share.top);
  const auto q = E::hold(queries), upstream = E::hold(share.slice(b.gradient, a.queries, top));
  A log_total[E::rows], dot[E::rows];
#pragma unroll
  for (int r = 0; r < E::rows; ++r)
    log_total[r] = E::row(r) < queries.count ? a.log_totals[share.statistic(top + E::row(r))] : math::infinity<A>();
  E::row_dots(upstream, E::hold(share.template slice<const T>(a.out, a.queries, top)), dot);
#pragma unroll
  for (int r = 0; r < E::rows; ++r) {
    dot[r] *= a.scale;
    if (share.feature == 0 && E::column(0) == 0 && E::row(r) < queries.count)
      dots[share.statistic(top + E::row(r))] = dot[r];
  }
  Terms terms(share, more);
  const A factor = a.scale * a.mask.template kept_scale<A>();
  typename E::Sums gradient{share.feature};

  const View<E, T, Owner::queries> view(share);
  const auto all_k = share.shared_input(a.k), all_v = share.shared_input(a.v);
  each_tile<E>(all_k, all_v, view.range, [&](int first, const auto& k, const auto& v) {
    std::uint32_t kept[E::rows];
#pragma unroll
    for (int r = 0; r < E::rows; ++r)
      kept[r] = a.mask.active() && E::row(r) < queries.count ? *share.kept_word(top + E::row(r), first) : all_kept;
    A s[E::rows][E::entries], ds[E::rows][E::entries];
    E::products(q, k, s);
    terms.add_scores(first, s);
    E::products(upstream, v, ds);
    each_score<E>([&](int r, int e) { ds[r][e] = (kept[r] >> E::column(0) & entry_bit<E>(e)) != 0 ? ds[r][e] : 0; });
    each_score<E>([&](int r, int e) {
      ds[r][e] = fast_exp2(share.score(s[r][e]) - log_total[r]) * (ds[r][e] * factor - dot[r]);
    });
    view.hide(first, ds, A(0));
    gradient.add(ds, k);
    terms.add_gradients(first, ds);
  });
#pragma unroll
  for (int r = 0; r < E::rows; ++r)
    gradient.store(r, share.input(b.q_gradient, a.queries, top), 1), terms.store_gradients(r);
}

/// What a block that owns keys needs to know of each query of a tile.
template <class A>
struct alignas(16) QueryNotes {
  A log_totals[tile_rows], dots[tile_rows];
  std::uint32_t kept[2][tile_rows];
};

/// Each of a block's four warps brings one row of the QueryNotes, a tile ahead of their use. All rows pass through one
/// register as bits, since the kernel has none to spare.
template <class E, class T>
class NoteReader {
  using A = Wide<T>;
  using Bits = std::conditional_t<sizeof(A) == 4, std::uint32_t, std::uint64_t>;
  static_assert(block_warps == 4 && E::own_rows <= 2 * tile_rows);

 public:
  __device__ NoteReader(const Share<E, T>& share, const A* dots, Index queries)
      : count_(static_cast<int>(queries) - lane()), stride_(warp() < 2 ? static_cast<int>(share.a.heads) : 1) {
    const Index key = share.top + (warp() - 2) * tile_rows;
    if (warp() < 2) {
      source_ = (warp() == 0 ? share.a.log_totals : dots) + share.statistic(lane());
    } else if (share.a.mask.active() && key < share.keys) {
      source_ = share.kept_word(lane(), key);
    } else {
      count_ = 0;
    }
  }

  /// A query that does not exist gets no weight.
  __device__ Bits read(int first) const {
    if (first >= count_) return warp() == 0 ? bit_cast<Bits>(math::infinity<A>()) : warp() == 1 ? 0 : all_kept;
    if (warp() < 2) return static_cast<const Bits*>(source_)[first * stride_];
    return static_cast<const std::uint32_t*>(source_)[first * stride_];
  }

  __device__ static void put(Bits bits, QueryNotes<A>& notes) {
    if (warp() < 2) {
      (warp() == 0 ? notes.log_totals : notes.dots)[lane()] = bit_cast<A>(bits);
    } else {
      notes.kept[warp() - 2][lane()] = static_cast<std::uint32_t>(bits);
    }
  }

 private:
  const void* source_ = nullptr;
  int count_, stride_;
};

/// A block owns keys, and sums their gradient and their values'.
template <class E, class T, class Terms = NoTerms>
__global__ void __launch_bounds__(block_threads, resident_blocks<Terms>(E::key_blocks))
    keys_backward(const kernel::AttentionBackward<T> b, const Wide<T>* dots, const typename Terms::Arguments more) {
  using A = Wide<T>;
  await_inputs();
  const kernel::Attention<T>& a = b.forward;
  const Share<E, T> share(a, a.keys);
  if (share.top >= share.keys) return;
  const auto top = static_cast<int>(share.top);
  const auto k = E::hold(share.shared_input(a.k, top)), v = E::hold(share.shared_input(a.v, top));
  const auto queries = share.input(a.q, a.queries);
  const Terms terms(share, more);
  const A kept_scale = a.mask.template kept_scale<A>(), factor = a.scale * kept_scale;
  typename E::Sums gradient{share.feature}, value_gradient{share.feature};

  __shared__ QueryNotes<A> notes[2];
  const View<E, T, Owner::keys> view(share);
  const NoteReader<E, T> reader(share, dots, view.range.end);
  reader.put(reader.read(view.range.begin), notes[view.range.begin / tile_rows % 2]);
  // A thread's keys are neighbours, within one word of the mask.
  const int own_word = (top % tile_rows + E::row(0)) / tile_rows, own_bit = (top + E::row(0)) % tile_rows;

  const auto all_upstream = share.slice(b.gradient, a.queries, 0);
  each_tile<E>(queries, all_upstream, view.range, [&](int first, const auto& q, const auto& upstream) {
    const int turn = first / tile_rows % 2;
    const auto next = reader.read(first + tile_rows);
    const QueryNotes<A>& note = notes[turn];
    A p[E::rows][E::entries], ds[E::rows][E::entries];
    E::products(k, q, p);
    terms.add_scores(first, p);
    if constexpr (Terms::has_mask) view.hide(first, p, -math::infinity<A>());
    E::products(v, upstream, ds);
    each_score<E>([&](int r, int e) {
      const A weight = fast_exp2(share.score(p[r][e]) - note.log_totals[E::column(e)]);
      const bool kept = (note.kept[own_word][E::column(e)] & 1U << (own_bit + E::row(r) - E::row(0))) != 0;
      p[r][e] = kept ? weight : 0;
      ds[r][e] = p[r][e] * ds[r][e] * factor - weight * note.dots[E::column(e)];
    });
    gradient.add(ds, q);
    value_gradient.add(p, upstream);
    reader.put(next, notes[1 - turn]);
  });
#pragma unroll
  for (int r = 0; r < E::rows; ++r) {
    gradient.store(r, share.input(b.k_gradient, a.keys, top), 1);
    value_gradient.store(r, share.input(b.v_gradient, a.keys, top), kept_scale);
  }
}

/// Calls f with the best engine for the type, the head size and the code that this GPU runs. Tensor cores serve
/// `Sizes`.
template <class T, int... Sizes, class F>
void with_engine(Backend& backend, Index head_size, const F& f) {
  if (backend.code_version(reinterpret_cast<const void*>(attend<GeneralTiles<T>, T>)) >= tensor_core_capability<T> &&
      ((head_size == Sizes && (f(TensorCoreTiles<T, Sizes>{}), true)) || ...))
    return;
  f(GeneralTiles<T>{});
}

/// The models whose attention has further terms have heads of 64, and each further size would lengthen every build.
template <class T, class F>
void with_engine_for_terms(Backend& backend, Index head_size, const F& f) {
  if constexpr (is_16_bit_float<T>) {
    with_engine<T, 64>(backend, head_size, f);
  } else {
    f(GeneralTiles<T>{});
  }
}

template <int... Sizes, class T>
void start_attention(Backend& backend, const kernel::Attention<T>& a) {
  with_engine<T, Sizes...>(backend, a.head_size, [&]<class E>(E) {
    start(backend, {attention_blocks<E>(a, a.queries)}, attend<E, T>, a, {});
  });
}

template <int... Sizes, class T>
void start_attention(Backend& backend, const kernel::AttentionBackward<T>& b) {
  const kernel::Attention<T>& a = b.forward;
  const Buffer<Wide<T>> dots(backend, a.queries.rows * a.heads, Purpose::workspace);
  with_engine<T, Sizes...>(backend, a.head_size, [&]<class E>(E) {
    start(backend, {attention_blocks<E>(a, a.queries)}, queries_backward<E, T>, b, dots.data(), {});
    if constexpr (!std::is_same_v<E, GeneralTiles<T>>) {
      if (!a.view.is_limited())
        return start(backend, {attention_blocks<E>(a, a.keys)}, keys_backward<E, T>, b, dots.data(), {});
    }
    start(backend, {attention_blocks<E>(a, a.keys)}, keys_backward<E, T, MaskOnly>, b, dots.data(), {});
  });
}

template <class T, class Kernel>
void start_attention_in(Backend& backend, const Kernel& attention) {
  if constexpr (is_16_bit_float<T>) {
    start_attention<32, 64, 128>(backend, attention);
  } else {
    start_attention<>(backend, attention);
  }
}

/// Four tiles of 128 floats would not fit shared memory.
template <class Kernel>
void execute(Backend& backend, const kernel::InTf32<Kernel>& rounded) {
  start_attention<32, 64>(backend, rounded.kernel);
}

}  // namespace halfstep::detail::cuda
