#pragma once

#include <halfstep/backend/kernels/relative_attention.hpp>
#include <halfstep/xla/lowering/dropout.hpp>
#include <halfstep/xla/lowering/reductions.hpp>

// Attention on padded rectangles. Operands are [sequences, heads, length, head size], and scores are
// [sequences, heads, queries, keys]. What depends on the distance is a band: [sequences, heads, queries, distances].
namespace halfstep::detail::xla {

/// Reads each query's row of a band one place further along, which makes scores of it.
inline Value skew(Value band, Index keys) {
  const Dims shape = band.shape();
  const Index queries = shape[2], shorter = shape[3] - 1;
  const Value flat = slice(reshape(band, {shape[0], shape[1], shape.elements(2)}), 2, queries - 1, queries * shorter);
  return resize(reshape(flat, shape.with(3, shorter)), 3, keys);
}

inline Value unskew(Value scores) {
  const Dims shape = scores.shape();
  const Index queries = shape[2], distances = queries + shape[3];
  const Value flat = reshape(resize(scores, 3, distances - 1), {shape[0], shape[1], queries * (distances - 1)});
  return reshape(pad(flat, 2, queries - 1, 1), shape.with(3, distances));
}

/// For each head, the product that sums over axis `of_a` of a and `of_b` of b.
inline Value head_product(Value a, Index of_a, Value b, Index of_b) {
  return product(a, {{0, 1}, {of_a}}, b, {{0, 1}, {of_b}});
}

/// One use of attention. The backward pass writes the forward pass's weights again, and XLA finds that it has them.
class Heads {
 public:
  template <class T>
  Heads(Recorder& recorder, const kernel::Attention<T>& a)
      : r(recorder),
        queries(r, a.queries.offsets, a.sequences),
        keys(r, a.keys.offsets, a.sequences),
        heads(a.heads),
        size(a.head_size),
        q(split(queries, a.q)),
        k(split(keys, a.k, a.group)),
        v(split(keys, a.v, a.group)),
        scores(head_product(q, 3, k, 3)),
        scale_(a.scale),
        view_(a.view),
        mask_(a.mask),
        bias_(a.bias.values),
        reach_(a.bias.reach) {}

  /// From [tokens, heads / group * size].
  Value split(const Packing& packing, Array x, Index group = 1) const {
    const Value padded = packing.padded(r.read(x, packing.tokens.of({heads / group * size})));
    const Dims shared{count(), packing.length, heads / group, 1, size};
    const Value repeated = broadcast(reshape(padded, shared), shared.with(3, group));
    return transpose(reshape(repeated, {count(), packing.length, heads, size}), {0, 2, 1, 3});
  }

  void store(const Packing& packing, Array to, Value x) const {
    const Index width = heads * x.shape()[3];
    const Value rows = reshape(transpose(cast(x, to.type), {0, 2, 1, 3}), {count(), packing.length, width});
    r.store(to, packing.tokens.of({width}), packing.packed(rows));
  }

  Index count() const { return queries.sequences.room(); }
  Value narrow(Value x) const { return cast(x, q.type()); }

  /// [sequences, distances]: the key's position less the query's, for each place in a band.
  Value distances() const {
    const Value place = iota(r.program, {1, queries.length + keys.length}, 1) - static_cast<double>(queries.length - 1);
    return place - reshape(keys.lengths - queries.lengths, {count(), 1});
  }

  void forward(Array out) const {
    const Value p = probabilities();
    store(queries, out, head_product(narrow(drop(dropped(), p)), 3, v, 2));
  }

  /// Returns the gradient of `scores`.
  template <class T>
  Value backward(const kernel::AttentionBackward<T>& b) const {
    return backward(b.gradient, b.q_gradient, b.k_gradient, b.v_gradient, b.bias_gradient_parts);
  }

  Recorder& r;
  const Packing queries, keys;
  const Index heads, size;
  const Value q, k, v;
  Value scores;  ///< Before the scale and the bias.

 private:
  Value of_sequences(Value vector) const { return reshape(vector, {count(), 1, 1, 1}); }
  Value query_places() const { return iota(r.program, {1, 1, queries.length, 1}, 2); }
  Value key_places() const { return iota(r.program, {1, 1, 1, keys.length}, 3); }

  Value bias_rows() const {
    const auto reach = static_cast<double>(reach_);
    const Value distance = distances();
    return reach + choose(distance < -reach, -reach, choose(distance > reach, reach, distance));
  }

  Value probabilities() const {
    Value scaled = scores * scale_;
    if (bias_.address != nullptr) {
      const Index distances = queries.length + keys.length;
      const Value table = r.load(bias_, {2 * reach_ + 1, heads});
      const Value rows = reshape(pick(table, 0, bias_rows()), {count(), distances, heads});
      scaled = scaled + skew(broadcast(rows, {count(), heads, queries.length, distances}, {0, 3, 1}), keys.length);
    }
    const Value key = key_places();
    Value seen = key < of_sequences(keys.lengths);
    if (view_.is_limited()) {
      const Value query = query_places();
      const Value distance = key - query - of_sequences(keys.lengths - queries.lengths);
      seen = seen & (distance >= -view_.behind);
      seen = seen & (distance <= view_.ahead);
    }
    return SoftmaxRows(scaled, seen).probabilities();
  }

  std::optional<Value> dropped() const {
    if (!mask_.active()) return std::nullopt;
    const Value head = iota(r.program, {1, heads, 1, 1}, 1);
    const Value row = query_places() * static_cast<double>(heads) + head;
    const Value first = row * of_sequences(keys.lengths);
    const Value elements = first + key_places();
    return is_dropped(mask_, keys_of(r, mask_, count()).in_shape({count(), 1, 1, 1}), elements);
  }

