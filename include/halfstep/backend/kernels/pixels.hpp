#pragma once

#include <halfstep/backend/kernels/lanes.hpp>

namespace halfstep::detail::kernel {

/// Replaces each byte of RGB pixels by its channel's entry in a table, so that every device gives the same bits.
template <class T>
struct LookUpPixels : Flat {
  using Acc = Wide<T>;
  static constexpr int channels = 3, levels = 256;
  const std::uint8_t* rgb;
  const T* table;  ///< [channels, levels]
  T* out;

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void run(Index task) const {
    const Index first = task * chunk;
    const auto first_channel = static_cast<unsigned>(first % channels);
    L::each(end(task) - first, [&](Index i) {
      const unsigned channel = (first_channel + static_cast<unsigned>(i)) % channels;
      out[first + i] = table[channel * levels + rgb[first + i]];
    });
  }
};

}  // namespace halfstep::detail::kernel
