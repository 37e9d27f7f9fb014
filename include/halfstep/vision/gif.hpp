#pragma once

#include <halfstep/vision/image.hpp>
#include <halfstep/vision/samples.hpp>

#include <gif_lib.h>

#include <array>
#include <string_view>

namespace halfstep::detail {

/// Reads the first frame, and leaves the others unread.
class GifReader {
 public:
  explicit GifReader(std::string_view bytes) : rest_(bytes) {
    int error = 0;
    file_ = DGifOpen(this, take, &error);
    if (file_ == nullptr) stop(error);
  }
  GifReader(const GifReader&) = delete;
  GifReader& operator=(const GifReader&) = delete;
  ~GifReader() { DGifCloseFile(file_, nullptr); }

  Image read() {
    find_first_frame();
    const GifImageDesc& frame = file_->Image;
    Image image{.height = most(file_->SHeight, frame.Top + frame.Height),
                .width = most(file_->SWidth, frame.Left + frame.Width)};
    require(frame.Height > 0 && frame.Width > 0, "the GIF cannot be decoded: its first frame is empty");
    check_image_size(image.height, image.width);
    const std::vector<GifPixelType> indices = read_canvas(image);
    const auto colours = palette();
    image.rgb.resize(4 * indices.size());
    for (std::size_t i = 0; i < indices.size(); ++i) std::copy_n(colours[indices[i]].data(), 4, &image.rgb[4 * i]);
    remove_alpha(image.rgb);
    image.rgb.shrink_to_fit();
    return image;
  }

 private:
  void find_first_frame() {
    for (GifRecordType type{};;) {
      check(DGifGetRecordType(file_, &type));
      require(type != TERMINATE_RECORD_TYPE, "the GIF cannot be decoded: it has no frame");
      if (type == IMAGE_DESC_RECORD_TYPE) return check(DGifGetImageDesc(file_));
      int code = 0;
      GifByteType* block = nullptr;  // Its length, and then its bytes.
      check(DGifGetExtension(file_, &code, &block));
      GraphicsControlBlock control{};
      if (code == GRAPHICS_EXT_FUNC_CODE && block != nullptr &&
          DGifExtensionToGCB(block[0], block + 1, &control) == GIF_OK)
        transparent_ = control.TransparentColor;
      while (block != nullptr) check(DGifGetExtensionNext(file_, &block));
    }
  }

  /// Around a smaller frame, Pillow has the transparent colour, or else the first.
  std::vector<GifPixelType> read_canvas(const Image& canvas) {
    const GifImageDesc& frame = file_->Image;
    std::vector<GifPixelType> indices(canvas.height * canvas.width, static_cast<GifPixelType>(most(0, transparent_)));
    const auto read_rows = [&](Index first, Index step) {
      for (Index y = first; y < frame.Height; y += step)
        check(DGifGetLine(file_, &indices[(frame.Top + y) * canvas.width + frame.Left], frame.Width));
    };
    if (frame.Interlace) {
      read_rows(0, 8);
      for (const Index first : {4, 2, 1}) read_rows(first, 2 * first);
    } else {
      read_rows(0, 1);
    }
    return indices;
  }

  /// RGBA. As in Pillow, a file without colours is grey, and an index past the last colour is black.
  std::array<std::array<std::uint8_t, 4>, 256> palette() const {
    const ColorMapObject* map = file_->Image.ColorMap != nullptr ? file_->Image.ColorMap : file_->SColorMap;
    std::array<std::array<std::uint8_t, 4>, 256> colours{};
    for (int i = 0; i < 256; ++i) {
      const auto grey = static_cast<std::uint8_t>(map == nullptr ? i : 0);
      const GifColorType colour =
          map != nullptr && i < map->ColorCount ? map->Colors[i] : GifColorType{grey, grey, grey};
      colours[i] = {colour.Red, colour.Green, colour.Blue, static_cast<std::uint8_t>(i == transparent_ ? 0 : 255)};
    }
    return colours;
  }

  static int take(GifFileType* file, GifByteType* to, int count) {
    std::string_view& rest = static_cast<GifReader*>(file->UserData)->rest_;
    const std::size_t taken = rest.copy(reinterpret_cast<char*>(to), count);
    rest.remove_prefix(taken);
    return static_cast<int>(taken);
  }

  void check(int status) const {
    if (status != GIF_OK) stop(file_->Error);
  }

  [[noreturn]] void stop(int error) const {
    const char* reason = rest_.empty() ? "the file ends early" : GifErrorString(error);
    fail("the GIF cannot be decoded: ", reason != nullptr ? reason : "it is damaged");
  }

  std::string_view rest_;
  GifFileType* file_ = nullptr;
  int transparent_ = NO_TRANSPARENT_COLOR;
};

}  // namespace halfstep::detail
