#pragma once

#include <halfstep/autograd/op.hpp>
#include <halfstep/backend/kernels/sliding.hpp>

namespace halfstep {

/// The zeros around an image.
struct Padding {
  Index top = 0, left = 0, bottom = 0, right = 0;
  bool follows_size = false;

  static Padding all(Index size) { return {size, size, size, size}; }
  /// TensorFlow's: what gives ceil(size / stride) outputs, with the larger half at the bottom and the right.
  static Padding same() { return {.follows_size = true}; }
};

namespace detail {

struct WindowShape {
  Index size, stride;
  Padding padding;

  /// Returns itself.
  WindowShape checked(const char* owner) const {
    require(size > 0 && stride > 0, owner, ": the size and the stride must be positive, but are ", size, " and ",
            stride);
    require(std::min({padding.top, padding.left, padding.bottom, padding.right}) >= 0, owner,
            ": the padding must not be negative");
    return *this;
  }

  kernel::Slide along(Index in, Index before, Index after) const {
    if (padding.follows_size) {
      const Index total = most(0, (ceil_div(in, stride) - 1) * stride + size - in);
      before = total / 2, after = total - before;
    }
    return {in, in > 0 && in + before + after >= size ? (in + before + after - size) / stride + 1 : 0, size, stride,
            before};
  }

  kernel::Sliding over(const Shape& images, const char* op) const {
    require(images.rank() == 4, op, ": needs [images, height, width, channels], but got the shape ", images);
    const kernel::Sliding windows{images[0], images[3], along(images[1], padding.top, padding.bottom),
                                  along(images[2], padding.left, padding.right)};
    require(windows.down.out > 0 && windows.across.out > 0, op, ": a window of ", size, " does not fit images of ",
            images[1], " x ", images[2], " and their padding");
    return windows;
  }
};

inline Shape output_shape(const kernel::Sliding& windows, Index channels) {
  return {windows.images, windows.down.out, windows.across.out, channels};
}

}  // namespace detail
}  // namespace halfstep
