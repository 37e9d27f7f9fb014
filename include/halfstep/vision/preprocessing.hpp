#pragma once

#include <halfstep/numeric/precision.hpp>
#include <halfstep/tensor/tensor.hpp>
#include <halfstep/vision/resize.hpp>

#include <array>
#include <span>

namespace halfstep {

/// For `ImagePreprocessing::random_view`.
struct AugmentationOptions {
  /// A crop has between this share of the image's area and all of it.
  double min_area = 0.35;
  /// Its sides' ratio is between this and its inverse.
  double max_aspect = 4.0 / 3;
  /// Mirror half of the images.
  bool flip = true;
  /// Brightness, contrast and saturation are each multiplied by a factor that is within this of 1.
  double jitter = 0;
};

/// From any image to a model's input. It belongs to the model's weights.
struct ImagePreprocessing {
  Index size = 224;
  /// The image is resized to size / crop_share, and its middle is cut out.
  double crop_share = 0.875;
  /// Whether that is for the shorter side, or for both.
  bool keep_aspect = true;
  Interpolation interpolation = Interpolation::bicubic;
  /// A value becomes (value / 255 - mean) / deviation.
  std::array<double, 3> mean{0.485, 0.456, 0.406}, deviation{0.229, 0.224, 0.225};
  /// With an odd margin, timm starts a crop at the nearest even pixel, and `transformers` at the lower one.
  bool crop_at_even = true;

  bool operator==(const ImagePreprocessing&) const = default;

  /// What the model sees in evaluation.
  Image centre_view(const Image& image) const;

  /// A random crop, flip and change of colour, which depends on nothing but the arguments.
  Image random_view(const Image& image, std::uint64_t seed, Index epoch, Index example,
                    const AugmentationOptions& options = {}) const;

  /// Views of one size, as [views, height, width, 3] for `context.input`. T may be the compute type, to convert here.
  template <class T = float>
  HostTensor<T> normalize(std::span<const Image> views) const {
    const Index height = views.empty() ? size : views[0].height, width = views.empty() ? size : views[0].width;
    T table[3][256];
    for (int i = 0; i < 3 * 256; ++i)
      table[i / 256][i % 256] = detail::convert<T>((i % 256 / 255.0 - mean[i / 256]) / deviation[i / 256]);
    HostTensor<T> batch{{std::ssize(views), height, width, 3}};
    batch.values.resize(batch.shape.elements());
    T* to = batch.values.data();
    for (const Image& view : views) {
      detail::require(view.height == height && view.width == width && std::ssize(view.rgb) == 3 * height * width,
                      "normalize: the views differ in size; take centre_view or random_view of each image first");
      for (const std::uint8_t *from = view.rgb.data(), *end = from + view.rgb.size(); from < end; from += 3, to += 3)
        to[0] = table[0][from[0]], to[1] = table[1][from[1]], to[2] = table[2][from[2]];
    }
    return batch;
  }

  /// The side before the crop.
  Index resized() const {
    detail::require(size > 0 && size <= 8192 && crop_share >= 0.1 && crop_share <= 1,
                    "ImagePreprocessing: needs a size from 1 to 8192 and a crop_share from 0.1 to 1, but got ", size,
                    " and ", crop_share);
    return static_cast<Index>(static_cast<double>(size) / crop_share);
  }
};

namespace detail {

/// The three changes of Pillow's ImageEnhance, one after another.
Image with_colours(Image image, double brightness, double contrast, double saturation);

}  // namespace detail
}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_VISION
#include <halfstep/vision/preprocessing.ipp>
#endif
