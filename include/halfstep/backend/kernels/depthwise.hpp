#pragma once

#include <halfstep/backend/kernels/sliding.hpp>

#ifdef __NVCC__
#pragma nv_diagnostic push
#pragma nv_diag_suppress 1675  // nvcc does not know `#pragma GCC unroll`, but passes it on.
#endif

// Depthwise convolution, which reads and writes the compute type directly. Its weights are [area, channels].
// Windows of 3 and 5 at strides 1 and 2 go a tile of pixels at a time, so that each value is loaded and widened once
// for all the windows of the tile that hold it. Other windows, and channels that do not fill a vector, go pixel by
// pixel.
namespace halfstep::detail::kernel {

struct DepthwiseTiles : Sliding {
  /// With five weights and a value, eight sums fit AVX2's sixteen registers.
  static constexpr int tile = 8;
  static constexpr Index span = 256;

  HALFSTEP_HOST_DEVICE Index spans() const { return ceil_div(channels, span); }
  HALFSTEP_HOST_DEVICE Interval span_of(Index task) const {
    return {task % spans() * span, least(channels, (task % spans() + 1) * span)};
  }

  /// Calls kernel.tiled<L, size, stride> for whole vectors of channels, if it can, and kernel.plain<L> for the rest.
  HALFSTEP_ANY_LANES
  template <class L, class Kernel>
  HALFSTEP_HOST_DEVICE HALFSTEP_INLINE void cover(const Kernel& kernel, Index row, Interval all) const {
    Interval whole{all.first, all.last - all.size() % L::width};
#ifdef __CUDA_ARCH__
    whole.last = whole.first;  // A GPU has tiles of its own.
#else
    const Index size = across.size, stride = across.stride;
    if (size == 3 && stride == 1) {
      kernel.template tiled<L, 3, 1>(row, whole);
    } else if (size == 3 && stride == 2) {
      kernel.template tiled<L, 3, 2>(row, whole);
    } else if (size == 5 && stride == 1) {
      kernel.template tiled<L, 5, 1>(row, whole);
    } else if (size == 5 && stride == 2) {
      kernel.template tiled<L, 5, 2>(row, whole);
    } else {
      whole.last = whole.first;
    }
#endif
    for (Index c = whole.last; c < all.last; c += L::width) kernel.template plain<L>(row, c, all.last - c);
  }

  /// Prefetches the share of `Rows` rows from `row` on that falls to one vector of channels in a tile of `Pixels`.
  HALFSTEP_ANY_LANES
  template <class L, int Pixels, class T>
  HALFSTEP_HOST_DEVICE HALFSTEP_INLINE void prefetch(const T* base, Index row, Index pixel, Index channel) const {
    constexpr Index line = 64 / sizeof(T);
    HALFSTEP_UNROLL
    for (Index i = 0; i < Pixels * L::width; i += line)
      L::prefetch(base, row + pixel * channels + channel * Pixels + i);
  }
};

/// The convolution, or `Backward`, the input's gradient from the output's. A task is a row of the result.
template <class T, bool Backward>
struct Depthwise : DepthwiseTiles {
  using Acc = Wide<T>;
  const T* from;
  const Acc* weights;
  T* to;

  HALFSTEP_HOST_DEVICE static Index sources(const Slide& axis) { return Backward ? axis.out : axis.in; }
  HALFSTEP_HOST_DEVICE static Index results(const Slide& axis) { return Backward ? axis.in : axis.out; }
  Index tasks() const { return images * results(down) * spans(); }
  Index task_size() const { return results(across) * least(channels, span) * down.size; }

  /// The positions that a result reads.
  HALFSTEP_HOST_DEVICE static Interval reads(const Slide& axis, Index result) {
    if (Backward) return axis.over(result);
    return {axis.start(result) + axis.inside(result).first, axis.start(result) + axis.inside(result).last};
  }
  HALFSTEP_HOST_DEVICE static Index tap(const Slide& axis, Index result, Index source) {
    return Backward ? result - axis.start(source) : source - axis.start(result);
  }

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void run(Index task) const {
    cover<typename L::Narrow>(*this, task / spans(), span_of(task));
  }

