#pragma once

#include <halfstep/tensor/shape.hpp>

#include <algorithm>
#include <cmath>
#include <vector>

namespace halfstep::detail {

/// The matrix [to, from] that resizes an axis as PyTorch's `interpolate` does in the mode "bicubic". Unlike Pillow's
/// filter of that name, it does not widen when it shrinks, and it repeats the edges.
inline std::vector<double> bicubic_matrix(Index to, Index from) {
  constexpr double a = -0.75;
  std::vector<double> matrix(to * from);
  for (Index row = 0; row < to; ++row) {
    const double centre = (static_cast<double>(row) + 0.5) * static_cast<double>(from) / static_cast<double>(to) - 0.5;
    const auto below = static_cast<Index>(std::floor(centre));
    for (Index tap = below - 1; tap <= below + 2; ++tap) {
      const double d = std::abs(centre - static_cast<double>(tap));
      const double weight = d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : a * (((d - 5) * d + 8) * d - 4);
      matrix[row * from + std::clamp<Index>(tap, 0, from - 1)] += weight;
    }
  }
  return matrix;
}

}  // namespace halfstep::detail
