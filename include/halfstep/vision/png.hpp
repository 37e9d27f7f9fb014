#pragma once

#include <halfstep/vision/exif.hpp>
#include <halfstep/vision/orientation.hpp>
#include <halfstep/vision/samples.hpp>

#include <png.h>

#include <cstdio>

namespace halfstep::detail {

/// Like JpegReader, it owns all that a long jump would pass by.
class PngReader {
 public:
  PngReader() = default;
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  Image read(std::string_view bytes) {
    require(info_ != nullptr, "libpng could not start");
    if (setjmp(png_jmpbuf(png_)) != 0) fail("the PNG cannot be decoded: ", reason_);
    rest_ = bytes;
    png_set_read_fn(png_, this, take);
    png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_read_info(png_, info_);
    check_image_size(image_.height = png_get_image_height(png_, info_),
                     image_.width = png_get_image_width(png_, info_));
    png_set_expand(png_);
    png_set_gray_to_rgb(png_);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    const auto row = static_cast<Index>(png_get_rowbytes(png_, info_));
    image_.rgb.reserve(image_.height * row);
    for (int pass = 0; pass < passes; ++pass) {
      for (Index y = 0; y < image_.height; ++y) {
        if (pass == 0) image_.rgb.resize((y + 1) * row);
        png_read_row(png_, &image_.rgb[y * row], nullptr);
      }
    }
    png_read_end(png_, info_);
    const int channels = png_get_channels(png_, info_);
    if (png_get_bit_depth(png_, info_) == 16) narrow_samples(image_.rgb, channels);
    if (channels == 4) remove_alpha(image_.rgb);
    image_.rgb.shrink_to_fit();
    return upright(std::move(image_), orientation());
  }

 private:
  int orientation() const {
    png_uint_32 size = 0;
    png_bytep exif = nullptr;
    return png_get_eXIf_1(png_, info_, &size, &exif) != 0 ? exif_orientation({reinterpret_cast<char*>(exif), size}) : 1;
  }

  static void take(png_structp png, png_bytep to, std::size_t count) {
    std::string_view& rest = static_cast<PngReader*>(png_get_io_ptr(png))->rest_;
    if (count > rest.size()) png_error(png, "the file ends early");
    rest.remove_prefix(rest.copy(reinterpret_cast<char*>(to), count));
  }

  [[noreturn]] static void stop(png_structp png, const char* reason) {
    std::snprintf(static_cast<char*>(png_get_error_ptr(png)), sizeof reason_, "%s", reason);
    png_longjmp(png, 1);
  }

  char reason_[200] = {};
  // Its warnings are about colour profiles and text, which are not used.
  png_structp png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, reason_, stop, [](png_structp, const char*) {});
  png_infop info_ = png_create_info_struct(png_);
  std::string_view rest_;
  Image image_;
};

}  // namespace halfstep::detail
