#pragma once

#include <halfstep/backend/kernels/attention.hpp>
#include <halfstep/cuda/tensor_core_tiles.cuh>

// Attention by tiles with a running softmax. The backward pass takes one kernel for the queries and one for the keys,
// so that every gradient has a single writer and no atomics are needed.
namespace halfstep::detail::cuda {

template <class E, class T>
Index attention_blocks(const kernel::Attention<T>& a, const kernel::Ragged& own) {
  return a.sequences * a.heads * ceil_div(a.head_size, E::span) * ceil_div(own.longest, E::own_rows);
}

/// The part of the work that a block has: some rows and features of one head of one sequence.
template <class E, class T>
struct Share {
  using A = Wide<T>;
  const kernel::Attention<T>& a;
  Index top, feature, head, sequence, keys;
  RandomKey key;

  __device__ Share(const kernel::Attention<T>& attention, const kernel::Ragged& own) : a(attention) {
    auto rest = static_cast<std::uint32_t>(blockIdx.x);
    const auto next = [&](Index count) {
      const std::uint32_t digit = rest % static_cast<std::uint32_t>(count);
      rest /= static_cast<std::uint32_t>(count);
      return Index{digit};
    };
    top = next(ceil_div(own.longest, E::own_rows)) * E::own_rows;
    feature = next(ceil_div(a.head_size, E::span)) * E::span;
    head = next(a.heads);
    sequence = rest;
    keys = length(a.keys);
    key = a.mask.key_of(sequence);
  }

  __device__ Index length(const kernel::Ragged& rows) const {
    return rows.offsets[sequence + 1] - rows.offsets[sequence];
  }

  template <class U>
  __device__ Slice<U> slice(U* x, const kernel::Ragged& rows, Index first) const {
    return Slice<U>{x + rows.offsets[sequence] * a.width() + head * a.head_size, length(rows), a.width(), a.head_size}
        .from(first);
  }

  /// Where a query's entry is in an array of [query rows, heads].
  __device__ Index statistic(Index query) const { return (a.queries.offsets[sequence] + query) * a.heads + head; }

  /// What dropout multiplies a weight by.
  __device__ A kept(Index query, Index position) const {
    return a.mask.template apply_at<A>(A(1), key,
                                       static_cast<std::uint32_t>(a.first_element(query, head, keys) + position));
  }
};

/// What plain attention has in place of the further terms of relative_attention.cuh.
struct NoTerms {
  struct Arguments {};
  template <class Part>
  __device__ NoTerms(const Part& /*share*/, const Arguments& /*arguments*/) {}
  template <class Scores>
  __device__ void add_scores(Index /*first*/, Scores& /*s*/) const {}
  template <class Scores>
  __device__ void add_gradients(Index /*first*/, const Scores& /*ds*/) const {}
  __device__ void store_gradients(int /*r*/) const {}
};

template <class E, class T, class Terms = NoTerms>
__global__ void __launch_bounds__(block_threads)
    attend(const kernel::Attention<T> a, const typename Terms::Arguments more) {
  using A = Wide<T>;
  const Share<E, T> share(a, a.queries);
  const auto queries = share.slice(a.q, a.queries, share.top);
  if (queries.count <= 0) return;
  const auto q = E::hold(queries);
  const Terms terms(share, more);
  typename E::Sums out{share.feature};
  A largest[E::rows], total[E::rows] = {};
  for (A& value : largest) value = -math::infinity<A>();

  for (Index first = 0; first < share.keys; first += tile_rows) {
    A s[E::rows][E::entries];
    E::products(q, E::template stage<0>(share.slice(a.k, a.keys, first)), s);
    terms.add_scores(first, s);
#pragma unroll
    for (int r = 0; r < E::rows; ++r) {
      A most = largest[r];
#pragma unroll
      for (int e = 0; e < E::entries; ++e) {
        s[r][e] *= a.scale;
        if (first + E::column(e) < share.keys) most = math::larger(most, s[r][e]);
      }
      most = E::row_max(most);
      const A shrink = math::exp(largest[r] - most);
      largest[r] = most;
      total[r] *= shrink;
      out.scale(r, shrink);
#pragma unroll
      for (int e = 0; e < E::entries; ++e) {
        const Index position = first + E::column(e);
        const A weight = position < share.keys ? math::exp(s[r][e] - most) : A(0);
        total[r] += weight;
        s[r][e] = weight * share.kept(share.top + E::row(r), position);
      }
    }
    out.add(s, E::template stage<1>(share.slice(a.v, a.keys, first)));
  }
#pragma unroll
  for (int r = 0; r < E::rows; ++r) {
    const A sum = E::row_sum(total[r]);
    out.store(r, share.slice(a.out, a.queries, share.top), share.keys > 0 ? 1 / sum : A(0));
    if (share.feature == 0 && E::column(0) == 0 && E::row(r) < queries.count) {
      a.log_totals[share.statistic(share.top + E::row(r))] = largest[r] + math::log(sum);
    }
  }
}

/// For each query and head, its output times that output's gradient: the mean that softmax's backward subtracts.
template <class T>
struct OutputDots : kernel::Rows {
  using Acc = Wide<T>;
  const T* out;
  const T* gradient;
  Acc* dots;

