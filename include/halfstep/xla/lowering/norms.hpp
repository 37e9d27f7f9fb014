#pragma once

#include <halfstep/backend/kernels/group_norm.hpp>
#include <halfstep/backend/kernels/layer_norm.hpp>
#include <halfstep/xla/lowering/dropout.hpp>

// LayerNorm, RMSNorm and GroupNorm.
namespace halfstep::detail::xla {

inline Value mean(Value x, int axis) { return sum(x, axis) / static_cast<double>(x.shape()[axis]); }

template <class T>
void lower(Recorder& r, const kernel::LayerNorm<T>& k) {
  const Frame frame = r.frame(k.x, {k.rows, k.width});
  Value x = drop_in_rows(r, r.load(k.x, frame), frame, k.mask, k.owners);
  if (k.residual) x = x + r.load(k.residual, frame);
  if (k.centres) x = x - mean(x, 1);
  const Value inverse = 1 / sqrt(mean(x * x, 1) + k.epsilon);
  const Value unit = x * inverse;
  const Value scaled = unit * r.load(k.weight, {k.width});
  r.store(k.out, frame, k.bias ? scaled + r.load(k.bias, {k.width}) : scaled);
  if (!k.normalized) return;
  r.store(k.normalized, frame, unit, k.epsilon > 0);
  r.store(k.inverse_deviation, frame.of({1}), inverse);
}

template <class T>
void lower(Recorder& r, const kernel::LayerNormBackward<T>& k) {
  const Frame frame = r.frame(k.normalized, {k.rows, k.width});
  const Value unit = r.load(k.normalized, frame);
  const Value gradient = r.load(k.gradient, frame);
  const Value g = gradient * r.load(k.weight, {k.width});
  const Value centred = k.centres ? g - mean(g, 1) : g;
  const Value along = unit * mean(g * unit, 1);
  const Value result = (centred - along) * r.load(k.inverse_deviation, frame.of({1}));
  r.store(k.sum_gradient, frame, result, true);
  if (k.dropped_gradient) r.store(k.dropped_gradient, frame, drop_in_rows(r, result, frame, k.mask, k.owners), true);
}

/// The mean of [examples, positions, channels] over each group, for each of its channels.
inline Value mean_of_groups(Value x, Index groups) {
  const Dims shape = x.shape();
  const Dims grouped{shape[0], groups, shape[2] / groups};
  return reshape(broadcast(mean(reshape(mean(x, 1), grouped), 2), grouped), shape.with(1, 1));
}

template <class T>
void lower(Recorder& r, const kernel::GroupNorm<T>& k) {
  using Stage = kernel::GroupStage;
  const Dims shape{k.examples, k.positions, k.channels};
  const Dims each = shape.with(1, 1);
  if (shape.elements() == 0 || k.stage == Stage::moments) return;  // The next stage needs no blocks.
  const Value x = r.load(k.x, shape);
  if (k.stage == Stage::join_moments) {
    const Value centre = mean_of_groups(x, k.groups);
    const Value centred = x - centre;
    r.store(k.mean, each, centre);
    return r.store(k.inverse_deviation, each, 1 / sqrt(mean_of_groups(centred * centred, k.groups) + k.epsilon));
  }
  const Value inverse = r.load(k.inverse_deviation, each);
  const Value unit = (x - r.load(k.mean, each)) * inverse;
  const Value weight = r.load(k.weight, {k.channels});
  if (k.stage == Stage::output) return r.store(k.out, shape, unit * weight + r.load(k.bias, {k.channels}));
  const Value g = r.load(k.gradient, shape);
  if (k.stage == Stage::gradient_sums) {
    r.store(k.first_sums, {k.channels}, sum(sum(g, 1), 0));
    r.store(k.second_sums, {k.channels}, sum(sum(g * unit, 1), 0));
  } else if (k.stage == Stage::join_gradients) {
    r.store(k.gradient_mean, each, mean_of_groups(g * weight, k.groups));
    r.store(k.projection, each, mean_of_groups(g * weight * unit, k.groups));
  } else {
    const Value centred = g * weight - r.load(k.gradient_mean, each);
    r.store(k.out, shape, (centred - unit * r.load(k.projection, each)) * inverse);
  }
}

}  // namespace halfstep::detail::xla
