#pragma once

#include <halfstep/cuda/tasks.cuh>

// What a convolution needs beside its products: the patches, and the weights in their order.
namespace halfstep::detail::cuda {

/// A thread for each element of the result. A warp for each row would leave most of the GPU idle.
template <class From, class To>
__global__ void __launch_bounds__(block_threads) turn_weights(const kernel::TurnWeights<From, To> k) {
  await_inputs();
  const Index area = k.rows * k.columns, at = Index{blockIdx.x} * block_threads + threadIdx.x;
  const Index matrix = at / (area + k.out_padding), place = at % (area + k.out_padding);
  if (matrix >= k.outer) return;
  if (place >= area) {
    k.out[at] = To{};
  } else {
    k.write(k.out[at], k.x[matrix * (area + k.x_padding) + place % k.rows * k.columns + place / k.rows]);
  }
}

template <class From, class To>
void execute(Backend& backend, const kernel::TurnWeights<From, To>& k) {
  start(backend, {ceil_div(k.outer * (k.rows * k.columns + k.out_padding), block_threads)}, turn_weights<From, To>, k);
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
