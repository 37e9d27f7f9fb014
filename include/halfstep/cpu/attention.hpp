#pragma once

#include <halfstep/cpu/attention_bias.hpp>
#include <halfstep/cpu/backend.hpp>
#include <halfstep/cpu/head_operands.hpp>

namespace halfstep::detail::cpu {
inline namespace HALFSTEP_ISA {

/// One head of one sequence. Queries go in blocks, so scratch memory is linear in the length. Scores are held as
/// [keys, block], so that each lane has a softmax of its own and nothing is summed across lanes.
/// `Terms` add to the products before those are scaled; see BiasHead and RelativeHead.
template <class T>
class Head {
  using Rows = HeadRows<T>;
  using Operands = HeadOperands<T>;
  using A = Wide<T>;
  using Cell = CellOf<T>;
  using L = Lanes<A>;
  using V = typename L::V;
  static constexpr Index block = Rows::block, padded_block = Rows::padded_block;
  static constexpr Index steps = Operands::steps;

 public:
  static Index scratch_size(const kernel::Attention<T>& a) {
    const Index keys = Rows::padded(a.keys.longest), size = round_up(a.head_size, L::width);
    return 4 * keys * size + 3 * block * keys + 2 * padded_block * size;
  }

  explicit Head(const Rows& rows) : h_(rows), key_(rows.a.mask.key_of(rows.sequence)) {}

  template <class Terms>
  void forward(Terms& terms) {
    const Index size = h_.size;
    const Cell* const k = key_rows(h_.a.k, &Operands::pack_along);
    const Cell* const v = key_rows(h_.a.v, &Operands::pack_down);
    A* const scores = h_.take((Rows::padded(h_.keys) + Terms::overrun) * block);
    A* const out = h_.take(padded_block * size);
    columns_ = Operands::as_cells(h_.take(size * block));
    for (Index top = 0; top < h_.queries; top += block) {
      const QueryBlock b = h_.block_at(top);
      compare(k, h_.a.q, b, scores, terms.start_scores(b, scores));
      for (Index i = 0; i < b.rows; i += L::width) softmax(scores + i, b, top + i);
      sum_over_keys(Operands::over_keys(scores, b, scores), v, b, out);
      h_.write(out, b.rows, h_.a.out + h_.at(h_.first_query + top));
    }
  }

  template <class Terms>
  void backward(const kernel::AttentionBackward<T>& pass, Terms& terms) {
    const Index size = h_.size, span = Rows::padded(h_.keys);
    const Cell* const k = key_rows(h_.a.k, &Operands::pack_along);
    const Cell* const k_down = steps == 1 ? k : key_rows(h_.a.k, &Operands::pack_down);
    const Cell* const v = key_rows(h_.a.v, &Operands::pack_along);
    A* const dk = h_.take(span * size);
    A* const dv = h_.take(span * size);
    A* const p = h_.take((span + Terms::overrun) * block);
    A* const ds = with_margins(span, Terms::margin);
    A* const applied = h_.take(span * block);
    A* const dq = h_.take(padded_block * size);
    columns_ = Operands::as_cells(h_.take(padded_block * size));
    std::fill_n(dk, 2 * span * size, A(0));
    for (Index top = 0; top < h_.queries; top += block) {
      const QueryBlock b = h_.block_at(top);
      compare(k, h_.a.q, b, p, terms.start_scores(b, p));
      compare(v, pass.gradient, b, ds, false);
      for (Index i = 0; i < b.rows; i += L::width) softmax_backward(p + i, ds + i, applied + i, b, top + i);
      sum_over_keys(Operands::over_keys(ds, b, p), k_down, b, dq);
      add_over_queries(Operands::over_queries(ds, b, p), h_.a.q, b, dk);
      add_over_queries(Operands::over_queries(applied, b, p), pass.gradient, b, dv);
      h_.write(dq, b.rows, pass.q_gradient + h_.at(h_.first_query + top));
      terms.add_gradients(b, ds);
    }
    if (h_.keys == 0) return;
    h_.write(dk, h_.keys, pass.k_gradient + h_.at(h_.first_key));
    h_.write(dv, h_.keys, pass.v_gradient + h_.at(h_.first_key));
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

  /// Dropout's numbers for the block's first key and each lane's query.
  auto elements(const QueryBlock& b, Index query) const {
    return L::positions(static_cast<std::uint32_t>(h_.a.first_element(query, h_.head, h_.keys) + b.first_key),
                        static_cast<std::uint32_t>(h_.a.heads * h_.keys));
  }

  const Cell* key_rows(const T* x, decltype(&Operands::pack_along) pack) {
    Cell* const cells = Operands::as_cells(h_.take(Rows::padded(h_.keys) * h_.size / steps));
    if (h_.keys == 0) return cells;
    const T* const first = x + h_.key_at(h_.first_key);
    (Operands{h_}.*pack)(first, h_.a.key_stride(), h_.keys, cells);
    if ((h_.head + 1) % h_.a.group == 0) h_.fetch_next(first, h_.a.key_stride(), h_.keys);
    return cells;
  }

  /// The dot products of the block's keys with its rows of `x`.
  void compare(const Cell* keys, const T* x, const QueryBlock& b, A* products, bool accumulate) const {
    const Index lanes = round_up(b.rows, L::width);
    const Index line = h_.size / steps;
    const T* const first = x + h_.at(h_.first_query + b.top);
    pack_transposed(first, h_.a.width(), b.rows, h_.a.head_size, columns_, block, lanes);
    h_.fetch_next(first, h_.a.width(), b.rows);
    multiply_padded(b.keys, lanes, Operands::cells(h_.a.head_size), keys + b.first_key * line, line, 1, columns_, block,
                    products, block, accumulate);
  }

  /// For each query, the weighted sum of the block's rows of `x`.
  void sum_over_keys(const Cell* weights, const Cell* x, const QueryBlock& b, A* sums) const {
    const Index size = h_.size;
    multiply_padded(b.rows, size, Operands::cells(b.keys), weights, 1, block, x + b.first_key / steps * size, size,
                    sums, size, false);
  }

  /// Adds the weighted sum of the block's rows of `x` to each of its keys' rows of `sums`.
  void add_over_queries(const Cell* weights, const T* x, const QueryBlock& b, A* sums) const {
    const Index size = h_.size;
    Operands{h_}.pack_down(x + h_.at(h_.first_query + b.top), h_.a.width(), b.rows, columns_);
    multiply_padded(b.keys, size, Operands::cells(b.rows), weights, block / steps, 1, columns_, size,
                    sums + b.first_key * size, size, true);
  }

  /// Makes scores in base 2 of the products of a vector of queries. A key that a query does not see scores -infinity.
  /// This is a pass of its own, so that no compiler fuses it with the subtraction that must give 0 for the largest.
  void finish_scores(A* scores, const QueryBlock& b, Index query) const {
    const V factor(h_.to_base_2());
    const Index keys = b.keys;
    for (Index j = 0; j < keys * block; j += block) narrow(scores + j, whole(scores + j) * factor);

    const Index distance = b.first_key - (query + h_.keys - h_.queries);
    const Index first_ahead = h_.a.view.ahead - distance + 1;
    const Index last_behind = L::width - 2 - h_.a.view.behind - distance;
    const V hidden(-math::infinity<A>());
    const auto lanes_below = [](Index count) { return L::positions(0) < static_cast<std::uint32_t>(most(count, 0)); };
    for (Index j = most(first_ahead, 0); j < keys; ++j) {
      narrow(scores + j * block, choose(lanes_below(j - first_ahead + 1), hidden, whole(scores + j * block)));
    }
    for (Index j = 0; j <= least(last_behind, keys - 1); ++j) {
      narrow(scores + j * block,
             choose(lanes_below(j - last_behind + L::width - 1), whole(scores + j * block), hidden));
    }
  }

  void softmax(A* scores, const QueryBlock& b, Index query) const {
    finish_scores(scores, b, query);
    const kernel::DropoutMask mask = h_.a.mask;
    const RandomKey key = key_;
    const Index end = b.keys * block;
    V most(-math::infinity<A>()), total(0);
    for (Index j = 0; j < end; j += block) most = math::larger(whole(scores + j), most);
    for (Index j = 0; j < end; j += block) {
      const V weight = exp2(whole(scores + j) - most);
      total = total + weight;
      narrow(scores + j, weight);
    }
    const V share = V(1) / total;
    auto element = elements(b, query);
    for (Index j = 0; j < end; j += block, element = element + 1U) {
      narrow(scores + j, whole(scores + j) * mask.apply_at<A>(share, key, element));
    }
    A logarithms[L::width];
    narrow(logarithms, most + log2(total));
    for (Index i = 0; i < least(L::width, h_.queries - query); ++i) log_total(query + i) = logarithms[i];
  }

  /// From the scores and the gradient of the weights that were applied, finds those weights and the scores' gradient.
  void softmax_backward(A* scores, A* gradient, A* applied, const QueryBlock& b, Index query) const {
    finish_scores(scores, b, query);
    const kernel::DropoutMask mask = h_.a.mask;
    const RandomKey key = key_;
    const Index end = b.keys * block;
    A logarithms[L::width];
    std::fill_n(logarithms, L::width, math::infinity<A>());  // A query that does not exist gets no weight.
    for (Index i = 0; i < least(L::width, h_.queries - query); ++i) logarithms[i] = log_total(query + i);
    const V offset = whole(logarithms), scale(h_.a.scale);
    for (Index j = 0; j < end; j += block) narrow(scores + j, exp2(whole(scores + j) - offset));
    V mean(0);
    auto element = elements(b, query);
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
  Cell* columns_ = nullptr;  ///< A block of queries or of their gradients, as a right operand.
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
  for_each_head<BiasHead<T>>(backend, attention, [](HeadRows<T> rows) {
    const BiasHead<T> bias(rows);
    Head<T>(rows).forward(bias);
  });
}

template <class T>
void execute(Backend& backend, const kernel::AttentionBackward<T>& backward) {
  for_each_head<BiasHead<T>>(backend, backward.forward, [&](HeadRows<T> rows) {
    const BiasHead<T> bias(rows);
    Head<T>(rows).backward(backward, bias);
    if (backward.bias_gradient_parts) bias.write_gradient(backward.bias_gradient_parts);
  });
}

}  // namespace HALFSTEP_ISA
}  // namespace halfstep::detail::cpu
