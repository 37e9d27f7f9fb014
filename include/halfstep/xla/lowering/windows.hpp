#pragma once

#include <halfstep/backend/kernels/depthwise.hpp>
#include <halfstep/backend/kernels/sliding.hpp>
#include <halfstep/xla/lowering/reductions.hpp>

// Convolutions and pooling. A tap is one place in all the windows, which is a strided slice of the images.
namespace halfstep::detail::xla {

inline Dims input_shape(const kernel::Sliding& k) { return {k.images, k.down.in, k.across.in, k.channels}; }
inline Dims output_shape(const kernel::Sliding& k) { return {k.images, k.down.out, k.across.out, k.channels}; }
inline Dims patches_shape(const kernel::Sliding& k) { return output_shape(k).splice(3, 3, {k.area()}); }

/// How much of an axis its windows cover, with the padding.
inline Index reach_of(const kernel::Slide& axis) { return (axis.out - 1) * axis.stride + axis.size; }

inline std::vector<Value> taps_of(const kernel::Sliding& k, Value x, double fill = 0) {
  x = pad(x, 1, k.down.before, reach_of(k.down) - k.down.before - k.down.in, 0, fill);
  x = pad(x, 2, k.across.before, reach_of(k.across) - k.across.before - k.across.in, 0, fill);
  std::vector<Value> taps;
  for (Index i = 0; i < k.down.size; ++i) {
    const Value rows = slice(x, 1, i, k.down.out, k.down.stride);
    for (Index j = 0; j < k.across.size; ++j) taps.push_back(slice(rows, 2, j, k.across.out, k.across.stride));
  }
  return taps;
}

/// [images, height, width, area, channels]
inline Value stacked(std::vector<Value> taps) {
  for (Value& tap : taps) tap = reshape(tap, tap.shape().splice(3, 3, {1}));
  return concatenate(taps, 3);
}

/// The backward pass of `taps_of`, from the gradient of each tap.
inline Value sum_taps(const kernel::Sliding& k, const std::function<Value(Index place)>& gradient_of) {
  const auto put_back = [](Value g, int axis, const kernel::Slide& slide, Index place) {
    const Index first = place - slide.before;
    return pad(g, axis, first, slide.in - first - (slide.out - 1) * slide.stride - 1, slide.stride - 1);
  };
  Value total;
  for (Index i = 0; i < k.down.size; ++i) {
    Value row;
    for (Index j = 0; j < k.across.size; ++j) {
      const Value part = put_back(gradient_of(i * k.across.size + j), 2, k.across, j);
      row = j == 0 ? part : row + part;
    }
    row = put_back(row, 1, k.down, i);
    total = i == 0 ? row : total + row;
  }
  return total;
}

/// [1, height, width, area, 1]: 1 where a tap lies inside the image.
inline Value real_pixels(Recorder& r, const kernel::Sliding& k, Type type) {
  return stacked(taps_of(k, constant(r.program, type, 1, {1, k.down.in, k.across.in, 1})));
}

inline Value window_sizes(Recorder& r, const kernel::Sliding& k, kernel::Pooling pooling, Type type) {
  if (pooling != kernel::Pooling::mean_of_pixels) return static_cast<double>(k.area());
  return reshape(sum(real_pixels(r, k, type), 3), {1, k.down.out, k.across.out, 1});
}

template <class From, class To>
void lower(Recorder& r, const kernel::TurnWeights<From, To>& k) {
  require(k.x_padding == 0 && k.out_padding == 0, "convolution: xla does not pad weights");
  const Dims shape{k.outer, k.columns, k.rows};
  const Value turned = transpose(r.load(k.x, {k.outer, k.rows, k.columns}), {0, 2, 1});
  r.store(k.out, shape, k.accumulate ? turned + r.load(k.out, shape) : turned);
}

template <class T>
void lower(Recorder& r, const kernel::Patches<T>& k) {
  if (k.images == 0) return;
  std::vector<Value> taps = taps_of(k, r.share(r.read(k.x, input_shape(k))));
  if (k.mirrored) std::reverse(taps.begin(), taps.end());
  r.store(k.patches, patches_shape(k), stacked(taps));
}

template <class T>
void lower(Recorder& r, const kernel::Pool<T>& k) {
  if (k.images == 0) return;
  const Value x = r.share(r.load(k.x, input_shape(k)));
  const Dims shape = output_shape(k);
  if (k.pooling != kernel::Pooling::max) {
    const Value total = reshape(sum(stacked(taps_of(k, x)), 3), shape);
    return r.store(k.out, shape, total / window_sizes(r, k, k.pooling, x.type()));
  }
  const Value windows = stacked(taps_of(k, x, minus_infinity));
  const Value top = largest_or_nan(windows, 3);
  r.store(k.out, shape, top);
  if (!k.places) return;
  // Padding must not win a window of minus infinity.
  const Value ranked = choose(top == minus_infinity, real_pixels(r, k, x.type()), windows);
  r.store(k.places, shape, place_of_largest(ranked, 3));
}

template <class T>
void lower(Recorder& r, const kernel::Unpool<T>& k) {
  using kernel::Pooling;
  if (k.images == 0) return;
  const Dims shape = output_shape(k);
  Value g = r.share(r.load(k.gradient, k.pooling == Pooling::patches ? patches_shape(k) : shape));
  if (k.pooling != Pooling::patches && k.pooling != Pooling::max) g = g / window_sizes(r, k, k.pooling, g.type());
  const auto gradient_of = [&](Index place) {
    if (k.pooling == Pooling::patches) return reshape(slice(g, 3, place, 1), shape);
    return k.pooling == Pooling::max ? choose(r.read(k.places, shape) == static_cast<double>(place), g, 0) : g;
  };
  r.store(k.out, input_shape(k), sum_taps(k, gradient_of));
}

template <class T, bool Backward>
void lower(Recorder& r, const kernel::Depthwise<T, Backward>& k) {
  if (k.images == 0) return;
  const Value weights = r.read(k.weights, {k.area(), k.channels});
  const Value x = r.share(r.load(k.from, Backward ? output_shape(k) : input_shape(k)));
  if (Backward)
    return r.store(k.to, input_shape(k), sum_taps(k, [&](Index place) { return x * slice(weights, 0, place, 1); }));
  const std::vector<Value> taps = taps_of(k, x);
  Value total = taps[0] * slice(weights, 0, 0, 1);
  for (Index place = 1; place < k.area(); ++place) total = total + taps[place] * slice(weights, 0, place, 1);
  r.store(k.to, output_shape(k), total);
}

template <class T>
void lower(Recorder& r, const kernel::DepthwiseWeights<T>& k) {
  if (k.images == 0) return;
  const Value g = r.share(r.load(k.gradient, output_shape(k)));
  std::vector<Value> sums = taps_of(k, r.share(r.load(k.x, input_shape(k))));
  for (Value& tap : sums) tap = sum(reshape(tap * g, {k.outputs(), k.channels}), 0);
  r.store(k.partial, {k.area(), k.channels}, concatenate(sums, 0));
}

}  // namespace halfstep::detail::xla
