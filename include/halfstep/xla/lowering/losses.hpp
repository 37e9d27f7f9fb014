#pragma once

#include <halfstep/backend/kernels/arcface.hpp>
#include <halfstep/backend/kernels/distribution_loss.hpp>
#include <halfstep/backend/kernels/loss.hpp>
#include <halfstep/xla/lowering/elementwise.hpp>
#include <halfstep/xla/lowering/reductions.hpp>

namespace halfstep::detail::xla {

/// [rows, 1] labels to where they are among so many classes.
inline Value is_label(Value labels, Index classes) { return iota(*labels.program, {1, classes}, 1) == labels; }

/// For rows that differ in length, which have no weights and no smoothing.
inline void lower_position_loss(Recorder& r, Index rows, const std::int32_t* offsets, Array logits, Array labels,
                                const double* losses, Array gradient, const kernel::Seed& seed) {
  const Frame tokens = r.frame(logits, {r.on_host(offsets + rows, 1)[0]});
  const Packing packing(r, offsets, rows, tokens.room());
  const Frame column = packing.sequences.of({1});
  const Value x = packing.padded(r.load(logits, tokens));
  const Value place = iota(r.program, {1, packing.length}, 1);
  const SoftmaxRows softmax(x, place < reshape(packing.lengths, column.shape));
  const Value hit = place == r.read(labels, column);
  if (losses != nullptr) r.store(losses, column, log(softmax.total) - sum(choose(hit, softmax.shifted, 0), 1));
  if (gradient.address == nullptr) return;
  const Value p = softmax.probabilities();
  const Value slope = choose(hit, p - 1, p);
  r.store(gradient, tokens, packing.packed(slope * seed_of(r, seed, x.type())));
}

template <class T>
void lower(Recorder& r, const kernel::CrossEntropy<T>& k) {
  if (k.rows == 0) return;
  if (k.offsets) {
    return lower_position_loss(r, k.rows, k.offsets, k.logits, k.labels, k.output.losses, k.output.gradient,
                               k.output.seed);
  }
  const Frame frame = r.frame(k.logits, {k.rows, k.width});
  const Frame column = frame.of({1});
  const Value labels = r.read(k.labels, column);
  const Value on_label = is_label(labels, k.width);
  const SoftmaxRows softmax(r.load(k.logits, frame));
  const Value one = constant(r.program, type_of<Wide<T>>(), 1);
  const Value weights = k.class_weights ? r.read(k.class_weights, {k.width}) : one;
  const Value own = k.row_weights ? r.read(k.row_weights, column) : one;
  const Value label_weight = k.class_weights ? sum(choose(on_label, weights, 0), 1) : one;
  // The target puts `hit` on the label, and `spread` times its weight on every class.
  const Value hit = own * (1 - k.smoothing) * label_weight;
  const Value spread = own * k.smoothing / static_cast<double>(k.width);
  const Value mass = hit + spread * k.class_weight_sum;
  if (k.output.losses) {
    const Value all = mass * log(softmax.total);
    Value loss = all - hit * sum(choose(on_label, softmax.shifted, 0), 1);
    if (k.smoothing > 0) loss = loss - spread * sum(softmax.shifted * weights, 1);
    r.store(k.output.losses, column, choose(labels < 0, 0, loss));
  }
  if (!k.output.gradient) return;
  Value slope = softmax.probabilities() * mass;
  slope = slope - choose(on_label, hit, 0);
  slope = slope - spread * weights;
  slope = slope * seed_of(r, k.output.seed, slope.type());
  r.store(k.output.gradient, frame, choose(labels < 0, 0, slope));
}

/// An element's loss, and its slopes by the input and by the target.
struct LossTerms {
  Value loss, slope, target_slope;
};

inline LossTerms binary_cross_entropy(Value z, Value target, std::optional<Value> positive_weights) {
  const Value tail = log1p(exp(-abs(z)));
  const LossTerms plain{choose(z < 0, 0, z) - z * target + tail, math::logistic(z) - target, -z};
  if (!positive_weights) return plain;
  const Value extra = *positive_weights - 1;
  const Value as_positive = choose(z > 0, 0, -z) + tail;
  return {plain.loss + extra * target * as_positive, plain.slope - extra * target * math::logistic(-z),
          plain.target_slope + extra * as_positive};
}

inline LossTerms error_loss(kernel::Distance distance, Value error, double delta) {
  if (distance == kernel::Distance::squared_error) return {error * error, 2 * error, -2 * error};
  const bool absolute = distance == kernel::Distance::absolute_error;
  const double limit = absolute ? 0 : delta;
  const double steepest = absolute ? 1 : delta;
  const Value slope = choose(error > limit, steepest, choose(error < -limit, -steepest, error));
  return {absolute ? abs(error) : slope * (error - 0.5 * slope), slope, -slope};
}

template <class T>
void lower(Recorder& r, const kernel::ElementLoss<T>& k) {
  if (k.size == 0) return;
  const Frame frame = k.positive_weights ? r.frame(k.x, {k.size / k.columns, k.columns}) : r.flat(k.x, k.size);
  const Value z = r.load(k.x, frame);
  LossTerms terms{z, 1, 0};
  if (k.distance == kernel::Distance::binary_cross_entropy) {
    const auto positive = k.positive_weights ? std::optional(r.read(k.positive_weights, {k.columns})) : std::nullopt;
    terms = binary_cross_entropy(z, r.read(k.targets, frame), positive);
  } else if (k.distance != kernel::Distance::value) {
    terms = error_loss(k.distance, z - r.read(k.targets, frame), k.delta);
  }
  if (k.weights) {
    const Value weights = r.read(k.weights, frame);
    terms.loss = terms.loss * weights;
    terms.slope = terms.slope * weights;
  }
  if (k.output.losses) {
    const Value loss = r.without_filler(frame, terms.loss);
    r.store(k.output.losses, {1}, sum(loss));
  }
  if (!k.output.gradient) return;
  const Value seed = seed_of(r, k.output.seed, z.type());
  r.store(k.output.gradient, frame, terms.slope * seed);
  if (k.target_gradient) r.store(k.target_gradient, frame, terms.target_slope * seed);
}

inline Value log_softmax(Value x) {
  const SoftmaxRows rows(x);
  return rows.shifted - log(rows.total);
}

template <class T>
void lower(Recorder& r, const kernel::DistributionLoss<T>& k) {
  using kernel::Comparison;
  if (k.rows == 0) return;
  const Frame frame = r.frame(k.logits, {k.rows, k.width});
  const Value log_p = log_softmax(r.load(k.logits, frame));
  const Value weights = k.class_weights ? r.read(k.class_weights, {k.width}) : 1;
  Value target = r.read(k.targets, frame);
  Value log_target = 0;
  if (k.comparison == Comparison::divergence_of_logits) {
    log_target = log_softmax(target);
    target = exp(log_target);
  } else if (k.comparison == Comparison::divergence) {
    log_target = log(target);
  } else {
    target = (target * (1 - k.smoothing) + k.smoothing / static_cast<double>(k.width)) * weights;
  }
  const Value absent = target == 0;
  const Value surprise = choose(absent, 0, log_target - log_p);
  const Value loss = sum(target * surprise, 1);
  if (k.output.losses) r.store(k.output.losses, frame.of({1}), loss);
  if (!k.output.gradient) return;
  const Value seed = seed_of(r, k.output.seed, loss.type());
  const Value mass = sum(target, 1);
  r.store(k.output.gradient, frame, (exp(log_p) * mass - target) * seed);
  if (!k.target_gradient) return;
  const Value slope = k.comparison == Comparison::divergence_of_logits ? target * (surprise - loss)
                      : k.comparison == Comparison::divergence         ? choose(absent, 0, surprise + 1)
                                                                       : -log_p * weights * (1 - k.smoothing);
  r.store(k.target_gradient, frame, slope * seed);
}

template <class T>
void lower(Recorder& r, const kernel::ArcFace<T>& k) {
  if (k.rows == 0) return;
  const Frame frame = r.frame(k.cosines, {k.rows, k.width});
  const Frame column = frame.of({1});
  const Value x = r.load(k.cosines, frame);
  const Value labels = r.read(k.labels, column);
  const Value on_label = is_label(labels, k.width);
  const Value given = k.row_weights ? r.read(k.row_weights, column) : constant(r.program, x.type(), 1);
  const Value weight = choose(labels < 0, 0, given);
  // See ArcFace::widen_angle.
  const Value cosine = sum(choose(on_label, x, 0), 1);
  const Value sine = sqrt(math::larger<Value>(1 - cosine * cosine, std::ldexp(1, -NumberTraits<T>::digits)));
  const Value too_wide = cosine <= -k.margin_cosine;
  const Value turned = cosine * k.margin_cosine - sine * k.margin_sine;
  const Value own = k.scale * choose(too_wide, cosine - k.margin * k.margin_sine, turned);
  const SoftmaxRows softmax(choose(on_label, own, x * k.scale));
  if (k.output.losses)
    r.store(k.output.losses, column, weight * (log(softmax.total) - sum(choose(on_label, softmax.shifted, 0), 1)));
  if (!k.output.gradient) return;
  const Value steepness = choose(too_wide, 1, k.margin_cosine + k.margin_sine * cosine / sine);
  const Value p = softmax.probabilities();
  const Value seed = seed_of(r, k.output.seed, x.type()) * weight * k.scale;
  r.store(k.output.gradient, frame, choose(on_label, (p - 1) * steepness, p) * seed);
}

}  // namespace halfstep::detail::xla
