#pragma once

#include <halfstep/backend/kernels/relative_attention.hpp>
#include <halfstep/cpu/attention.hpp>

namespace halfstep::detail::cpu {
inline namespace HALFSTEP_ISA {

/// The distance and segment terms of one head. A block of queries meets a band of the table's rows, and each query
/// starts one row before the last. So a stride that is off by one turns the band into scores, and back.
template <class T>
class RelativeHead {
  using Rows = HeadRows<T>;
  using A = Wide<T>;
  using L = Lanes<A>;
  using V = typename L::V;
  static constexpr Index block = Rows::block, padded_block = Rows::padded_block;

 public:
  /// How many rows past the keys `start_scores` may write.
  static constexpr Index overrun = L::width;
  /// The rows of zeros that the scores' gradient needs on each side, where the band reaches past the keys.
  static constexpr Index margin = block + 2 * tile_rows;

  static Index scratch_size(const kernel::Attention<T>& a) {
    const Index size = round_up(a.head_size, L::width), table = stride_for(a.queries.longest + a.keys.longest);
    return 3 * table * size + padded_block * (2 * size + stride_for(a.keys.longest + block)) +
           (2 * margin + overrun) * block;
  }

  /// Takes its scratch memory from `rows`.
  RelativeHead(Rows& rows, const kernel::RelativeTerms<T>& terms, const kernel::RelativeGradients<T>* gradients)
      : h_(rows),
        terms_(terms),
        gradients_(gradients),
        distances_(std::max<Index>(0, rows.queries + rows.keys - 1)),
        stride_(stride_for(distances_)),
        band_stride_(stride_for(rows.keys + block)),
        columns_(rows.take(rows.size * stride_)),
        q_(rows.take(padded_block * rows.size)),
        band_(rows.take(padded_block * band_stride_)) {
    const T* table = terms.table + h_.at(h_.a.keys.longest - h_.keys);
    pack_transposed(table, h_.a.width(), distances_, h_.a.head_size, columns_, stride_, stride_);
    if (gradients == nullptr) return;
    table_ = rows.take(stride_ * h_.size);
    table_gradient_ = rows.take(stride_ * h_.size);
    q_gradient_ = rows.take(padded_block * h_.size);
    h_.read(table, distances_, table_, distances_);
    std::fill_n(table_gradient_, stride_ * h_.size, A(0));
  }

  /// Writes both terms as [keys, block].
  bool start_scores(const QueryBlock& b, A* scores) const {
    const Index top = b.top, rows = b.rows;
    const Index size = h_.size, reached = round_up(h_.keys + rows - 1, L::width);
    h_.read(terms_.queries + h_.at(h_.first_query + top), rows, q_, Rows::padded(rows));
    multiply_padded(rows, reached, h_.a.head_size, q_, size, 1, columns_ + first_row(top, rows), stride_, band_,
                    band_stride_, false);
    pack_transposed(band_ + rows - 1, band_stride_ - 1, rows, h_.keys, scores, block, round_up(rows, L::width));
    for (Index i = 0; i < rows; i += L::width) {
      const V own = segments_of(top + i);
      const V across = per_query(top + i, [&](Index query) { return terms_.across[h_.statistic(query)]; });
      for (Index j = 0; j < h_.keys; ++j) {
        A* at = scores + j * block + i;
        narrow(at, Rows::whole(at) + if_other_segment(own, j, across));
      }
    }
    return true;
  }

  /// From the gradient of the scores that were started last.
  void add_gradients(const QueryBlock& b, const A* gradient) const {
    const Index top = b.top, rows = b.rows;
    const Index size = h_.size, reached = h_.keys + rows - 1, first = first_row(top, rows) * size;
    const A* band = gradient - (rows - 1) * block;
    multiply_padded(rows, size, reached, band, block + 1, block, table_ + first, size, q_gradient_, size, false);
    multiply_padded(reached, size, rows, band, block, block + 1, q_, size, table_gradient_ + first, size, true);
    h_.write(q_gradient_, rows, gradients_->queries + h_.at(h_.first_query + top));
    for (Index i = 0; i < rows; i += L::width) {
      const V own = segments_of(top + i);
      V total(0);
      for (Index j = 0; j < h_.keys; ++j)
        total = total + if_other_segment(own, j, Rows::whole(gradient + j * block + i));
      A totals[L::width];
      narrow(totals, total);
      for (Index q = i; q < least(rows, i + L::width); ++q) gradients_->across[h_.statistic(top + q)] = totals[q - i];
    }
  }

  void write_table_gradient() const {
    h_.write(table_gradient_, distances_, gradients_->table_parts + h_.at(h_.first_query + h_.first_key));
  }

 private:
  /// Leaves room for a last vector or tile that starts anywhere.
  static Index stride_for(Index count) { return round_up(count + tile_rows, L::width) + L::width; }

  /// Where a block's last query meets the first key.
  Index first_row(Index top, Index rows) const { return h_.queries - top - rows; }

  template <class F>
  V per_query(Index first, const F& value) const {
    A values[L::width] = {};
    for (Index i = 0; i < least(L::width, h_.queries - first); ++i) values[i] = static_cast<A>(value(first + i));
    return Rows::whole(values);
  }

  V segments_of(Index first) const {
    return per_query(first, [&](Index query) { return terms_.segments[h_.first_key + h_.keys - h_.queries + query]; });
  }

  HALFSTEP_INLINE V if_other_segment(const V& own, Index key, const V& value) const {
    return choose(own == V(static_cast<A>(terms_.segments[h_.first_key + key])), V(0), value);
  }

  const Rows h_;
  const kernel::RelativeTerms<T> terms_;
  const kernel::RelativeGradients<T>* gradients_;
  Index distances_, stride_, band_stride_;
  A *columns_, *q_, *band_;
  A *table_ = nullptr, *table_gradient_ = nullptr, *q_gradient_ = nullptr;
};

template <class T>
void execute(Backend& backend, const kernel::RelativeAttention<T>& attention) {
  for_each_head<RelativeHead<T>>(backend, attention.content, [&](HeadRows<T> rows) {
    if (rows.queries == 0) return;
    RelativeHead<T> terms(rows, attention.terms, nullptr);
    Head<T>(rows).forward(terms);
  });
}

template <class T>
void execute(Backend& backend, const kernel::RelativeAttentionBackward<T>& backward) {
  for_each_head<RelativeHead<T>>(backend, backward.content.forward, [&](HeadRows<T> rows) {
    if (rows.keys == 0) return;
    RelativeHead<T> terms(rows, backward.terms, &backward.gradients);
    Head<T>(rows).backward(backward.content, terms);
    terms.write_table_gradient();
  });
}

}  // namespace HALFSTEP_ISA
}  // namespace halfstep::detail::cpu
