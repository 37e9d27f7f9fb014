#pragma once

#include <halfstep/vision/image.hpp>

#include <filesystem>
#include <string_view>

namespace halfstep {

/// A JPEG, PNG, WebP, GIF or BMP image, told by its contents, turned upright and made 8-bit RGB. An animation gives its
/// first frame. Colour profiles are ignored, as they were when models were pretrained, and so is alpha unless it holds
/// the picture. `name` is for errors.
///
/// The pixels are those of Pillow's `exif_transpose` and `convert("RGB")`, but for two rules:
/// - Of 16 bits, the upper 8 are used. If no sample reaches 256, or 4,096, the image is read as 8 or 12 bits. One whose
///   samples lie within 256 of each other is shifted down to 0.
/// - A drawing that only alpha tells from its canvas is laid on white, or on black if it is light.
///
/// It reads:
/// - JPEG: baseline and progressive, with up to 100 scans; grey, YCbCr, RGB, CMYK and YCCK.
/// - PNG: grey, palette and RGB; 1 to 16 bits; interlaced or not.
/// - WebP: lossy and lossless.
/// - BMP: 1 to 32 bits, with a palette or bit fields; not run-length encoded.
///
/// XMP's rotation is not applied. A damaged or cut-off file is refused, even a PNG that lacks only its end mark. So is
/// an image of more than 202 million pixels, before any is decoded.
Image decode_image(std::string_view bytes, std::string_view name = "the image");

/// Reads a file, and decodes it as `decode_image` does.
Image read_image(const std::filesystem::path& file);

}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_VISION
#include <halfstep/vision/decode.ipp>
#endif
