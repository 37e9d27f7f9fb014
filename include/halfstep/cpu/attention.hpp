#pragma once

#include <halfstep/backend/kernels/attention.hpp>
#include <halfstep/cpu/backend.hpp>
#include <halfstep/cpu/tile.hpp>

#include <utility>

namespace halfstep::detail::cpu {
inline namespace HALFSTEP_ISA {

/// c[m, n] = a[m, k] b[k, n], on scratch matrices that are padded to whole tiles. a(i, p) is a[i * down + p * across].
template <class A>
[[gnu::noinline]] void multiply_padded(Index m, Index n, Index k, const A* a, Index down, Index across, const A* b,
                                       Index b_stride, A* c, Index c_stride, bool accumulate) {
  for (Index i = 0; i < m; i += Tile<A>::rows) {
    for (Index j = 0; j < n; j += Tile<A>::columns) {
      Tile<A> tile;
      tile.start(c + i * c_stride + j, c_stride, accumulate);
      for (Index p = 0; p < k; ++p) tile.add(a + i * down + p * across, down, b + p * b_stride + j);
      tile.store(c + i * c_stride + j, c_stride);
    }
  }
}

/// One head of one sequence. Queries go in blocks, so scratch memory is linear in the length.
template <class T>
class Head {
  using A = Wide<T>;
  using L = Lanes<A>;
  using V = Vec<A>;
  static constexpr Index block = 48;

 public:
  static Index scratch_size(const kernel::Attention<T>& a) {
    const Index keys = padded(a.keys.longest), size = round_up(a.head_size, Tile<A>::columns);
    return 5 * keys * size + 2 * block * keys + 3 * block * size;
  }

  Head(const kernel::Attention<T>& attention, Index task, A* scratch)
      : a_(attention),
        head_(task % a_.heads),
        first_query_(a_.queries.offsets[task / a_.heads]),
        queries_(a_.queries.offsets[task / a_.heads + 1] - first_query_),
        first_key_(a_.keys.offsets[task / a_.heads]),
        keys_(a_.keys.offsets[task / a_.heads + 1] - first_key_),
        span_(padded(keys_)),
        size_(round_up(a_.head_size, Tile<A>::columns)),
        key_(a_.mask.key_of(task / a_.heads)),
        free_(scratch) {}

  void forward() {
    const A* k_columns = key_columns(a_.k);
    const A* v = key_rows(a_.v);
    A *q = take(block * size_), *scores = take(block * span_), *out = take(block * size_);
    for (Index top = 0; top < queries_; top += block) {
      const Index rows = least(block, queries_ - top);
      compare(a_.q, top, rows, q, k_columns, scores);
      for (Index i = 0; i < rows; ++i) softmax(scores + i * span_, top + i);
      multiply_padded(rows, size_, keys_, scores, span_, 1, v, size_, out, size_, false);
      write(out, rows, a_.out + at(first_query_ + top));
    }
  }

  void backward(const kernel::AttentionBackward<T>& b) {
    const A *k_columns = key_columns(a_.k), *v_columns = key_columns(a_.v), *k = key_rows(a_.k);
    A *dk = take(span_ * size_), *dv = take(span_ * size_), *p = take(block * span_), *ds = take(block * span_);
    A *q = take(block * size_), *dout = take(block * size_), *dq = take(block * size_);
    if (queries_ == 0) std::fill_n(dk, 2 * span_ * size_, A(0));
    for (Index top = 0; top < queries_; top += block) {
      const Index rows = least(block, queries_ - top);
      compare(a_.q, top, rows, q, k_columns, p);
      compare(b.gradient, top, rows, dout, v_columns, ds);
      for (Index i = 0; i < rows; ++i) softmax_backward(p + i * span_, ds + i * span_, top + i);
      multiply_padded(rows, size_, keys_, ds, span_, 1, k, size_, dq, size_, false);
      multiply_padded(keys_, size_, rows, ds, 1, span_, q, size_, dk, size_, top > 0);
      multiply_padded(keys_, size_, rows, p, 1, span_, dout, size_, dv, size_, top > 0);
      write(dq, rows, b.q_gradient + at(first_query_ + top));
    }
    if (keys_ == 0) return;
    write(dk, keys_, b.k_gradient + at(first_key_));
    write(dv, keys_, b.v_gradient + at(first_key_));
  }

 private:
  /// Keys are the columns of some products and the rows of others.
  static Index padded(Index keys) { return round_up(round_up(keys, Tile<A>::rows), Tile<A>::columns); }

  A* take(Index size) { return std::exchange(free_, free_ + size); }
  Index at(Index row) const { return row * a_.width() + head_ * a_.head_size; }
  A& log_total(Index query) const { return a_.log_totals[(first_query_ + query) * a_.heads + head_]; }
  V drop(V x, Index query, Index key) const {
    return a_.mask.template apply<L>(x, key_, a_.first_element(query, head_, keys_) + key);
  }

  const A* key_rows(const T* x) {
    A* rows = take(span_ * size_);
    if (keys_ > 0) widen_block(x + at(first_key_), a_.width(), keys_, a_.head_size, rows, size_, keys_, size_);
    return rows;
  }

  const A* key_columns(const T* x) {
    A* columns = take(span_ * size_);
    if (keys_ > 0) widen_transposed(x + at(first_key_), a_.width(), keys_, a_.head_size, columns, span_, span_);
    return columns;
  }

  /// Widens a block of query rows and takes its dot products with every key.
  void compare(const T* x, Index top, Index rows, A* wide, const A* columns, A* products) const {
    widen_block(x + at(first_query_ + top), a_.width(), rows, a_.head_size, wide, size_, round_up(rows, Tile<A>::rows),
                size_);
    multiply_padded(rows, span_, a_.head_size, wide, size_, 1, columns, span_, products, span_, false);
  }

  void write(const A* from, Index rows, T* to) const {
    for (Index i = 0; i < rows; ++i) {
      for (Index j = 0; j < a_.head_size; j += L::width) {
        L::store(to + i * a_.width() + j, widen<A>(from + i * size_ + j), a_.head_size - j);
      }
    }
  }

  void softmax(A* row, Index query) const {
    const A lowest = -math::infinity<A>();
    const V scale(a_.scale);
    V most(lowest), sum(0);
    for (Index j = 0; j < keys_; j += L::width) {
      most = math::larger(L::within(widen<A>(row + j) * scale, keys_ - j, lowest), most);
    }
    const A largest = L::max(most);
    for (Index j = 0; j < keys_; j += L::width) {
      const V weight = L::within(exp(widen<A>(row + j) * scale - V(largest)), keys_ - j, 0);
      sum = sum + weight;
      narrow(row + j, weight);
    }
    const A total = L::sum(sum);
    const V share(1 / total);
    for (Index j = 0; j < keys_; j += L::width) narrow(row + j, drop(widen<A>(row + j) * share, query, j));
    log_total(query) = largest + std::log(total);
  }

  /// Turns scores into the weights that were applied, and those weights' gradient into the scores'.
  void softmax_backward(A* scores, A* gradient, Index query) const {
    const V scale(a_.scale), offset(log_total(query));
    V along(0);
    for (Index j = 0; j < keys_; j += L::width) {
      const V p = L::within(exp(widen<A>(scores + j) * scale - offset), keys_ - j, 0);
      const V g = drop(widen<A>(gradient + j), query, j);
      along = along + p * g;
      narrow(scores + j, p);
      narrow(gradient + j, g);
    }
    const V mean(L::sum(along));
    for (Index j = 0; j < keys_; j += L::width) {
      const V p = widen<A>(scores + j);
      narrow(gradient + j, p * (widen<A>(gradient + j) - mean) * scale);
      narrow(scores + j, drop(p, query, j));
    }
  }

  const kernel::Attention<T> a_;
  Index head_, first_query_, queries_, first_key_, keys_, span_, size_;
  RandomKey key_;
  A* free_;
};

template <class T, class Body>
void for_each_head(Backend& backend, const kernel::Attention<T>& attention, const Body& body) {
  const Index size = Head<T>::scratch_size(attention);
  const Buffer<Wide<T>> scratch(backend, size * backend.threads());
  backend.parallel_for(attention.sequences * attention.heads,
                       [&](Index task, int worker) { body(Head<T>(attention, task, scratch.data() + worker * size)); });
}

template <class T>
void execute(Backend& backend, const kernel::Attention<T>& attention) {
  for_each_head(backend, attention, [](Head<T> head) { head.forward(); });
}

template <class T>
void execute(Backend& backend, const kernel::AttentionBackward<T>& backward) {
  for_each_head(backend, backward.forward, [&](Head<T> head) { head.backward(backward); });
}

}  // namespace HALFSTEP_ISA
}  // namespace halfstep::detail::cpu
