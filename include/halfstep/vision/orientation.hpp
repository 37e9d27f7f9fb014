#pragma once

#include <halfstep/vision/image.hpp>

#include <cstring>

namespace halfstep::detail {

/// The image as it is meant to be seen, from EXIF's number for how it is stored.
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
