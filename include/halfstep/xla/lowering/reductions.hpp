#pragma once

#include <halfstep/backend/kernels/reduce.hpp>
#include <halfstep/backend/kernels/row_measure.hpp>
#include <halfstep/backend/kernels/softmax.hpp>
#include <halfstep/xla/lowering/packing.hpp>

#include <limits>

namespace halfstep::detail::xla {

inline constexpr double minus_infinity = -std::numeric_limits<double>::infinity();

/// How many of these elements lie before the zeros at their end.
inline Index written_size(Recorder& r, Array x, Index size) {
  if (size == 0) return 0;
  const Place place = r.storage.locate(x.address);
  const Index end = place.offset + size * bytes_of(x.type);
  Index last = place.offset;
  for (const Piece& piece : place.block.pieces) {
    if (piece.offset < end) last = most(last, least(piece.end(), end));
  }
  return (last - place.offset) / bytes_of(x.type);
}

/// A kernel that leaves partial sums for each of its tasks puts the total in the first, and writes no other.
template <class In, class Out>
void lower(Recorder& r, const kernel::Sum<In, Out>& k) {
  require(k.blocks() == 1, "xla: a sum cannot be split into blocks");
  if (k.outer * k.inner == 0) return;
  const int axis = k.outer == 1 ? 0 : 1;
  const Index length = axis == 0 ? ceil_div(written_size(r, k.x, k.length * k.inner), k.inner) : k.length;
  const Frame frame = r.frame(k.x, axis == 0 ? Dims{length, k.inner} : Dims{k.outer, length, k.inner});
  const Frame out = axis == 0 ? Frame{k.inner} : frame.of({k.inner});
  constexpr Type wide = type_of<typename kernel::Sum<In, Out>::Acc>();
  Value terms = cast(r.read(k.x, frame), wide);
  if (k.weights) terms = terms * cast(r.read(k.weights, frame), wide);
  Value total = reshape(sum(terms, axis), out.shape);
  if (k.scale != 1) total = total * r.input(k.scale);
  if (k.accumulate) total = total + cast(r.read(k.out, out), wide);
  r.store(k.out, out, axis == 0 ? r.unite(total) : total, true);
}

/// XLA's maximum may ignore a NaN.
inline Value largest_or_nan(Value x, int axis) {
  const Value nans = sum(choose(x != x, x, 0), axis);  // NOLINT(misc-redundant-expression)
  return choose(nans == 0, largest(x, axis), nans);
}

/// Where along an axis the first largest element is, or the last NaN.
inline Value place_of_largest(Value x, int axis) {
  const Value place = iota(*x.program, x.shape(), axis);
  const Value last_nan = largest(choose(x != x, place, -1), axis);  // NOLINT(misc-redundant-expression)
  const Value is_largest = x == largest(x, axis);
  const Value first = -largest(choose(is_largest, -place, -static_cast<double>(x.shape()[axis])), axis);
  return choose(last_nan >= 0, last_nan, first);
}

template <class T>
void lower(Recorder& r, const kernel::Extreme<T>& k) {
  if (k.size == 0) return;
  const Frame frame = r.frame(k.x, {k.around.outer, k.around.length, k.around.inner});
  const Frame out = frame.of({1, k.around.inner});
  const Value x = r.load(k.x, frame) * k.sign;
  if (!k.gradient) return r.store(k.out, out, largest_or_nan(x, 1) * k.sign);
  const Value place = iota(r.program, frame.shape, 1);
  const Value wins = place == place_of_largest(x, 1);
  r.store(k.out, frame, choose(wins, r.read(k.gradient, out), 0));
}

template <class T>
void lower(Recorder& r, const kernel::MeanPool<T>& k) {
  if (k.rows * k.width == 0) return;
  const Packing packing(r, k.offsets, k.rows);
  const Frame tokens = packing.tokens.of({k.width});
  const Frame means = packing.sequences.of({k.width});
  const Value lengths = reshape(cast(packing.lengths, type_of<Wide<T>>()), {means.room(), 1});
  const Value share = choose(lengths > 0, 1 / lengths, 0);
  if (k.backward) return r.store(k.out, tokens, pick(r.load(k.x, means) * share, 0, packing.owners()));
  r.store(k.out, means, reshape(sum(packing.padded(r.load(k.x, tokens)), 1), means.shape) * share);
}

/// Logits along their last axis, seen relative to their largest. Those that are not kept take no part in arithmetic.
struct SoftmaxRows {
  explicit SoftmaxRows(Value x, std::optional<Value> kept_elements = std::nullopt) : keep(kept_elements) {
    const int axis = x.last_axis();
    shifted = x - largest(kept(x, minus_infinity), axis);
    weights = kept(exp(shifted), 0);
    total = sum(weights, axis);
  }

