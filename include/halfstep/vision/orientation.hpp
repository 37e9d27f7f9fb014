#pragma once

#include <halfstep/vision/image.hpp>

#include <string_view>

namespace halfstep::detail {

/// The orientation in the first directory of EXIF data, from 1 to 8. Viewers take damaged data for 1, and so does this.
inline int exif_orientation(std::string_view tiff) {
  const bool little = tiff.starts_with("II");
  const auto number = [&](std::uint64_t at, unsigned bytes) {
    std::uint64_t value = 0;
    for (unsigned i = 0; i < bytes && at + bytes <= tiff.size(); ++i)
      value = value << 8 | static_cast<unsigned char>(tiff[at + (little ? bytes - 1 - i : i)]);
    return value;
  };
  if ((!little && !tiff.starts_with("MM")) || number(2, 2) != 42) return 1;
  constexpr std::uint64_t orientation_tag = 0x112, long_type = 4, entry_bytes = 12;
  const std::uint64_t first = number(4, 4) + 2, end = first + entry_bytes * number(first - 2, 2);
  for (std::uint64_t at = first; at < end; at += entry_bytes) {
    if (number(at, 2) != orientation_tag) continue;
    const std::uint64_t value = number(at + 8, number(at + 2, 2) == long_type ? 4 : 2);
    return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
  }
  return 1;
}

/// The image as it is meant to be seen.
inline Image upright(Image stored, int orientation) {
  if (orientation == 1) return stored;
  const bool turned = orientation >= 5;
  const bool from_right = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool from_bottom = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Image seen{turned ? stored.width : stored.height, turned ? stored.height : stored.width};
  seen.rgb.resize(stored.rgb.size());
  for (Index y = 0; y < stored.height; ++y) {
    for (Index x = 0; x < stored.width; ++x) {
      const Index down = from_bottom ? stored.height - 1 - y : y, across = from_right ? stored.width - 1 - x : x;
      const Index to = turned ? across * seen.width + down : down * seen.width + across;
      std::memcpy(&seen.rgb[3 * to], &stored.rgb[3 * (y * stored.width + x)], 3);
    }
  }
  return seen;
}

}  // namespace halfstep::detail
