#pragma once

#include <halfstep/backend/kernels/lanes.hpp>

// Square windows that slide over NHWC images: the patches of a general convolution, and pooling.
namespace halfstep::detail::kernel {

struct Interval {
  Index first, last;

  HALFSTEP_HOST_DEVICE Index size() const { return last - first; }
};

/// One axis of the windows.
struct Slide {
  Index in, out, size, stride, before;

  HALFSTEP_HOST_DEVICE Index start(Index window) const { return window * stride - before; }

  /// The places in a window that lie inside the image.
  HALFSTEP_HOST_DEVICE Interval inside(Index window) const {
    const Index first = least(size, most(0, -start(window)));
    return {first, most(first, least(size, in - start(window)))};
  }

  /// The windows that hold a position.
  HALFSTEP_HOST_DEVICE Interval over(Index position) const {
    return {ceil_div(most(0, position + before - size + 1), stride), least(out, (position + before) / stride + 1)};
  }
};

struct Sliding {
  Index images, channels;
  Slide down, across;

  HALFSTEP_HOST_DEVICE Index area() const { return down.size * across.size; }
  Index inputs() const { return images * down.in * across.in; }
  Index outputs() const { return images * down.out * across.out; }

  /// At a stride of 1, the outputs that an input pixel reached are a mirrored window on the output.
  Sliding reversed() const {
    const auto back = [](const Slide& axis) {
      return Slide{axis.out, axis.in, axis.size, 1, axis.size - 1 - axis.before};
    };
    return {images, channels, back(down), back(across)};
  }

  struct Pixel {
    Index image, y, x;
  };

  HALFSTEP_HOST_DEVICE Pixel input(Index i) const {
    return {i / across.in / down.in, i / across.in % down.in, i % across.in};
  }
  HALFSTEP_HOST_DEVICE Pixel output(Index i) const {
    return {i / across.out / down.out, i / across.out % down.out, i % across.out};
  }
  HALFSTEP_HOST_DEVICE Index input_at(Index image, Index y, Index x) const {
    return ((image * down.in + y) * across.in + x) * channels;
  }
  HALFSTEP_HOST_DEVICE Index output_at(Index image, Index y, Index x) const {
    return ((image * down.out + y) * across.out + x) * channels;
  }
};

/// out[outer, columns, rows] = x[outer, rows, columns], for weights, which are stored in PyTorch's order.
template <class From, class To>
struct TurnWeights {
  using Acc = Wide<From>;
  Index outer, rows, columns;
  const From* x;
  To* out;
  bool accumulate = false;
  /// Elements after each of the `outer` matrices. Those of `out` become zeros.
  Index x_padding = 0, out_padding = 0;

  Index tasks() const { return outer * columns; }
  Index task_size() const { return rows; }

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void run(Index task) const {
    const Index matrix = task / columns, column = task % columns;
    const From* from = x + matrix * (rows * columns + x_padding) + column;
    To* to = out + task * rows + matrix * out_padding;
    if (out_padding > 0 && column == columns - 1) L::template copy<To>(to + rows, nullptr, out_padding);
    L::each(rows, [&](Index i) { write(to[i], from[i * columns]); });
  }

  HALFSTEP_HOST_DEVICE HALFSTEP_INLINE void write(To& to, From value) const {
    if constexpr (std::is_same_v<To, Acc>) {
      to = convert<Acc>(value) + (accumulate ? to : 0);
    } else {
      to = value;
    }
  }
};

/// Lays out each window as a row of [outputs, area, channels].
template <class T>
struct Patches : Sliding {
  using Acc = Wide<T>;
  const T* x;
  T* patches;
  bool mirrored = false;  ///< Whether each window is read from its last pixel to its first.

