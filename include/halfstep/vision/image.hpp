#pragma once

#include <halfstep/numeric/config.hpp>
#include <halfstep/tensor/error.hpp>

#include <cstdint>
#include <vector>

namespace halfstep {

/// An 8-bit RGB image on the host.
struct Image {
  Index height = 0, width = 0;
  /// Red, green and blue for each pixel, row by row from the top.
  std::vector<std::uint8_t> rgb{};

  bool operator==(const Image&) const = default;
};

namespace detail {

/// Just above the largest sensors of phones.
inline constexpr Index max_image_pixels = 202'000'000;

inline void check_image_size(Index height, Index width) {
  require(height * width <= max_image_pixels, "its size of ", width, " x ", height, " is above the limit of ",
          max_image_pixels, " pixels");
}

}  // namespace detail
}  // namespace halfstep