  template <class L>
  __device__ void run(Index row) const {
    Acc sum = 0;
    for (Index i = 0; i < width; i += L::width)
      sum += L::load(out + row * width + i, width - i) * L::load(gradient + row * width + i, width - i);
    sum = L::sum(sum);
    if (L::leader()) dots[row] = sum;
  }
};

/// A block owns queries and sums their gradient, or with `Keys` owns keys and sums theirs and their values'.
template <class E, class T, bool Keys, class Terms = NoTerms>
__global__ void __launch_bounds__(block_threads)
    attend_backward(const kernel::AttentionBackward<T> b, const Wide<T>* dots, const typename Terms::Arguments more) {
  using A = Wide<T>;
  const kernel::Attention<T>& a = b.forward;
  const kernel::Ragged &own = Keys ? a.keys : a.queries, &other = Keys ? a.queries : a.keys;
  const Share<E, T> share(a, own);
  const Index own_length = share.length(own), other_length = share.length(other);
  if (share.top >= own_length) return;
  const auto for_scores = E::hold(share.slice(Keys ? a.k : a.q, own, share.top));
  const auto for_weights = E::hold(share.slice(Keys ? a.v : b.gradient, own, share.top));
  Terms terms(share, more);
  typename E::Sums gradient{share.feature}, value_gradient{share.feature};

  for (Index first = 0; first < other_length; first += tile_rows) {
    const auto partners = E::template stage<0>(share.slice(Keys ? a.q : a.k, other, first));
    const auto carried = E::template stage<1>(share.slice(Keys ? b.gradient : a.v, other, first));
    A p[E::rows][E::entries], ds[E::rows][E::entries];
    E::products(for_scores, partners, p);
    terms.add_scores(first, p);
    E::products(for_weights, carried, ds);
#pragma unroll
    for (int i = 0; i < E::rows * E::entries; ++i) {
      const int r = i / E::entries, e = i % E::entries;
      const Index mine = share.top + E::row(r), theirs = first + E::column(e), query = Keys ? theirs : mine;
      if (mine < own_length && theirs < other_length) {
        const A weight = math::exp(p[r][e] * a.scale - a.log_totals[share.statistic(query)]);
        const A kept = share.kept(query, Keys ? mine : theirs);
        p[r][e] = weight * kept;
        ds[r][e] = weight * (ds[r][e] * kept - dots[share.statistic(query)]) * a.scale;
      } else {
        p[r][e] = ds[r][e] = 0;
      }
    }
    gradient.add(ds, partners);
    terms.add_gradients(first, ds);
    if constexpr (Keys) value_gradient.add(p, carried);
  }
#pragma unroll
  for (int r = 0; r < E::rows; ++r) {
    gradient.store(r, share.slice(Keys ? b.k_gradient : b.q_gradient, own, share.top), 1);
    if constexpr (Keys) value_gradient.store(r, share.slice(b.v_gradient, own, share.top), 1);
    terms.store_gradients(r);
  }
}

/// Calls f with the best engine for the type, the head size and the code that this GPU runs. Tensor cores serve
/// `Sizes`.
template <class T, int... Sizes, class F>
void with_engine(Index head_size, const F& f) {
  if constexpr (std::is_same_v<T, half> || std::is_same_v<T, bfloat16>) {
    cudaFuncAttributes code{};
    check(cudaFuncGetAttributes(&code, run_tasks<OutputDots<T>>), "find the attention kernel for this GPU");
    if (code.ptxVersion >= tensor_core_capability<T> &&
        ((head_size == Sizes && (f(TensorCoreTiles<T, Sizes>{}), true)) || ...))
      return;
  }
  f(GeneralTiles<T>{});
}

template <class T>
Buffer<Wide<T>> output_dots(Backend& backend, const kernel::AttentionBackward<T>& b) {
  const kernel::Attention<T>& a = b.forward;
  Buffer<Wide<T>> dots(backend, a.queries.rows * a.heads, Purpose::workspace);
  execute(backend, OutputDots<T>{{dots.size(), a.head_size}, a.out, b.gradient, dots.data()});
  return dots;
}

template <class T>
void execute(Backend& backend, const kernel::Attention<T>& a) {
  with_engine<T, 32, 64, 128>(
      a.head_size, [&]<class E>(E) { start(backend, attention_blocks<E>(a, a.queries), attend<E, T>, a, {}); });
}

template <class T>
void execute(Backend& backend, const kernel::AttentionBackward<T>& b) {
  const kernel::Attention<T>& a = b.forward;
  const Buffer<Wide<T>> dots = output_dots(backend, b);
  with_engine<T, 32, 64, 128>(a.head_size, [&]<class E>(E) {
    start(backend, attention_blocks<E>(a, a.queries), attend_backward<E, T, false>, b, dots.data(), {});
    start(backend, attention_blocks<E>(a, a.keys), attend_backward<E, T, true>, b, dots.data(), {});
  });
}

}  // namespace halfstep::detail::cuda
