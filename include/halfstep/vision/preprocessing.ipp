#pragma once

#include <halfstep/numeric/random.hpp>
#include <halfstep/vision/orientation.hpp>
#include <halfstep/vision/preprocessing.hpp>

#include <algorithm>
#include <cmath>

namespace halfstep {

HALFSTEP_VISION_INLINE Image detail::with_colours(Image image, double brightness, double contrast, double saturation) {
  const auto blend = [](int from, std::uint8_t& value, double factor) {
    const float blended = static_cast<float>(from) + static_cast<float>(factor) * static_cast<float>(value - from);
    value = static_cast<std::uint8_t>(std::clamp(blended, 0.0F, 255.0F));
  };
  std::vector<std::uint8_t>& rgb = image.rgb;
  // The luma of ITU-R 601, in units of 2^-16.
  const auto grey = [&](std::size_t i) {
    return (19595 * rgb[i] + 38470 * rgb[i + 1] + 7471 * rgb[i + 2] + 32768) >> 16;
  };
  for (std::uint8_t& value : rgb) blend(0, value, brightness);

  double sum = 0;
  for (std::size_t i = 0; i < rgb.size(); i += 3) sum += grey(i);
  const auto mean = static_cast<int>(std::lround(3 * sum / static_cast<double>(rgb.size())));
  for (std::uint8_t& value : rgb) blend(mean, value, contrast);

  for (std::size_t i = 0; i < rgb.size(); i += 3) {
    const int own = grey(i);
    for (std::size_t channel = 0; channel < 3; ++channel) blend(own, rgb[i + channel], saturation);
  }
  return image;
}

HALFSTEP_VISION_INLINE Image ImagePreprocessing::centre_view(const Image& image) const {
  const Index target = resized(), shorter = detail::most(1, detail::least(image.height, image.width));
  const auto middle = [&](Index length) {
    const Index stretched = keep_aspect ? target * length / shorter : target, margin = stretched - size;
    return detail::Stretch{0, length, stretched, margin / 2 + (crop_at_even && margin % 4 == 3 ? 1 : 0), size};
  };
  return detail::resample(image, middle(image.height), middle(image.width), interpolation);
}

HALFSTEP_VISION_INLINE Image ImagePreprocessing::random_view(const Image& image, std::uint64_t seed, Index epoch,
                                                             Index example, const AugmentationOptions& options) const {
  resized();
  detail::require(options.min_area > 0 && options.min_area <= 1 && options.max_aspect >= 1,
                  "AugmentationOptions: needs a min_area in (0, 1] and a max_aspect of 1 or more, but got ",
                  options.min_area, " and ", options.max_aspect);
  detail::require(options.jitter >= 0 && options.jitter <= 1,
                  "AugmentationOptions: needs a jitter from 0 to 1, but got ", options.jitter);
  const auto key =
      detail::seeded(seed, "augment").fork(static_cast<std::uint64_t>(epoch)).fork(static_cast<std::uint64_t>(example));
  const double area = static_cast<double>(image.height * image.width) * (1 - (1 - options.min_area) * key.uniform(0));
  const double aspect = std::pow(options.max_aspect, 2 * key.uniform(1) - 1);
  const auto part = [&](Index length, double squared, double place) {
    const Index kept = detail::most(1, detail::least(length, std::lround(std::sqrt(squared))));
    return detail::Stretch{static_cast<Index>(place * static_cast<double>(length - kept + 1)), kept, size, 0, size};
  };
  Image view = detail::resample(image, part(image.height, area / aspect, key.uniform(2)),
                                part(image.width, area * aspect, key.uniform(3)), interpolation);
  const auto factor = [&](int draw) { return 1 + options.jitter * (2 * key.uniform(draw) - 1); };
  if (options.jitter > 0) view = detail::with_colours(std::move(view), factor(5), factor(6), factor(7));
  constexpr int mirrored = 2;
  return options.flip && key.uniform(4) < 0.5 ? detail::upright(view, mirrored) : view;
}

}  // namespace halfstep
