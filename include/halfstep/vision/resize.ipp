#pragma once

#include <halfstep/vision/resize.hpp>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace halfstep {

namespace detail {

/// The weights of the source pixels in each wanted one.
class Taps {
 public:
  static constexpr int fraction_bits = 22;

  Taps(const Stretch& axis, Interpolation kind) {
    const double scale = static_cast<double>(axis.length) / static_cast<double>(axis.resized);
    const double widening = std::max(scale, 1.0), support = static_cast<int>(kind) * widening;
    double nearest = scale / 2;  // Added up, since a product would round otherwise at a pixel's edge.
    for (Index i = 0; kind == Interpolation::nearest && i < axis.first; ++i) nearest += scale;
    for (Index i = axis.first; i < axis.first + axis.count; ++i, nearest += scale) {
      const double centre = (static_cast<double>(i) + 0.5) * scale;
      Index low = most(0, std::llround(centre - support));
      std::vector<double> real;
      if (kind == Interpolation::nearest) {
        low = least(static_cast<Index>(nearest), axis.length - 1);
        real = {1};
      } else {
        for (Index j = low; j < least(axis.length, std::llround(centre + support)); ++j)
          real.push_back(filter(kind, std::abs((static_cast<double>(j) - centre + 0.5) / widening)));
      }
      double total = 0;
      for (const double weight : real) total += weight;
      for (const double weight : real)
        weights.push_back(static_cast<std::int32_t>(std::lround(weight / total * (1 << fraction_bits))));
      sources.push_back(axis.start + low);
      ends.push_back(std::ssize(weights));
    }
  }

  Index size(Index i) const { return ends[i + 1] - ends[i]; }
  static std::uint8_t rounded(std::int32_t sum) {
    return static_cast<std::uint8_t>(std::clamp((sum + (1 << (fraction_bits - 1))) >> fraction_bits, 0, 255));
  }

  std::vector<Index> sources, ends{0};
  std::vector<std::int32_t> weights;

 private:
  static double filter(Interpolation kind, double x) {
    if (x >= static_cast<int>(kind)) return 0;  // Each one's number is its radius.
    if (kind == Interpolation::bilinear) return 1 - x;
    if (kind == Interpolation::bicubic) return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : ((2.5 - 0.5 * x) * x - 4) * x + 2;
    const double angle = std::numbers::pi * x;
    return x == 0 ? 1 : 3 * std::sin(angle) * std::sin(angle / 3) / (angle * angle);
  }
};

HALFSTEP_VISION_INLINE Image resample(const Image& image, const Stretch& down, const Stretch& across,
                                      Interpolation kind) {
  require(image.height > 0 && image.width > 0 && std::ssize(image.rgb) == 3 * image.height * image.width,
          "an image of ", image.width, " x ", image.height, " pixels cannot have ", image.rgb.size(), " bytes");
  const Taps rows(down, kind), columns(across, kind);
  const Index top = rows.sources.front(), bottom = rows.sources.back() + rows.size(down.count - 1),
              line = 3 * across.count;
  std::vector<std::uint8_t> narrow((bottom - top) * line);
  for (Index y = top; y < bottom; ++y) {
    for (Index x = 0; x < across.count; ++x) {
      const std::uint8_t* from = &image.rgb[3 * (y * image.width + columns.sources[x])];
      std::int32_t red = 0, green = 0, blue = 0;
      for (Index i = columns.ends[x]; i < columns.ends[x + 1]; ++i, from += 3) {
        red += from[0] * columns.weights[i];
        green += from[1] * columns.weights[i];
        blue += from[2] * columns.weights[i];
      }
      std::uint8_t* to = &narrow[(y - top) * line + 3 * x];
      to[0] = Taps::rounded(red);
      to[1] = Taps::rounded(green);
      to[2] = Taps::rounded(blue);
    }
  }
  Image result{down.count, across.count, std::vector<std::uint8_t>(down.count * line)};
  std::vector<std::int32_t> sums;
  for (Index y = 0; y < down.count; ++y) {
    sums.assign(line, 0);
    for (Index i = 0; i < rows.size(y); ++i) {
      const std::uint8_t* from = &narrow[(rows.sources[y] + i - top) * line];
      const std::int32_t weight = rows.weights[rows.ends[y] + i];
      for (Index j = 0; j < line; ++j) sums[j] += from[j] * weight;
    }
    std::transform(sums.begin(), sums.end(), result.rgb.begin() + y * line, Taps::rounded);
  }
  return result;
}

}  // namespace detail

HALFSTEP_VISION_INLINE Image resize(const Image& image, Index height, Index width, Interpolation interpolation) {
  detail::require(height > 0 && width > 0 && height <= detail::max_image_pixels / width,
                  "resize: cannot make an image of ", width, " x ", height);
  return detail::resample(image, {0, image.height, height, 0, height}, {0, image.width, width, 0, width},
                          interpolation);
}

}  // namespace halfstep
