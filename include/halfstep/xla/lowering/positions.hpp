#pragma once

#include <halfstep/backend/kernels/relative_attention.hpp>
#include <halfstep/backend/kernels/rotary.hpp>
#include <halfstep/xla/lowering/dropout.hpp>

// What attention's inputs get from their positions: rotations, and XLNet's distances and kinds of query.
namespace halfstep::detail::xla {

template <class T>
void lower(Recorder& r, const kernel::Rotate<T>& k) {
  if (k.rows == 0) return;
  const Index pairs = k.head_size / 2;
  const Frame frame = r.frame(k.x, {k.rows, k.width / k.head_size, k.head_size});
  const std::vector<std::int32_t> owners = r.on_host(k.sequence_of, k.rows);
  const std::vector<std::int32_t> ends = r.on_host(k.tokens.offsets + 1, owners.back() + 1);
  const std::vector<std::int32_t> keys = r.on_host(k.keys.offsets, owners.back() + 2);
  std::vector<std::int32_t> positions(frame.room());
  for (std::int32_t row = 0; row < k.rows; ++row)
    positions[row] = keys[owners[row] + 1] - keys[owners[row]] - (ends[owners[row]] - row);
  const Value table =
      r.read(k.table, Frame::with_room({k.keys.longest, 1, k.head_size}, room_for_length(k.keys.longest)));
  const Value angles = pick(table, 0, r.input(positions));
  const Value cosine = slice(angles, 2, 0, pairs);
  const Value sine = slice(angles, 2, pairs, pairs) * k.direction;
  const Value x = r.load(k.x, frame);
  const Value first = slice(x, 2, 0, pairs);
  const Value second = slice(x, 2, pairs, pairs);
  r.store(k.out, frame, concatenate({first * cosine - second * sine, second * cosine + first * sine}, 2), true);
}

template <class T>
void lower(Recorder& r, const kernel::Sinusoids<T>& k) {
  if (k.reach == 0) return;
  const Frame frame = Frame::with_room({2 * k.reach - 1, k.width}, 2 * room_for_length(k.reach) - 1);
  const Dims column{frame.room(), 1};
  std::vector<double> frequencies(k.width / 2);
  for (Index i = 0; i < k.width / 2; ++i)
    frequencies[i] = std::pow(10000.0, -2 * static_cast<double>(i) / static_cast<double>(k.width));
  const Value row = cast(iota(r.program, column, 0), Type::f64);
  const Value distance = r.input(static_cast<double>(k.reach - 1)) - row;
  const Value angle = distance * r.input(frequencies);
  Value table = cast(concatenate({sin(angle), cos(angle)}, 1), type_of<Wide<T>>());
  if (k.mask.active()) {
    const Keys keys = keys_of(r, k.mask, frame.room(), k.reach - 1, -1).in_shape(column);
    table = apply_mask(k.mask, is_dropped(k.mask, keys, iota(r.program, {1, k.width}, 1)), table);
  }
  r.store(k.out, frame, table);
}

/// What SplitQueries and its backward pass share.
struct QueryTerms {
  template <class Kernel>
  QueryTerms(Recorder& r, const Kernel& k)
      : frame(r.frame(k.q, {k.rows / k.heads, k.heads, k.width})), q(r.load(k.q, frame)) {
    const Value segments = r.load(k.weights.segments, {2, k.heads, k.width});
    const Value same = slice(segments, 0, 0, 1);
    gap = slice(segments, 0, 1, 1) - same;
    for_segments = q + r.load(k.weights.segment_bias, {k.heads, k.width});
  }

  Frame frame;
  Value q, gap, for_segments;
};

template <class T>
void lower(Recorder& r, const kernel::SplitQueries<T>& k) {
  if (k.rows == 0) return;
  const QueryTerms terms(r, k);
  r.store(k.for_content, terms.frame, terms.q + r.load(k.weights.content_bias, {k.heads, k.width}));
  r.store(k.for_distance, terms.frame, terms.q + r.load(k.weights.distance_bias, {k.heads, k.width}));
  r.store(k.across, terms.frame.of({k.heads, 1}), sum(terms.for_segments * terms.gap, 2));
}

template <class T>
void lower(Recorder& r, const kernel::JoinQueryGradients<T>& k) {
  if (k.rows == 0) return;
  const QueryTerms terms(r, k);
  const Value across = r.read(k.from_across, terms.frame.of({k.heads, 1}));
  const Value back = across * terms.gap;
  const Value other = across * terms.for_segments;
  const Value from_content = r.load(k.from_content, terms.frame);
  r.store(k.q_gradient, terms.frame, from_content + r.load(k.from_distance, terms.frame) + back, true);
  r.store(k.segment_bias_terms, terms.frame, back, true);
  r.store(k.segment_terms, terms.frame.of({2 * k.heads, k.width}), concatenate({-other, other}, 1), true);
}

}  // namespace halfstep::detail::xla