  Value drop(std::optional<Value> dropped, Value x) const { return dropped ? apply_mask(mask_, *dropped, x) : x; }

  Value backward(Array gradient, Array of_q, Array of_k, Array of_v, Array of_bias) const {
    const Value g = split(queries, gradient);
    const Value p = probabilities();
    const std::optional<Value> mask = dropped();
    const Value of_p = drop(mask, head_product(g, 3, v, 3));
    const Value of_scaled = p * (of_p - sum(p * of_p, 3));
    const Value of_scores = of_scaled * scale_;
    const Value rounded = narrow(of_scores);
    store(keys, of_v, head_product(narrow(drop(mask, p)), 2, g, 2));
    store(keys, of_k, head_product(rounded, 2, q, 2));
    store(queries, of_q, head_product(rounded, 3, k, 2));
    if (of_bias.address != nullptr) {
      const Dims shape{2 * reach_ + 1, heads};
      const Value parts = transpose(sum(unskew(of_scaled), 2), {0, 3, 2, 1});
      const Value rows = bias_rows();
      r.store(of_bias, shape, add_at(constant(r.program, of_bias.type, 0, shape), 0, rows, parts));
    }
    return of_scores;
  }

  double scale_;
  kernel::KeyView view_;
  kernel::DropoutMask mask_;
  Array bias_;
  Index reach_;
};

template <class T>
void lower(Recorder& r, const kernel::Attention<T>& k) {
  if (k.queries.rows > 0) Heads(r, k).forward(k.out);
}

template <class T>
void lower(Recorder& r, const kernel::AttentionBackward<T>& k) {
  if (k.forward.queries.rows > 0) Heads(r, k.forward).backward(k);
}

/// Adds XLNet's terms for distances and segments to the scores.
class RelativeHeads {
 public:
  template <class T>
  RelativeHeads(Recorder& r, const kernel::Attention<T>& a, const kernel::RelativeTerms<T>& terms)
      : content(r, a), table_frame_(r.frame(terms.table, {2 * a.keys.longest - 1, a.width()})) {
    add_distances(terms.queries, terms.table);
    add_segments(terms.segments, terms.across);
  }

  /// Leaves the table's gradient in a note under `table_parts`, for SumTableParts.
  void backward(Value of_scores, Array of_queries, const void* table_parts, Array of_across) const {
    const Heads& h = content;
    const Value band = unskew(h.narrow(of_scores));
    h.store(h.queries, of_queries, head_product(band, 3, table_, 2));
    h.store(h.queries, of_across, sum(choose(other_segment_, of_scores, 0), 3));
    const Value parts = transpose(head_product(band, 2, queries_, 2), {0, 2, 1, 3});
    h.r.notes(table_parts) = {add_at(constant(h.r.program, parts.type(), 0, table_frame_.shape), 0, rows_, parts)};
  }

  Heads content;

 private:
  void add_distances(Array queries, Array table) {
    Heads& h = content;
    const Value distances = h.distances();
    rows_ = distances + h.r.input(static_cast<std::int32_t>(h.keys.longest - 1));
    const Value picked = pick(h.r.read(table, table_frame_), 0, rows_);
    table_ = h.r.share(transpose(reshape(picked, {h.count(), rows_.shape()[1], h.heads, h.size}), {0, 2, 1, 3}));
    queries_ = h.split(h.queries, queries);
    h.scores = h.scores + skew(head_product(queries_, 3, table_, 3), h.keys.length);
  }

  void add_segments(const std::int32_t* segments, Array across) {
    Heads& h = content;
    const std::vector<std::int32_t> all = h.r.on_host(segments, h.keys.tokens.rows);
    std::vector<std::int32_t> own(h.count() * h.queries.length);
    for (Index s = 0; s < h.queries.sequences.rows; ++s) {
      const Index length = h.queries.offsets[s + 1] - h.queries.offsets[s];
      std::copy_n(all.begin() + h.keys.offsets[s + 1] - length, length, own.begin() + s * h.queries.length);
    }
    const Value of_keys = reshape(h.keys.padded(h.r.read(segments, h.keys.tokens)), {h.count(), 1, 1, h.keys.length});
    other_segment_ = reshape(h.r.input(own), {h.count(), 1, h.queries.length, 1}) != of_keys;
    const Value padded = h.queries.padded(h.r.read(across, h.queries.tokens.of({h.heads, 1})));
    h.scores = h.scores + choose(other_segment_, transpose(padded, {0, 2, 1, 3}), 0);
  }

  Frame table_frame_;
  Value rows_, table_, queries_, other_segment_;
};

template <class T>
void lower(Recorder& r, const kernel::RelativeAttention<T>& k) {
  if (k.content.queries.rows > 0) RelativeHeads(r, k.content, k.terms).content.forward(k.content.out);
}

template <class T>
void lower(Recorder& r, const kernel::RelativeAttentionBackward<T>& k) {
  if (k.content.forward.queries.rows == 0) return;
  const RelativeHeads heads(r, k.content.forward, k.terms);
  heads.backward(heads.content.backward(k.content), k.gradients.queries, k.gradients.table_parts, k.gradients.across);
}

template <class T>
void lower(Recorder& r, const kernel::SumTableParts<T>& k) {
  if (k.queries.rows == 0) return;
  const Value total = r.notes(k.parts).at(0);
  r.store(k.out, Frame::with_room({k.rows, k.width}, total.shape()[0]), total);
}

}  // namespace halfstep::detail::xla
