#pragma once

#include <halfstep/cpu/backend.hpp>
#include <halfstep/cpu/head_rows.hpp>

namespace halfstep::detail::cpu {
inline namespace HALFSTEP_ISA {

/// What plain attention has in place of the further terms of relative_attention.hpp.
struct NoTerms {
  static constexpr Index overrun = 0, margin = 0;
  static Index scratch_size(const auto& /*attention*/) { return 0; }
  static bool start_scores(Index /*top*/, Index /*rows*/, auto* /*scores*/) { return false; }
  static void add_gradients(Index /*top*/, Index /*rows*/, const auto* /*gradient*/) {}
};

/// One head of one sequence. Queries go in blocks, so scratch memory is linear in the length. Scores are held as
/// [keys, block], so that each lane has a softmax of its own and nothing is summed across lanes.
template <class T>
class Head {
  using Rows = HeadRows<T>;
  using A = Wide<T>;
  using L = Lanes<A>;
  using V = typename L::V;
  static constexpr Index block = Rows::block, padded_block = Rows::padded_block;

 public:
  static Index scratch_size(const kernel::Attention<T>& a) {
    const Index keys = Rows::padded(a.keys.longest), size = round_up(a.head_size, L::width);
    return 4 * keys * size + 3 * block * keys + 4 * padded_block * size;
  }

  explicit Head(const Rows& rows) : h_(rows), key_(rows.a.mask.key_of(rows.sequence)) {}

  template <class Terms>
  void forward(Terms& terms) {
    const Index keys = h_.keys, size = h_.size;
    const A *k = key_rows(h_.a.k), *v = key_rows(h_.a.v);
    A *scores = h_.take((Rows::padded(keys) + Terms::overrun) * block), *columns = h_.take(size * block);
    A* out = h_.take(padded_block * size);
    for (Index top = 0; top < h_.queries; top += block) {
      const Index rows = least(block, h_.queries - top);
      compare(k, h_.a.q, top, rows, h_.to_base_2(), columns, scores, terms.start_scores(top, rows, scores));
      for (Index i = 0; i < rows; i += L::width) softmax(scores + i, top + i);
      multiply_padded(rows, size, keys, scores, 1, block, v, size, out, size, false);
      h_.write(out, rows, h_.a.out + h_.at(h_.first_query + top));
    }
  }

  template <class Terms>
  void backward(const kernel::AttentionBackward<T>& b, Terms& terms) {
    const Index keys = h_.keys, size = h_.size, span = Rows::padded(keys);
    const A *k = key_rows(h_.a.k), *v = key_rows(h_.a.v);
    A *dk = h_.take(span * size), *dv = h_.take(span * size), *p = h_.take((span + Terms::overrun) * block);
    A *ds = with_margins(span, Terms::margin), *applied = h_.take(span * block);
    A *columns = h_.take(size * block), *q = h_.take(block * size), *dout = h_.take(block * size);
    A* dq = h_.take(padded_block * size);
    if (h_.queries == 0) std::fill_n(dk, 2 * span * size, A(0));
    for (Index top = 0; top < h_.queries; top += block) {
      const Index rows = least(block, h_.queries - top), first = h_.at(h_.first_query + top);
      h_.read(h_.a.q + first, rows, q, rows);
      h_.read(b.gradient + first, rows, dout, rows);
      compare(k, h_.a.q, top, rows, h_.to_base_2(), columns, p, terms.start_scores(top, rows, p));
      compare(v, b.gradient, top, rows, 1, columns, ds, false);
      for (Index i = 0; i < rows; i += L::width) softmax_backward(p + i, ds + i, applied + i, top + i);
      multiply_padded(rows, size, keys, ds, 1, block, k, size, dq, size, false);
      multiply_padded(keys, size, rows, ds, block, 1, q, size, dk, size, top > 0);
      multiply_padded(keys, size, rows, applied, block, 1, dout, size, dv, size, top > 0);
      h_.write(dq, rows, b.q_gradient + first);
      terms.add_gradients(top, rows, ds);
    }
    if (keys == 0) return;
    h_.write(dk, keys, b.k_gradient + h_.at(h_.first_key));
    h_.write(dv, keys, b.v_gradient + h_.at(h_.first_key));
  }

 private:
  HALFSTEP_INLINE static V whole(const A* from) { return Rows::whole(from); }
  A& log_total(Index query) const { return h_.a.log_totals[h_.statistic(query)]; }

  /// [rows, block], between two margins of zeros.
  A* with_margins(Index rows, Index margin) {
    A* all = h_.take((rows + 2 * margin) * block);
    if (margin > 0) std::fill(all, h_.unused, A(0));
    return all + margin * block;
  }

  /// Dropout's numbers for the first key of each lane's query.
  auto elements(Index query) const {
    return L::positions(static_cast<std::uint32_t>(h_.a.first_element(query, h_.head, h_.keys)),
                        static_cast<std::uint32_t>(h_.a.heads * h_.keys));
  }

  const A* key_rows(const T* x) {
    A* rows = h_.take(Rows::padded(h_.keys) * h_.size);
    if (h_.keys == 0) return rows;
    h_.read(x + h_.at(h_.first_key), h_.keys, rows, Rows::padded(h_.keys));
    h_.fetch_next(x + h_.at(h_.first_key), h_.keys);
    return rows;
  }

  /// The dot products of every key with a block of query rows, times `factor`.
  void compare(const A* keys, const T* x, Index top, Index rows, A factor, A* columns, A* products,
               bool accumulate) const {
    const Index lanes = round_up(rows, L::width), size = h_.a.head_size;
    pack_transposed(x + h_.at(h_.first_query + top), h_.a.width(), rows, size, columns, block, lanes);
    h_.fetch_next(x + h_.at(h_.first_query + top), rows);
    for (Index i = 0; factor != 1 && i < lanes; i += L::width) {
      for (A* at = columns + i; at < columns + size * block; at += block) narrow(at, whole(at) * V(factor));
    }
    multiply_padded(h_.keys, lanes, size, keys, h_.size, 1, columns, block, products, block, accumulate);
  }

  void softmax(A* scores, Index query) const {
    const kernel::DropoutMask mask = h_.a.mask;
    const RandomKey key = key_;
    const Index end = h_.keys * block;
    V most(-math::infinity<A>()), total(0);
    for (Index j = 0; j < end; j += block) most = math::larger(whole(scores + j), most);
    for (Index j = 0; j < end; j += block) {
      const V weight = exp2(whole(scores + j) - most);
      total = total + weight;
      narrow(scores + j, weight);
    }
    const V share = V(1) / total;
    auto element = elements(query);
    for (Index j = 0; j < end; j += block, element = element + 1U) {
      narrow(scores + j, whole(scores + j) * mask.apply_at<A>(share, key, element));
    }
    A logarithms[L::width];
    narrow(logarithms, most + log2(total));
    for (Index i = 0; i < least(L::width, h_.queries - query); ++i) log_total(query + i) = logarithms[i];
  }

  /// From the scores and the gradient of the weights that were applied, finds those weights and the scores' gradient.
  void softmax_backward(A* scores, A* gradient, A* applied, Index query) const {
    const kernel::DropoutMask mask = h_.a.mask;
    const RandomKey key = key_;
    const Index end = h_.keys * block;
    A logarithms[L::width] = {};
    for (Index i = 0; i < least(L::width, h_.queries - query); ++i) logarithms[i] = log_total(query + i);
    const V offset = whole(logarithms), scale(h_.a.scale);
    for (Index j = 0; j < end; j += block) narrow(scores + j, exp2(whole(scores + j) - offset));
    V mean(0);
    auto element = elements(query);
    for (Index j = 0; j < end; j += block, element = element + 1U) {
      const V weight = whole(scores + j) * mask.apply_at<A>(V(1), key, element), product = weight * whole(gradient + j);
      mean = mean + product;
      narrow(applied + j, weight);
      narrow(gradient + j, product);
    }
    for (Index j = 0; j < end; j += block) {
      narrow(gradient + j, (whole(gradient + j) - whole(scores + j) * mean) * scale);
    }
  }

  Rows h_;
  RandomKey key_;
};

/// A task is a run of a sequence's heads: all of them, unless that would leave threads without work.
template <class Terms, class T, class Body>
void for_each_head(Backend& backend, const kernel::Attention<T>& attention, const Body& body) {
  const Index size = Head<T>::scratch_size(attention) + Terms::scratch_size(attention);
  const Index heads = attention.sequences * attention.heads;
  const Index run = std::clamp<Index>(heads / (16 * backend.threads()), 1, attention.heads);
  const Index tasks = ceil_div(heads, run), slots = least(tasks, Index{backend.threads()});
  const Buffer<Wide<T>> scratch(backend, size * slots, Purpose::workspace);
  backend.parallel_for(tasks, [&](Index task, int worker) {
    for (Index head = task * run; head < least(heads, (task + 1) * run); ++head) {
      body(HeadRows<T>(attention, head, scratch.data() + (slots == tasks ? task : worker) * size));
    }
  });
}

template <class T>
void execute(Backend& backend, const kernel::Attention<T>& attention) {
  for_each_head<NoTerms>(backend, attention, [](const HeadRows<T>& rows) {
    NoTerms none;
    Head<T>(rows).forward(none);
  });
}

template <class T>
void execute(Backend& backend, const kernel::AttentionBackward<T>& backward) {
  for_each_head<NoTerms>(backend, backward.forward, [&](const HeadRows<T>& rows) {
    NoTerms none;
    Head<T>(rows).backward(backward, none);
  });
}

}  // namespace HALFSTEP_ISA
}  // namespace halfstep::detail::cpu
