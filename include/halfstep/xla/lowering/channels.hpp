#pragma once

#include <halfstep/backend/kernels/batch_norm.hpp>
#include <halfstep/backend/kernels/channels.hpp>
#include <halfstep/xla/lowering/norms.hpp>

// BatchNorm, and the other kernels on [groups, rows, channels]. They put each total in its first block.
namespace halfstep::detail::xla {

inline Dims shape_of(const kernel::ColumnBlocks& k) { return {k.groups, k.rows, k.width}; }

inline void store_group_sums(Recorder& r, Array partial, const kernel::ColumnBlocks& k, Value terms) {
  r.store(partial, {k.groups, k.blocks(), k.width}, resize(sum(terms, 1), 1, k.blocks()));
}

template <class T>
void lower(Recorder& r, const kernel::BlockMoments<T>& k) {
  if (k.rows == 0) return;
  const Value x = r.load(k.x, {k.rows, k.width});
  const Value centre = mean(x, 0);
  const Value centred = x - centre;
  r.store(k.partial, {2, k.width}, r.unite(concatenate({centre, sum(centred * centred, 0)}, 0)));
}

template <class A>
void lower(Recorder& r, const kernel::JoinMoments<A>& k) {
  r.store(k.partial, {2, k.width}, r.read(k.parts, {2, k.width}));
}

template <class A>
void lower(Recorder& r, const kernel::ChannelStatistics<A>& k) {
  const Dims row{k.size};
  const Value centre = r.read(k.moments ? k.moments : k.running_mean, row);
  const Value variance = k.moments ? r.read(k.moments + k.size, row) / k.count : r.read(k.running_variance, row);
  r.store(k.out, row, centre);
  r.store(k.out + k.size, row, k.moments ? variance * (k.count / (k.count - 1)) : variance);
  r.store(k.out + 2 * k.size, row, 1 / sqrt(variance + k.epsilon));
}

/// What BatchNorm's passes share.
struct NormTerms {
  template <class T>
  NormTerms(Recorder& r, const kernel::Normalized<T>& k)
      : inverse(r.read(k.statistics + 2 * k.width, {k.width})),
        scale(r.load(k.weight, {k.width}) * inverse),
        shift(r.load(k.bias, {k.width})),
        distance(r.load(k.x, shape_of(k))) {
    distance = distance - r.read(k.statistics, {k.width});
  }

  Value result() const { return distance * scale + shift; }

  Value inverse, scale, shift, distance;
};

template <class T>
void lower(Recorder& r, const kernel::BatchNorm<T>& k) {
  Value z = NormTerms(r, k).result();
  if (k.shortcut) z = z + r.load(k.shortcut, shape_of(k));
  const Value value = k.activate(z).value;
  r.store(k.out, shape_of(k), value);
  if (k.partial) store_group_sums(r, k.partial, k, value);
}

template <class T>
void lower(Recorder& r, const kernel::BlockGradients<T>& k) {
  const Dims shape = shape_of(k);
  if (shape.elements() == 0) return;
  const NormTerms terms(r, k);
  Value g = r.load(k.gradient, shape);
  if (k.gate) {
    g = g * r.load(k.gate, shape.with(1, 1));
    g = g + r.load(k.mean_gradient, shape.with(1, 1)) / static_cast<double>(k.rows);
  }
  g = g * k.activate(terms.result()).slope;
  r.store(k.partial, {2, k.width},
          concatenate({sum(sum(g, 1), 0), sum(sum(g * terms.distance, 1), 0) * terms.inverse}, 0));
  if (k.inner) r.store(k.inner, shape, g);
}

template <class T>
void lower(Recorder& r, const kernel::BatchNormBackward<T>& k) {
  const NormTerms terms(r, k);
  Value g = r.load(k.gradient, shape_of(k));
  if (k.sums) {
    const Value means = r.read(k.sums, {2, k.width}) / static_cast<double>(k.rows * k.groups);
    const Value tilt = slice(means, 0, 1, 1) * terms.inverse;
    g = g - (terms.distance * tilt + slice(means, 0, 0, 1));
  }
  r.store(k.out, shape_of(k), g * terms.scale);
}

template <class A>
void lower(Recorder& r, const kernel::Blend<A>& k) {
  const Value kept = r.read(k.old, {k.size}) * (1 - k.share);
  r.store(k.out, {k.size}, kept + r.read(k.fresh, {k.size}) * k.share);
}

template <class T>
void lower(Recorder& r, const kernel::ChannelSums<T>& k) {
  const Value x = r.load(k.x, shape_of(k));
  store_group_sums(r, k.partial, k, k.other ? x * r.load(k.other, shape_of(k)) : x);
}

template <class T>
void lower(Recorder& r, const kernel::ChannelAffine<T>& k) {
  const Dims shape = shape_of(k);
  Value x = k.x ? r.load(k.x, shape) : constant(r.program, type_of<Wide<T>>(), 0, shape);
  if (k.x && k.factor) x = x * r.load(k.factor, shape.with(1, 1));
  if (k.term) x = x + r.load(k.term, shape.with(1, 1)) * k.share;
  r.store(k.out, shape, x);
}

}  // namespace halfstep::detail::xla