  HALFSTEP_ANY_LANES
  template <class L, int Size, int Stride>
  HALFSTEP_HOST_DEVICE void tiled(Index row, Interval part) const {
    using V = typename L::V;
    constexpr int reach = Backward ? (tile + Size - 2) / Stride + 1 : (tile - 1) * Stride + Size;
    constexpr int down_step = Backward ? 1 : Stride, pixels = Backward ? tile / Stride : tile * Stride;
    const Index y = row % results(down), width = results(across), line = sources(across) * channels;
    const Index image = row / results(down) * sources(down) * line;
    const Interval ys = reads(down, y);
    // Backward, a tile starts where a window does, so that the same taps meet the same pixels in each.
    for (Index x = Backward ? -(across.before % Stride) : 0; x < width; x += tile) {
      const Index source = Backward ? (x + across.before - (Size - 1)) / Stride : across.start(x);
      const Interval real{-source, sources(across) - source};
      for (Index c = part.first; c < part.last; c += L::width) {
        for (Index i = 0; i < down_step; ++i) prefetch<L, pixels>(from, image + (ys.last + i) * line, source, c);
        prefetch<L, tile>(to, (row + 1) * width * channels, x, c);
        V sums[tile];
        HALFSTEP_UNROLL
        for (int t = 0; t < tile; ++t) sums[t] = V(0);
        for (Index i = ys.first; i < ys.last; ++i) {
          const Acc* taps = weights + tap(down, y, i) * Size * channels + c;
          V w[Size];
          HALFSTEP_UNROLL
          for (int k = 0; k < Size; ++k) w[k] = L::load(taps + k * channels, L::width);
          Index at = image + i * line + source * channels + c;
          HALFSTEP_UNROLL
          for (int s = 0; s < reach; ++s, at += channels) {
            if (s < real.first || s >= real.last) continue;
            const V value = L::load(from + at, L::width);
            HALFSTEP_UNROLL
            for (int t = 0; t < tile; ++t) {
              const int k = Backward ? t + Size - 1 - s * Stride : s - t * Stride;
              if (k >= 0 && k < Size) sums[t] = multiply_add(value, w[k], sums[t]);
            }
          }
        }
        Index at = (row * width + x) * channels + c;
        HALFSTEP_UNROLL
        for (int t = 0; t < tile; ++t, at += channels) {
          if (x + t >= 0 && x + t < width) L::store(to + at, sums[t], L::width);
        }
      }
    }
  }

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void plain(Index row, Index c, Index left) const {
    const Index y = row % results(down), top = row / results(down) * sources(down);
    const Interval ys = reads(down, y);
    for (Index x = 0; x < results(across); ++x) {
      const Interval xs = reads(across, x);
      typename L::V sum(0);
      for (Index i = ys.first; i < ys.last; ++i) {
        for (Index j = xs.first; j < xs.last; ++j) {
          const Index place = tap(down, y, i) * across.size + tap(across, x, j);
          sum = multiply_add(L::load(from + ((top + i) * sources(across) + j) * channels + c, left),
                             L::load(weights + place * channels + c, left), sum);
        }
      }
      L::store(to + (row * results(across) + x) * channels + c, sum, left);
    }
  }
};

/// The weights' gradient from each band of output rows, into [bands, area, channels].
template <class T>
struct DepthwiseWeights : DepthwiseTiles {
  using Acc = Wide<T>;
  const T *x, *gradient;
  Acc* partial;
  Index band_pixels;  ///< Enough that the partial sums are few beside them.

  HALFSTEP_HOST_DEVICE Index band() const { return ceil_div(band_pixels, across.out); }
  Index bands() const { return ceil_div(images * down.out, band()); }
  Index tasks() const { return bands() * spans(); }
  Index task_size() const { return band() * across.out * least(channels, span) * down.size; }

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void run(Index task) const {
    const Index first = task / spans() * band();
    const Interval part = span_of(task);
    for (Index place = 0; place < area(); ++place)
      L::each(part.size(), [&](Index c) { sums_of(first)[place * channels + part.first + c] = 0; });
    for (Index row = first; row < least(first + band(), images * down.out); ++row)
      cover<typename L::Narrow>(*this, row, part);
  }

