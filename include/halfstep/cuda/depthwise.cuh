#pragma once

#include <halfstep/cuda/channel_totals.cuh>
#include <halfstep/cuda/depthwise_bands.cuh>

// Depthwise convolutions with the usual windows. A thread has four bytes of channels and a few windows side by side,
// and walks down a band of the image. The weights and the rows that the windows overlap stay in its registers, so it
// reads each row once, and a turn ahead of its use.
namespace halfstep::detail::cuda {

template <class T, int Size>
struct Taps {
  Pixel<T> at[Size][Size];

  /// From [area, channels].
  __device__ Taps(const float* weights, int channels, bool mirrored) {
    const Index step = mirrored ? -channels : channels;
    if (mirrored) weights += (Size * Size - 1) * channels;
#pragma unroll
    for (int i = 0; i < Size * Size; ++i) at[i / Size][i % Size] = load_pack<thread_channels<T>>(weights + i * step);
  }
};

template <class V, int Count>
__device__ HALFSTEP_INLINE void clear(V (&values)[Count]) {
#pragma unroll
  for (V& value : values) value = V(0);
}

/// Makes room for a new first row.
template <class V, int Rows, int Count>
__device__ HALFSTEP_INLINE void move_down(V (&rows)[Rows][Count]) {
#pragma unroll
  for (int i = (Rows - 1) * Count - 1; i >= 0; --i) rows[i / Count + 1][i % Count] = rows[i / Count][i % Count];
}

/// How many blocks should fit the registers of a multiprocessor, with no spill.
template <int Size, int Stride = 1>
inline constexpr int depthwise_blocks = Size == 3 ? 6 - Stride : 3;

/// The forward pass. At a stride of 1, the backward pass is the same with mirrored weights.
template <class T, int Size, int Stride>
__global__ void __launch_bounds__(block_threads, depthwise_blocks<Size, Stride>)
    convolve_channels(const Windows<const T, T> w, const Bands bands, const float* weights, bool mirrored) {
  constexpr int depth = overlap<Size, Stride>;
  await_inputs();
  Digits thread{blockIdx.x * block_threads + threadIdx.x};
  const int channel = thread.next(w.inputs.channels / thread_channels<T>) * thread_channels<T>;
  if (thread.rest >= bands.count()) return;
  const Bands::Place at = bands.place(thread.rest);
  BandReader<T, Size, Stride> reader(w, at, channel);
  const Columns<T, window_tile> target(w.outputs, at.image, at.left, channel, at.bottom);
  const Taps<T, Size> taps(weights + channel, w.inputs.channels, mirrored);
  Pixel<T> sums[depth][window_tile];
#pragma unroll
  for (auto& row : sums) clear(row);
  int last = reader.window() - (depth - 1);  // The row of windows that the step completes.
#pragma unroll 1
  for (; reader.has_step() && last < at.bottom; ++last) {
    move_down(sums);
    clear(sums[0]);
    reader.step([&](const Pixel<T>& pixel, int d, int i, int t, int j) {
      sums[d][t] = multiply_add(pixel, taps.at[i][j], sums[d][t]);
    });
    if (last >= at.top) target.write(last, sums[depth - 1]);
  }
#pragma unroll 1
  for (; last < at.bottom; ++last) {
    move_down(sums);
    clear(sums[0]);
    if (last >= at.top) target.write(last, sums[depth - 1]);
  }
}

/// The backward pass at a stride of 2. The bands are of squares of 2 x 2 pixels that start where windows do, so that
/// the same taps meet the same pixels in each.
template <class T, int Size>
__global__ void __launch_bounds__(block_threads, depthwise_blocks<Size>)
    spread_channels(const Windows<T, const T> w, const Bands bands, const float* weights) {
  constexpr int depth = overlap<Size, 2>;
  using Source = Columns<const T, window_tile + depth - 1>;
  await_inputs();
  Digits thread{blockIdx.x * block_threads + threadIdx.x};
  const int channel = thread.next(w.inputs.channels / thread_channels<T>) * thread_channels<T>;
  if (thread.rest >= bands.count()) return;
  const Bands::Place at = bands.place(thread.rest);
  const int top = at.top + w.above / 2, bottom = at.bottom + w.above / 2, left = at.left + w.left / 2;
  const Source source(w.outputs, at.image, left - (depth - 1), channel, bottom);
  const Columns<T, 2 * window_tile> target(w.inputs, at.image, 2 * left - w.left, channel, w.inputs.height);
  typename Source::Row rows[depth + 1];  // The next, and then those of the windows over a square, going up.
#pragma unroll
  for (int d = 0; d < depth; ++d) rows[d] = source.read(top - d);
  const Taps<T, Size> taps(weights + channel, w.inputs.channels, false);
#pragma unroll 1
  for (int window = top; window < bottom; ++window) {
#pragma unroll
    for (int d = depth; d > 0; --d) rows[d] = rows[d - 1];
    rows[0] = source.read(window + 1);
#pragma unroll
    for (int phase = 0; phase < 2; ++phase) {
      Pixel<T> sums[2 * window_tile];
      clear(sums);
#pragma unroll
      for (int i = phase; i < Size; i += 2) {
#pragma unroll
        for (int use = 0; use < window_tile * Size; ++use) {
          const int t = use / Size, j = use % Size;
          Pixel<T>& sum = sums[2 * t + j % 2];
          sum = multiply_add(rows[1 + i / 2][t + depth - 1 - j / 2], taps.at[i][j], sum);
        }
      }
      if (const int y = 2 * window + phase - w.above; target.has(y)) target.write(y, sums);
    }
  }
}

inline constexpr int weight_team = 16, weight_teams = block_threads / weight_team;

/// Each team of a block has a band of the same few channels. The block leaves their sums in a row of `partial`.
template <class T, int Size, int Stride>
__global__ void __launch_bounds__(block_threads, depthwise_blocks<Size, Stride> - 1)
    convolve_for_weights(const Windows<const T, const T> w, const Bands bands, float* partial) {
  constexpr int depth = overlap<Size, Stride>, area = Size * Size, span = weight_team * thread_channels<T>;
  await_inputs();
  Digits block{blockIdx.x};
  const int channels = w.inputs.channels;
  const int channel = block.next(ceil_div(channels, span)) * span + static_cast<int>(threadIdx.x) * thread_channels<T>;
  const std::uint32_t band = block.rest * weight_teams + threadIdx.y;
  Pixel<T> sums[area];
  clear(sums);
  if (channel < channels && band < bands.count()) {
    const Bands::Place at = bands.place(band);
    BandReader<T, Size, Stride> reader(w, at, channel);
    const Columns<const T, window_tile> source(w.outputs, at.image, at.left, channel, at.bottom);
    auto next = source.read(reader.window());
    Pixel<T> gradients[depth][window_tile];
#pragma unroll
    for (int d = 0; d < depth - 1; ++d) {
      const int window = reader.window() - 1 - d;
      const auto row = source.read(window < at.top ? -1 : window);
#pragma unroll
      for (int t = 0; t < window_tile; ++t) gradients[d][t] = row[t];
    }
#pragma unroll 1
    while (reader.has_step()) {
      move_down(gradients);
#pragma unroll
      for (int t = 0; t < window_tile; ++t) gradients[0][t] = next[t];
      next = source.read(reader.window() + 1);
      reader.step([&](const Pixel<T>& pixel, int d, int i, int t, int j) {
        sums[i * Size + j] = multiply_add(pixel, gradients[d][t], sums[i * Size + j]);
      });
    }
  }

  __shared__ Pixel<T> all[weight_teams][area][weight_team];
#pragma unroll
  for (int tap = 0; tap < area; ++tap) all[threadIdx.y][tap][threadIdx.x] = sums[tap];
  __syncthreads();
  for (int tap = static_cast<int>(threadIdx.y); channel < channels && tap < area; tap += weight_teams) {
    Pixel<T> sum(0);
#pragma unroll
    for (const auto& team : all) sum = sum + team[tap][threadIdx.x];
    store_pack(partial + (Index{block.rest} * area + tap) * channels + channel, sum);
  }
}

/// Calls f<Size, Stride>() if these kernels serve the windows.
template <class T, class F>
bool with_usual_window(const kernel::Sliding& s, const F& f) {
  if constexpr (std::is_same_v<Wide<T>, float>) {
    if (s.channels == 0 || s.channels % thread_channels<T> != 0) return false;
    if (most(s.inputs(), s.outputs()) * s.channels >= Index{1} << 31) return false;
    const auto with = [&]<int Size, int Stride>() {
      return s.across.size == Size && s.across.stride == Stride && (f.template operator()<Size, Stride>(), true);
    };
    return with.template operator()<3, 1>() || with.template operator()<3, 2>() || with.template operator()<5, 1>() ||
           with.template operator()<5, 2>();
  } else {
    return false;
  }
}

template <class In, class Out>
Windows<In, Out> windows_of(const kernel::Sliding& s, In* inputs, Out* outputs) {
  const auto narrow = [](Index size) { return static_cast<int>(size); };
  return {{inputs, narrow(s.down.in), narrow(s.across.in), narrow(s.channels)},
          {outputs, narrow(s.down.out), narrow(s.across.out), narrow(s.channels)},
          narrow(s.down.before),
          narrow(s.across.before)};
}

template <class T, bool Backward>
void execute(Backend& backend, const kernel::Depthwise<T, Backward>& k) {
  const auto tiled = [&]<int Size, int Stride>() {
    const Index threads = k.channels / thread_channels<T>;
    const auto grid = [&](const Bands& bands) { return Grid{ceil_div(bands.count() * threads, block_threads)}; };
    if constexpr (Backward && Stride == 2) {
      const auto squares = [](const kernel::Slide& axis) { return ceil_div(axis.in + axis.before % 2, 2); };
      const Bands bands(k.images, squares(k.down), squares(k.across), threads);
      start(backend, grid(bands), spread_channels<T, Size>, windows_of(k, k.to, k.from), bands, k.weights);
    } else {
      const kernel::Sliding s = Backward ? k.reversed() : static_cast<const kernel::Sliding&>(k);
      const Bands bands(s.images, s.down.out, s.across.out, threads);
      start(backend, grid(bands), convolve_channels<T, Size, Stride>, windows_of(s, k.from, k.to), bands, k.weights,
            Backward);
    }
  };
  if (!with_usual_window<T>(k, tiled)) execute_body(backend, k);
}

template <class T>
void execute(Backend& backend, const kernel::DepthwiseTotals<T>& k) {
  using A = Wide<T>;
  kernel::DepthwiseWeights<T> pass = k.pass;
  const Index size = pass.area() * pass.channels;
  Index parts = 0;
  Buffer<A> partial;
  const auto tiled = [&]<int Size, int Stride>() {
    const Index threads = pass.channels / thread_channels<T>;
    const Bands bands(pass.images, pass.down.out, pass.across.out, threads);
    parts = ceil_div(bands.count(), weight_teams);
    // A smaller batch has shorter bands, and must not need more memory than the planned one.
    partial = Buffer<A>(backend, ceil_div(bands.most_count(), weight_teams) * size, Purpose::workspace);
    start(backend, {parts * ceil_div(threads, weight_team), dim3(weight_team, weight_teams)},
          convolve_for_weights<T, Size, Stride>, windows_of(pass, pass.x, pass.gradient), bands, partial.data());
  };
  if (!with_usual_window<T>(pass, tiled)) {
    parts = pass.bands();
    partial = Buffer<A>(backend, parts * size, Purpose::workspace);
    pass.partial = partial.data();
    execute_body(backend, pass);
  }
  execute(backend,
          TurnedTotals<A>{{{parts, size}, partial.data(), nullptr, nullptr}, pass.channels, k.out, k.accumulate});
}

}  // namespace halfstep::detail::cuda
