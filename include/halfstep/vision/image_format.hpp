#pragma once

#include <cstddef>
#include <string_view>

namespace halfstep::detail {

enum class ImageFormat { other, jpeg, png, webp, gif, bmp };

/// So many of a file's first bytes tell its format.
inline constexpr std::size_t image_signature_bytes = 18;

inline bool has_mark(std::string_view bytes, std::size_t at, std::string_view mark) {
  return bytes.size() > at && bytes.substr(at).starts_with(mark);
}

inline ImageFormat image_format(std::string_view start) {
  if (start.starts_with("\xFF\xD8\xFF")) return ImageFormat::jpeg;
  if (start.starts_with("\x89PNG")) return ImageFormat::png;
  if (start.starts_with("RIFF") && has_mark(start, 8, "WEBP")) return ImageFormat::webp;
  if (start.starts_with("GIF87a") || start.starts_with("GIF89a")) return ImageFormat::gif;
  // A text may start with "BM" too, but has no zeros where the header's size ends.
  if (start.starts_with("BM") && has_mark(start, 15, {"\0\0\0", 3})) return ImageFormat::bmp;
  return ImageFormat::other;
}

/// Completes "it ...", for a file of another format.
inline const char* describe_other_format(std::string_view bytes) {
  if (bytes.empty()) return "is empty";
  if (bytes.starts_with("II*") || has_mark(bytes, 0, {"MM\0*", 4})) return "is a TIFF";
  if (has_mark(bytes, 4, "ftyp")) return "is a HEIC or AVIF image, or a video";
  return bytes.starts_with('<') ? "is HTML or XML" : "is no image";
}

}  // namespace halfstep::detail
