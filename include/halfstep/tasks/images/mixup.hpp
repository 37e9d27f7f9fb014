#pragma once

#include <halfstep/numeric/random.hpp>
#include <halfstep/vision/image.hpp>

#include <cmath>

// Mixup (Zhang and others, 2018). A partner comes from all the training images and not from the batch, so that neither
// micro-batches nor ranks change it.
namespace halfstep::detail::tasks::image_task {

/// A draw from Beta(alpha, alpha), by Jöhnk's method. It works in logarithms, since a small alpha would underflow.
inline double draw_share(const RandomKey& random, double alpha) {
  for (std::uint64_t draw = 0;; draw += 2) {
    const double first = std::log(random.uniform(draw)) / alpha;
    const double second = std::log(random.uniform(draw + 1)) / alpha;
    if (std::exp(first) + std::exp(second) <= 1) return 1 / (1 + std::exp(second - first));
  }
}

/// `image` keeps that share.
inline void blend(Image& image, const Image& partner, double share) {
  const auto own = static_cast<int>(std::lround(share * 65536));
  for (std::size_t i = 0; i < image.rgb.size(); ++i)
    image.rgb[i] = static_cast<std::uint8_t>((own * image.rgb[i] + (65536 - own) * partner.rgb[i] + 32768) >> 16);
}

}  // namespace halfstep::detail::tasks::image_task
