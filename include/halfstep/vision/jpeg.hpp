#pragma once

#include <halfstep/vision/exif.hpp>
#include <halfstep/vision/orientation.hpp>

#include <csetjmp>
#include <cstdio>

// jerror.h needs the settings that jpeglib.h brings.
#include <jpeglib.h>
//
#include <jerror.h>

namespace halfstep::detail {

/// libjpeg reports errors by a long jump, so all that needs destroying lives here and not in the function that it
/// leaves.
class JpegReader {
 public:
  JpegReader() {
    info_.err = jpeg_std_error(&errors_);
    info_.client_data = this;
    errors_.error_exit = stop;
    errors_.emit_message = on_message;
    progress_.progress_monitor = limit_scans;
  }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;
  ~JpegReader() { jpeg_destroy_decompress(&info_); }

  Image read(std::string_view bytes) {
    if (setjmp(landing_) != 0) fail("the JPEG cannot be decoded: ", reason_);
    jpeg_create_decompress(&info_);
    info_.progress = &progress_;
    jpeg_mem_src(&info_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
    jpeg_save_markers(&info_, JPEG_APP0 + 1, 0xFFFF);
    jpeg_read_header(&info_, TRUE);
    check_image_size(image_.height = info_.image_height, image_.width = info_.image_width);
    const bool inks = info_.num_components == 4;
    info_.out_color_space = inks ? JCS_CMYK : JCS_RGB;
    jpeg_start_decompress(&info_);
    image_.rgb.reserve((3 * image_.height + 1) * image_.width);
    for (Index y = 0; y < image_.height; ++y) {
      image_.rgb.resize((3 * y + 4) * image_.width);
      JSAMPROW row = &image_.rgb[3 * y * image_.width];
      jpeg_read_scanlines(&info_, &row, 1);
      if (inks) from_inks(row);
    }
    image_.rgb.resize(3 * image_.height * image_.width);
    return upright(std::move(image_), orientation());
  }

 private:
  /// Files hold each ink's complement, as Adobe's do.
  void from_inks(std::uint8_t* row) const {
    for (Index x = 0; x < image_.width; ++x) {
      const int light = row[4 * x + 3];
      for (int c = 0; c < 3; ++c) row[3 * x + c] = static_cast<std::uint8_t>((row[4 * x + c] * light + 127) / 255);
    }
  }

  int orientation() const {
    for (auto* marker = info_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (data.starts_with(exif_prefix)) return exif_orientation(data);
    }
    return 1;
  }

  static JpegReader& of(j_common_ptr info) { return *static_cast<JpegReader*>(info->client_data); }

  [[noreturn]] static void stop(j_common_ptr info) {
    info->err->format_message(info, of(info).reason_);
    std::longjmp(of(info).landing_, 1);
  }

  /// libjpeg only warns of lost pixels, and paints them grey. These other warnings are about whole images.
  static void on_message(j_common_ptr info, int level) {
    const int code = info->err->msg_code;
    if (level < 0 && code != JWRN_EXTRANEOUS_DATA && code != JWRN_JFIF_MAJOR && code != JWRN_ADOBE_XFORM &&
        code != JWRN_NOT_SEQUENTIAL) {
      stop(info);
    }
  }

  /// Each scan of a progressive file passes over all pixels, however short it is. Ordinary files have about ten.
  static void limit_scans(j_common_ptr info) {
    constexpr int max_scans = 100;
    if (of(info).info_.input_scan_number <= max_scans) return;
    std::snprintf(of(info).reason_, JMSG_LENGTH_MAX, "it has more than %d scans", max_scans);
    std::longjmp(of(info).landing_, 1);
  }

  jpeg_decompress_struct info_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf landing_{};
  char reason_[JMSG_LENGTH_MAX] = {};
  Image image_;
};

}  // namespace halfstep::detail