  HALFSTEP_HOST_DEVICE Acc* sums_of(Index row) const { return partial + row / band() * area() * channels; }

  HALFSTEP_ANY_LANES
  template <class L, int Size, int Stride>
  HALFSTEP_HOST_DEVICE void tiled(Index row, Interval part) const {
    using V = typename L::V;
    const Index y = row % down.out, line = across.in * channels, top = input_at(row / down.out, down.start(y), 0);
    const Interval ys = down.inside(y);
    Acc* const all = sums_of(row);
    for (Index window = 0; window < across.out; window += tile) {
      const Index source = across.start(window), windows = across.out - window;
      const Interval real{-source, across.in - source};
      for (Index c = part.first; c < part.last; c += L::width) {
        V g[tile];
        Index from = (row * across.out + window) * channels + c;
        HALFSTEP_UNROLL
        for (int t = 0; t < tile; ++t, from += channels) g[t] = t < windows ? L::load(gradient + from, L::width) : V(0);
        if (spans() == 1) {
          for (Index i = 0; i < Stride; ++i) prefetch<L, tile * Stride>(x, top + (Size + i) * line, source, c);
          prefetch<L, tile>(gradient, (row + 1) * across.out * channels, window, c);
        } else if (c * sizeof(T) % 64 == 0) {
          for (Index i = 0; i < Stride; ++i)
            prefetch_down<L, tile * Stride>(x, top + (Size + i) * line + source * channels + c);
          prefetch_down<L, tile>(gradient, ((row + 1) * across.out + window) * channels + c);
        }
        for (Index i = ys.first; i < ys.last; ++i) {
          Acc* const taps = all + i * Size * channels + c;
          V sums[Size];
          HALFSTEP_UNROLL
          for (int k = 0; k < Size; ++k) sums[k] = L::load(taps + k * channels, L::width);
          Index at = top + i * line + source * channels + c;
          HALFSTEP_UNROLL
          for (int s = 0; s < (tile - 1) * Stride + Size; ++s, at += channels) {
            if (s < real.first || s >= real.last) continue;
            const V value = L::load(x + at, L::width);
            HALFSTEP_UNROLL
            for (int t = 0; t < tile; ++t) {
              const int k = s - t * Stride;
              if (k >= 0 && k < Size) sums[k] = multiply_add(value, g[t], sums[k]);
            }
          }
          HALFSTEP_UNROLL
          for (int k = 0; k < Size; ++k) L::store(taps + k * channels, sums[k], L::width);
        }
      }
    }
  }

  /// A band stays within its span, so it fetches only those channels of the next row.
  HALFSTEP_ANY_LANES
  template <class L, int Pixels>
  HALFSTEP_HOST_DEVICE HALFSTEP_INLINE void prefetch_down(const T* base, Index at) const {
    for (int i = 0; i < Pixels; ++i) L::prefetch(base, at + i * channels);
  }

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void plain(Index row, Index c, Index left) const {
    const Index image = row / down.out, y = row % down.out;
    const Interval ys = down.inside(y);
    for (Index i = ys.first; i < ys.last; ++i) {
      for (Index j = 0; j < across.size; ++j) {
        Acc* const tap = sums_of(row) + (i * across.size + j) * channels + c;
        auto sum = L::load(tap, left);
        for (Index window = 0; window < across.out; ++window) {
          const Index source = across.start(window) + j;
          if (source < 0 || source >= across.in) continue;
          sum = multiply_add(L::load(x + input_at(image, down.start(y) + i, source) + c, left),
                             L::load(gradient + output_at(image, y, window) + c, left), sum);
        }
        L::store(tap, sum, left);
      }
    }
  }
};

}  // namespace halfstep::detail::kernel

#ifdef __NVCC__
#pragma nv_diagnostic pop
#endif
