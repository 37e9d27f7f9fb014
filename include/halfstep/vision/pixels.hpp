#pragma once

#include <halfstep/tensor/tensor.hpp>
#include <halfstep/vision/image.hpp>

#include <span>

namespace halfstep {

/// Views of one size as [views, height, width, 3], for `normalize_pixels`.
inline HostTensor<std::uint8_t> stack_pixels(std::span<const Image> views) {
  detail::require(!views.empty(), "stack_pixels: needs at least one view");
  const Index height = views[0].height, width = views[0].width;
  HostTensor<std::uint8_t> batch{{std::ssize(views), height, width, 3}};
  batch.values.reserve(batch.shape.elements());
  for (const Image& view : views) {
    detail::require(view.height == height && view.width == width && std::ssize(view.rgb) == 3 * height * width,
                    "stack_pixels: the views differ in size; take centre_view or random_view of each image first");
    batch.values.insert(batch.values.end(), view.rgb.begin(), view.rgb.end());
  }
  return batch;
}

}  // namespace halfstep
