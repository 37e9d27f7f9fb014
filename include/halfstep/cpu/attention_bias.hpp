#pragma once

#include <halfstep/cpu/head_rows.hpp>

namespace halfstep::detail::cpu {
inline namespace HALFSTEP_ISA {

/// One head's bias by distance, if the attention has any. It is spread over a line with a value for each distance, so
/// that a key's values for a block of queries are neighbours.
template <class T>
class BiasHead {
  using Rows = HeadRows<T>;
  using A = Wide<T>;
  using L = Lanes<A>;
  static constexpr Index block = Rows::block;

 public:
  static constexpr Index overrun = 0;
  static constexpr Index margin = 0;

  static Index scratch_size(const kernel::Attention<T>& a) {
    return a.bias.values ? 2 * line_size(a.queries.longest, a.keys.longest) : 0;
  }

  /// Takes its scratch memory from `rows`.
  explicit BiasHead(Rows& rows) : h_(rows) {
    if (!h_.a.bias.values) return;
    const Index size = line_size(h_.queries, h_.keys);
    line_ = rows.take(size);
    gradients_ = rows.take(size);
    for (Index i = 0; i < size; ++i) line_[i] = convert<A>(h_.a.bias.values[entry(i)]) / h_.a.scale;
    std::fill_n(gradients_, size, A(0));
  }

  /// Writes the bias as [keys, block], or returns false.
  bool start_scores(const QueryBlock& b, A* scores) const {
    if (!line_) return false;
    for (Index j = 0; j < b.keys; ++j) std::copy_n(line_ + place(b, j), block, scores + j * block);
    return true;
  }

  void add_gradients(const QueryBlock& b, const A* gradient) const {
    if (!line_) return;
    for (Index i = 0; i < b.rows; i += L::width) {
      for (Index j = 0; j < b.keys; ++j) {
        A* const sums = gradients_ + place(b, j) + i;
        narrow(sums, Rows::whole(sums) + Rows::whole(gradient + j * block + i));
      }
    }
  }

  /// Adds to the sequence's part of the bias's gradient.
  void write_gradient(A* parts) const {
    if (!line_) return;
    A* const part = parts + h_.sequence * h_.a.bias.rows() * h_.a.heads;
    for (Index i = 0; i < h_.queries + h_.keys - 1; ++i) part[entry(i)] += gradients_[i] / h_.a.scale;
  }

 private:
  static Index line_size(Index queries, Index keys) { return round_up(queries + keys + block, block); }

  /// Where the block's first query meets its key `j`. The line starts at the first query and the last key.
  Index place(const QueryBlock& b, Index j) const { return b.top + h_.keys - 1 - (b.first_key + j); }

  /// The bias's element for a place on the line.
  Index entry(Index at) const { return h_.a.bias.row(h_.queries - 1 - at) * h_.a.heads + h_.head; }

  const Rows h_;
  A* line_ = nullptr;
  A* gradients_ = nullptr;
};

}  // namespace HALFSTEP_ISA
}  // namespace halfstep::detail::cpu
