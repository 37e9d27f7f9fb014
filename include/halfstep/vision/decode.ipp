#pragma once

#include <halfstep/io/file.hpp>
#include <halfstep/vision/bmp.hpp>
#include <halfstep/vision/decode.hpp>
#include <halfstep/vision/gif.hpp>
#include <halfstep/vision/image_format.hpp>
#include <halfstep/vision/jpeg.hpp>
#include <halfstep/vision/png.hpp>
#include <halfstep/vision/webp.hpp>

namespace halfstep {

HALFSTEP_VISION_INLINE Image decode_image(std::string_view bytes, std::string_view name) {
  try {
    switch (detail::image_format(bytes)) {
      case detail::ImageFormat::jpeg: return detail::JpegReader().read(bytes);
      case detail::ImageFormat::png: return detail::PngReader().read(bytes);
      case detail::ImageFormat::webp: return detail::read_webp(bytes);
      case detail::ImageFormat::gif: return detail::GifReader(bytes).read();
      case detail::ImageFormat::bmp: return detail::BmpReader(bytes).read();
      case detail::ImageFormat::other: break;
    }
    detail::fail("it ", detail::describe_other_format(bytes), "; only JPEG, PNG, WebP, GIF and BMP can be read");
  } catch (const Error& error) {
    detail::fail(name, ": ", error.what());
  }
}

HALFSTEP_VISION_INLINE Image read_image(const std::filesystem::path& file) {
  return decode_image(detail::read_file(file), file.string());
}

}  // namespace halfstep
