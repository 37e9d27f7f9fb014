#pragma once

#include <halfstep/vision/image.hpp>

// Antialiased resizing that gives Pillow's pixels: across and then down, in fixed point, rounding to bytes each time.
namespace halfstep {

/// The filters of `resize`.
enum class Interpolation { nearest, bilinear, bicubic, lanczos };

namespace detail {

/// One axis: `length` pixels from `start` on become `resized`, of which `count` from `first` on are wanted.
struct Stretch {
  Index start, length, resized, first, count;
};

Image resample(const Image& image, const Stretch& down, const Stretch& across, Interpolation kind);

}  // namespace detail

/// Resizes with antialiasing, and gives Pillow's pixels. It always resizes the width first. Pillow 13 starts with the
/// height where that shrinks far more, and then differs by a few levels.
Image resize(const Image& image, Index height, Index width, Interpolation interpolation = Interpolation::bicubic);

}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_VISION
#include <halfstep/vision/resize.ipp>
#endif
