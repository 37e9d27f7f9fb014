#pragma once

#include <halfstep/cuda/column_sums.cuh>

// The usual depthwise windows, where a thread has four channels of a tile of pixels, and a convolution's patches.
namespace halfstep::detail::cuda {

using Four = Pack<float, 4>;
inline constexpr int pixel_tile = kernel::DepthwiseTiles::tile;

/// `Count` pixels of a row from `first` on, with zeros outside it.
template <int Count, class T>
__device__ HALFSTEP_INLINE void read_pixels(Stored<T, 4> (&pixels)[Count], const T* row, int first, int length,
                                            int channels) {
#pragma unroll
  for (int s = 0; s < Count; ++s) {
    const bool real = first + s >= 0 && first + s < length;
    pixels[s] = real ? Stored<T, 4>::read(row + (first + s) * channels) : Stored<T, 4>{};
  }
}

template <class T, bool Backward, int Size, int Stride>
__global__ void __launch_bounds__(block_threads) convolve_channels(const kernel::Depthwise<T, Backward> k, int tiles) {
  constexpr int reach = Backward ? (pixel_tile + Size - 2) / Stride + 1 : (pixel_tile - 1) * Stride + Size;
  await_inputs();
  Digits item{blockIdx.x * block_threads + threadIdx.x};
  const auto channels = static_cast<int>(k.channels), width = static_cast<int>(k.results(k.across));
  const auto left = static_cast<int>(k.across.before), above = static_cast<int>(k.down.before);
  const int c = 4 * item.next(channels / 4);
  // Backward, a tile starts where a window does, so that the same taps meet the same pixels in each.
  const int x = item.next(tiles) * pixel_tile - (Backward ? left % Stride : 0), y = item.next(k.results(k.down));
  if (item.rest >= k.images) return;
  const auto height = static_cast<int>(k.sources(k.down)), length = static_cast<int>(k.sources(k.across));
  const int first = Backward ? (x + left - (Size - 1)) / Stride : x * Stride - left;
  Four sums[pixel_tile];
#pragma unroll
  for (Four& sum : sums) sum = Four(0);
#pragma unroll 1
  for (int tap = Backward ? (y + above) % Stride : 0; tap < Size; tap += Backward ? Stride : 1) {
    const int source = Backward ? (y + above - tap) / Stride : y * Stride - above + tap;
    if (source < 0 || source >= height) continue;
    Stored<T, 4> pixels[reach];
    read_pixels(pixels, k.from + (Index{item.rest} * height + source) * length * channels + c, first, length, channels);
    Four weights[Size];
#pragma unroll
    for (int j = 0; j < Size; ++j) weights[j] = load_pack<4>(k.weights + (tap * Size + j) * channels + c);
#pragma unroll
    for (int s = 0; s < reach; ++s) {
      const Four value = pixels[s].widened();
#pragma unroll
      for (int t = 0; t < pixel_tile; ++t) {
        const int j = Backward ? t + Size - 1 - s * Stride : s - t * Stride;
        if (j >= 0 && j < Size) sums[t] = multiply_add(value, weights[j], sums[t]);
      }
    }
  }
  T* const row = k.to + (Index{item.rest} * k.results(k.down) + y) * width * channels + c;
#pragma unroll
  for (int t = 0; t < pixel_tile; ++t) {
    if (x + t >= 0 && x + t < width) store_pack(row + (x + t) * channels, sums[t]);
  }
}

/// A block has one row of the window, for some channels of a band. Its teams share the band's tiles.
template <class T, int Size, int Stride>
__global__ void __launch_bounds__(sum_threads) convolve_for_weights(const kernel::DepthwiseWeights<T> k) {
  await_inputs();
  Digits block{blockIdx.x};
  const auto channels = static_cast<int>(k.channels), width = static_cast<int>(k.across.out);
  const int tap = block.next(Size), team = static_cast<int>(blockDim.x);
  const int c = 4 * (block.next(ceil_div(channels / 4, team)) * team + static_cast<int>(threadIdx.x));
  const int tiles = (width + pixel_tile - 1) / pixel_tile;
  const Index top = block.rest * k.band(), items = least(k.band(), k.images * k.down.out - top) * tiles;
  Four sums[Size];
#pragma unroll
  for (Four& sum : sums) sum = Four(0);
  for (std::uint32_t i = threadIdx.y; c < channels && i < items; i += blockDim.y) {
    Digits item{static_cast<std::uint32_t>(top * tiles) + i};
    const int x = item.next(tiles) * pixel_tile, y = item.next(k.down.out);
    const Index source = k.down.start(y) + tap;
    if (source < 0 || source >= k.down.in) continue;
    Stored<T, 4> gradients[pixel_tile], pixels[(pixel_tile - 1) * Stride + Size];
    read_pixels(gradients, k.gradient + k.output_at(item.rest, y, 0) + c, x, width, channels);
    read_pixels(pixels, k.x + k.input_at(item.rest, source, 0) + c, static_cast<int>(k.across.start(x)),
                static_cast<int>(k.across.in), channels);
#pragma unroll
    for (int at = 0; at < pixel_tile * Size; ++at) {
      const int t = at / Size, j = at % Size;
      sums[j] = multiply_add(pixels[t * Stride + j].widened(), gradients[t].widened(), sums[j]);
    }
  }
#pragma unroll
  for (int j = 0; j < Size; ++j) {
    const Four sum = sum_over_teams<sum_threads>(sums[j]);
    if (threadIdx.y == 0 && c < channels) store_pack(k.sums_of(top) + (tap * Size + j) * channels + c, sum);
  }
}

/// Calls f<Size, Stride>() if these kernels serve the windows.
template <class T, class F>
bool with_usual_window(const kernel::Sliding& s, const F& f) {
  if constexpr (std::is_same_v<Wide<T>, float>) {
    if (s.channels % 4 != 0 || most(s.inputs(), s.outputs()) * s.channels >= Index{1} << 31) return false;
    const auto with = [&]<int Size, int Stride>() {
      return s.across.size == Size && s.across.stride == Stride && (f.template operator()<Size, Stride>(), true);
    };
    return with.template operator()<3, 1>() || with.template operator()<3, 2>() || with.template operator()<5, 1>() ||
           with.template operator()<5, 2>();
  } else {
    return false;
  }
}

template <class T, bool Backward>
void execute(Backend& backend, const kernel::Depthwise<T, Backward>& k) {
  const auto tiled = [&]<int Size, int Stride>() {
    const Index tiles = ceil_div(k.results(k.across) + (Backward ? k.across.before % Stride : 0), pixel_tile);
    start(backend, {ceil_div(k.images * k.results(k.down) * tiles * k.channels / 4, block_threads)},
          convolve_channels<T, Backward, Size, Stride>, k, static_cast<int>(tiles));
  };
  if (!with_usual_window<T>(k, tiled)) execute_body(backend, k);
}

template <class T>
void execute(Backend& backend, const kernel::DepthwiseWeights<T>& k) {
  const auto tiled = [&]<int Size, int Stride>() {
    const Index spans = ceil_div(k.channels / 4, 16), team = ceil_div(k.channels / 4, spans);
    start(backend,
          {k.bands() * spans * Size, dim3(static_cast<unsigned>(team), static_cast<unsigned>(sum_threads / team))},
          convolve_for_weights<T, Size, Stride>, k);
  };
  if (k.channels == 0 || !with_usual_window<T>(k, tiled)) execute_body(backend, k);
}

/// A thread writes 16 bytes of a row. If they are `Whole`, they come from one pixel, and from a multiple of 16 bytes.
template <class T, bool Whole>
__global__ void __launch_bounds__(block_threads) copy_patches(const kernel::PaddedPatches<T> k, std::uint32_t pieces) {
  constexpr int size = sizeof(uint4) / sizeof(T);
  await_inputs();
  const std::uint32_t at = blockIdx.x * block_threads + threadIdx.x;
  if (at >= pieces) return;
  Digits item{at};
  Digits place{static_cast<std::uint32_t>(size * item.next(k.row_length() / size))};
  int c = place.next(k.channels), j = place.next(k.across.size), i = static_cast<int>(place.rest);
  const auto side = static_cast<int>(k.across.size), channels = static_cast<int>(k.channels);
  const auto left = static_cast<int>(k.across.start(item.next(k.across.out)));
  const auto top = static_cast<int>(k.down.start(item.next(k.down.out)));
  const T* const image = k.x + k.input_at(item.rest, 0, 0);
  const auto source = [&]() -> const T* {
    const int x = left + (k.mirrored ? side - 1 - j : j), y = top + (k.mirrored ? side - 1 - i : i);
    const bool real = i < side && x >= 0 && x < k.across.in && y >= 0 && y < k.down.in;
    return real ? image + (y * k.across.in + x) * channels + c : nullptr;
  };
  uint4 piece{};
  if constexpr (Whole) {
    if (const T* from = source()) piece = *reinterpret_cast<const uint4*>(from);
  } else {
    T values[size];
#pragma unroll
    for (T& value : values) {
      const T* from = source();
      value = from ? *from : T{};
      c = c + 1 < channels ? c + 1 : 0;
      if (c == 0) j = j + 1 < side ? j + 1 : 0;
      if (c == 0 && j == 0) ++i;
    }
    piece = bit_cast<uint4>(values);
  }
  reinterpret_cast<uint4*>(k.patches)[at] = piece;
}

template <class T>
void execute(Backend& backend, const kernel::PaddedPatches<T>& k) {
  constexpr Index size = sizeof(uint4) / sizeof(T), most_pieces = (Index{1} << 31) - 1;
  const Index per_image = k.down.out * k.across.out * k.row_length() / size;
  if (per_image == 0) return;
  require(per_image <= most_pieces, "CUDA: an image is too large for a convolution, whose patches would take ",
          per_image >> 16, " MiB");
  const auto copy = k.channels % size == 0 && on_16_bytes(k.x) ? copy_patches<T, true> : copy_patches<T, false>;
  kernel::PaddedPatches<T> part = k;
  for (Index first = 0; first < k.images; first += part.images) {
    part.images = least(most_pieces / per_image, k.images - first);
    part.x = k.x + k.input_at(first, 0, 0);
    part.patches = k.patches + first * per_image * size;
    const Index pieces = part.images * per_image;
    start(backend, {ceil_div(pieces, block_threads)}, copy, part, static_cast<std::uint32_t>(pieces));
  }
}

}  // namespace halfstep::detail::cuda
