#pragma once

#include <halfstep/io/file.hpp>
#include <halfstep/vision/decode.hpp>
#include <halfstep/vision/jpeg.hpp>
#include <halfstep/vision/png.hpp>

namespace halfstep {

namespace detail {

inline const char* other_image_format(std::string_view bytes) {
  const auto has = [&](std::size_t at, std::string_view mark) {
    return bytes.size() > at && bytes.substr(at).starts_with(mark);
  };
  if (bytes.empty()) return "is empty";
  if (has(0, "GIF8")) return "is a GIF";
  if (has(8, "WEBP")) return "is a WebP image";
  if (has(0, "BM")) return "is a BMP";
  if (has(0, "II*") || has(0, {"MM\0*", 4})) return "is a TIFF";
  if (has(4, "ftyp")) return "is a HEIC or AVIF image, or a video";
  return has(0, "<") ? "is HTML or XML" : "is no image";
}

}  // namespace detail

HALFSTEP_VISION_INLINE Image decode_image(std::string_view bytes, std::string_view name) {
  try {
    if (bytes.starts_with("\xFF\xD8\xFF")) return detail::JpegReader().read(bytes);
    if (bytes.starts_with("\x89PNG")) return detail::PngReader().read(bytes);
    detail::fail("it ", detail::other_image_format(bytes), "; only JPEG and PNG can be read");
  } catch (const Error& error) {
    detail::fail(name, ": ", error.what());
  }
}

HALFSTEP_VISION_INLINE Image read_image(const std::filesystem::path& file) {
  return decode_image(detail::read_file(file), file.string());
}

}  // namespace halfstep