  Index tasks() const { return images * down.out * down.size; }
  Index task_size() const { return across.out * across.size * channels; }

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void run(Index task) const {
    const Index row = task / down.size, i = task % down.size, y = down.start(row % down.out) + i;
    const Index image = row / down.out, length = across.size * channels;
    for (Index window = 0; window < across.out; ++window) {
      const Interval real = y >= 0 && y < down.in ? across.inside(window) : Interval{0, 0};
      T* to = patches + ((row * across.out + window) * down.size + (mirrored ? down.size - 1 - i : i)) * length;
      if (mirrored) {
        for (Index j = 0; j < across.size; ++j) {
          const bool inside = j >= real.first && j < real.last;
          const T* pixel = inside ? x + input_at(image, y, across.start(window) + j) : nullptr;
          L::copy(to + (across.size - 1 - j) * channels, pixel, channels);
        }
        continue;
      }
      if (real.first > 0) L::template copy<T>(to, nullptr, real.first * channels);
      if (real.last < across.size)
        L::template copy<T>(to + real.last * channels, nullptr, length - real.last * channels);
      if (real.size() == 0) continue;
      L::copy(to + real.first * channels, x + input_at(image, y, across.start(window) + real.first),
              real.size() * channels);
    }
  }
};

/// A GPU's Patches. Zeros fill each row up to a multiple of 8, without which products take several times as long.
template <class T>
struct PaddedPatches : Sliding {
  const T* x;
  T* patches;
  bool mirrored = false;  ///< Whether each window is read from its last pixel to its first.

  HALFSTEP_HOST_DEVICE Index row_length() const { return round_up(area() * channels, 8); }
};

/// What Pool and Unpool do with a window.
enum class Pooling { patches, max, mean_of_window, mean_of_pixels };

/// The first largest of each window, where a NaN wins, or the mean.
template <class T>
struct Pool : Sliding {
  using Acc = Wide<T>;
  Pooling pooling;
  const T* x;
  T* out;
  Acc* places;  ///< Optional: where in its window each largest was.

  Index tasks() const { return outputs(); }
  Index task_size() const { return area() * channels; }

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void run(Index task) const {
    using V = typename L::V;
    const Pixel p = output(task);
    const Interval ys = down.inside(p.y), xs = across.inside(p.x);
    const V count(static_cast<Acc>(pooling == Pooling::mean_of_pixels ? ys.size() * xs.size() : area()));
    for (Index c = 0; c < channels; c += L::width) {
      const Index left = channels - c;
      V sum(0), best(-math::infinity<Acc>()), place(static_cast<Acc>(ys.first * across.size + xs.first));
      for (Index i = ys.first; i < ys.last; ++i) {
        for (Index j = xs.first; j < xs.last; ++j) {
          const V value = L::load(x + input_at(p.image, down.start(p.y) + i, across.start(p.x) + j) + c, left);
          const V here(static_cast<Acc>(i * across.size + j));
          const auto is_number = value == value;  // NOLINT(misc-redundant-expression)
          sum = sum + value;
          place = choose(is_number, choose(value > best, here, place), here);
          best = choose(is_number, choose(value > best, value, best), value);
        }
      }
      L::store(out + task * channels + c, pooling == Pooling::max ? best : sum / count, left);
      if (places) L::store(places + task * channels + c, place, left);
    }
  }
};

/// The backward of Pool and of Patches: each pixel gathers from the windows that hold it.
template <class T>
struct Unpool : Sliding {
  using Acc = Wide<T>;
  Pooling pooling;
  const T* gradient;
  const Acc* places;
  T* out;

  Index tasks() const { return inputs(); }
  Index task_size() const { return area() * channels; }

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void run(Index task) const {
    using V = typename L::V;
    const Pixel p = input(task);
    const Interval ys = down.over(p.y), xs = across.over(p.x);
    for (Index c = 0; c < channels; c += L::width) {
      const Index left = channels - c;
      V sum(0);
      for (Index i = ys.first; i < ys.last; ++i) {
        for (Index j = xs.first; j < xs.last; ++j) {
          const Index at = output_at(p.image, i, j),
                      place = (p.y - down.start(i)) * across.size + p.x - across.start(j);
          V g = L::load(gradient + (pooling == Pooling::patches ? at * area() + place * channels : at) + c, left);
          if (pooling == Pooling::max) {
            g = choose(L::load(places + at + c, left) == V(static_cast<Acc>(place)), g, V(0));
          } else if (pooling != Pooling::patches) {
            const Index real = down.inside(i).size() * across.inside(j).size();
            g = g / V(static_cast<Acc>(pooling == Pooling::mean_of_pixels ? real : area()));
          }
          sum = sum + g;
        }
      }
      L::store(out + task * channels + c, sum, left);
    }
  }
};

}  // namespace halfstep::detail::kernel