  Value kept(Value x, double fill) const { return keep ? choose(*keep, x, fill) : x; }
  Value probabilities() const { return weights * choose(total == 0, 0, 1 / total); }

  std::optional<Value> keep;
  Value shifted, weights, total;
};

template <class T>
void lower(Recorder& r, const kernel::Softmax<T>& k) {
  if (k.rows * k.width == 0) return;
  const Frame frame = r.frame(k.x, {k.rows, k.width});
  const Value x = r.load(k.x, frame);
  const SoftmaxRows rows(x, k.mask ? std::optional(r.load(k.mask, frame) != 0) : std::nullopt);
  if (!k.gradient) return r.store(k.out, frame, k.logarithm ? rows.shifted - log(rows.total) : rows.probabilities());
  const Value g = r.load(k.gradient, frame);
  const Value p = rows.probabilities();
  const Value total = sum(rows.kept(k.logarithm ? g : g * p, 0), 1);
  r.store(k.out, frame, rows.kept(k.logarithm ? g - p * total : p * (g - total), 0));
}

inline Value unit_length(Value x, std::optional<Value> gradient, double least_length) {
  const Value length = sqrt(sum(x * x, 1));
  const Value inverse = 1 / choose(length < least_length, least_length, length);
  if (!gradient) return x * inverse;
  const Value along = -sum(x * *gradient, 1) * inverse * inverse * inverse;
  return x * choose(length < least_length, 0, along) + *gradient * inverse;
}

inline Value log_sum_exp(Value x, std::optional<Value> gradient) {
  const Value top = largest(x, 1);
  const Value centre = choose(is_finite(top), top, 0);
  const Value terms = exp(x - centre);
  const Value total = sum(terms, 1);
  return gradient ? terms * (*gradient * (1 / total)) : centre + log(total);
}

inline Value spread_of(Value x, std::optional<Value> gradient, double divisor, bool as_variance) {
  // Around the first element, so that equal elements have no variance at all.
  const Value first = slice(x, 1, 0, 1);
  const Value centred = x - (first + sum(x - first, 1) / static_cast<double>(x.shape()[1]));
  const Value total = sum(centred * centred, 1);
  if (!gradient) return as_variance ? total / divisor : sqrt(total / divisor);
  const Value slope = as_variance ? 2 / divisor : choose(total == 0, 0, 1 / (sqrt(total) * std::sqrt(divisor)));
  return centred * (*gradient * slope);
}

template <class T>
void lower(Recorder& r, const kernel::RowMeasure<T>& k) {
  using kernel::Measure;
  if (k.rows == 0) return;
  const Frame frame = r.frame(k.x, {k.rows, k.width});
  const Frame result = k.measure == Measure::unit_length ? frame : frame.of({1});
  const Value x = r.load(k.x, frame);
  const auto g = k.gradient ? std::optional(r.load(k.gradient, result)) : std::nullopt;
  const Value out = k.measure == Measure::unit_length   ? unit_length(x, g, k.divisor)
                    : k.measure == Measure::log_sum_exp ? log_sum_exp(x, g)
                                                        : spread_of(x, g, k.divisor, k.measure == Measure::variance);
  r.store(k.out, g ? frame : result, out);
}

}  // namespace halfstep::detail::xla
