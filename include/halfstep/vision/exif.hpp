#pragma once

#include <libexif/exif-data.h>

#include <memory>
#include <new>
#include <string>
#include <string_view>

namespace halfstep::detail {

inline constexpr std::string_view exif_prefix("Exif\0\0", 6);

/// The orientation in EXIF data, from 1 to 8. Viewers take damaged data for 1, and so does this. A JPEG's data has
/// the prefix, and that of other formats may.
inline int exif_orientation(std::string_view bytes) {
  if (bytes.starts_with(exif_prefix)) bytes.remove_prefix(exif_prefix.size());
  const std::string marked = std::string(exif_prefix).append(bytes.substr(0, 0xFFFF));  // libexif reads no more.
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> data(exif_data_new(), exif_data_unref);
  if (!data) throw std::bad_alloc();
  exif_data_unset_option(data.get(), EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);  // It would make up the missing tags.
  exif_data_load_data(data.get(), reinterpret_cast<const unsigned char*>(marked.data()),
                      static_cast<unsigned>(marked.size()));
  const ExifEntry* entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->size < exif_format_get_size(entry->format)) return 1;
  const ExifByteOrder order = exif_data_get_byte_order(data.get());
  ExifLong value = 1;
  if (entry->format == EXIF_FORMAT_SHORT) value = exif_get_short(entry->data, order);
  if (entry->format == EXIF_FORMAT_LONG) value = exif_get_long(entry->data, order);
  return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
}

}  // namespace halfstep::detail
