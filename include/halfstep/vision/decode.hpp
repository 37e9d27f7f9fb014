#pragma once

#include <halfstep/vision/image.hpp>

#include <filesystem>
#include <string_view>

namespace halfstep {

/// A JPEG, PNG, WebP, GIF or BMP image, told by its contents, turned upright and made 8-bit RGB. An animation gives its
/// first frame. Colour profiles are ignored, as they were when models were pretrained, and so is alpha unless it holds
/// the picture. `name` is for errors.
Image decode_image(std::string_view bytes, std::string_view name = "the image");

Image read_image(const std::filesystem::path& file);

}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_VISION
#include <halfstep/vision/decode.ipp>
#endif
