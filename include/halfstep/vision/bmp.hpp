#pragma once

#include <halfstep/vision/image.hpp>
#include <halfstep/vision/samples.hpp>
#include <halfstep/vision/stb_bmp.hpp>

#include <array>
#include <bit>
#include <cstdlib>
#include <memory>
#include <string>
#include <string_view>

namespace halfstep::detail {

/// BMP has seven kinds of header. stb misreads three of them, takes a cut-off file for black, and leaves the colours
/// past a short palette undefined. So it is given the pixels under one kind of header, with a full palette.
class BmpReader {
 public:
  explicit BmpReader(std::string_view bytes) : bytes_(bytes), header_size_(field<std::uint32_t>(14)) {
    const bool os2 = header_size_ == 12;
    expect(os2 || (header_size_ >= 40 && header_size_ <= 124), "its header is of an unknown kind");
    width_ = os2 ? field<std::uint16_t>(18) : field<std::int32_t>(18);
    signed_height_ = os2 ? field<std::uint16_t>(20) : field<std::int32_t>(22);
    bits_ = field<std::uint16_t>(os2 ? 24 : 28);
    compression_ = os2 ? 0 : field<std::uint32_t>(30);
    expect(width_ > 0 && signed_height_ != 0, "its size is not positive");
    check_image_size(std::abs(signed_height_), width_);
    expect(compression_ != 1 && compression_ != 2,
           "run-length encoding is not supported; save it without compression, or as PNG");
    expect(compression_ == 0 || (compression_ == bit_fields && (bits_ == 16 || bits_ == 32)),
           "its compression is not supported");
    expect(bits_ == 1 || bits_ == 4 || (bits_ % 8 == 0 && bits_ >= 8 && bits_ <= 32), "its depth is not supported");
  }

  Image read() const {
    const std::string file = plain_file();
    const bool has_alpha = masks()[3] != 0;
    const int channels = has_alpha ? 4 : 3;
    int width = 0;
    int height = 0;
    const std::unique_ptr<std::uint8_t, decltype(&stb::stbi_image_free)> samples(
        stb::stbi_load_from_memory(reinterpret_cast<const std::uint8_t*>(file.data()), static_cast<int>(file.size()),
                                   &width, &height, nullptr, channels),
        stb::stbi_image_free);
    if (!samples) fail("the BMP cannot be decoded: ", stb::stbi_failure_reason());
    Image image{.height = height, .width = width};
    image.rgb.assign(samples.get(), samples.get() + channels * image.height * image.width);
    if (bits_ == 16) widen_as_pillow(image.rgb, channels);
    if (has_alpha) remove_alpha(image.rgb);
    image.rgb.shrink_to_fit();
    return image;
  }

 private:
  static constexpr std::uint32_t bit_fields = 3;
  static constexpr std::uint32_t file_header_size = 14;

  static void expect(bool holds, const char* reason) { require(holds, "the BMP cannot be decoded: ", reason); }

  std::string_view part(std::size_t start, std::size_t size) const {
    expect(start <= bytes_.size() && size <= bytes_.size() - start, "the file ends early");
    return bytes_.substr(start, size);
  }

  template <class T>
  T field(std::size_t offset) const {
    T value{};
    part(offset, sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  /// Of red, green, blue and alpha. A fourth byte that no mask names is padding.
  std::array<std::uint32_t, 4> masks() const {
    if (compression_ != bit_fields && bits_ == 16) return {0x7C00, 0x3E0, 0x1F, 0};
    if (compression_ != bit_fields) return {0xFF0000, 0xFF00, 0xFF, 0};
    return {field<std::uint32_t>(54), field<std::uint32_t>(58), field<std::uint32_t>(62),
            header_size_ >= 56 ? field<std::uint32_t>(66) : 0};
  }

  std::string plain_file() const {
    const std::size_t headers = file_header_size + header_size_;
    std::size_t start = field<std::uint32_t>(10);
    std::string palette;
    if (bits_ <= 8) {
      const std::size_t entry = header_size_ == 12 ? 3 : 4;
      const std::size_t listed = header_size_ == 12 ? 0 : field<std::uint32_t>(46);
      const std::size_t colours = listed > 0 ? listed : std::size_t{1} << bits_;
      if (start == headers) start += colours * entry;  // Some writers leave the palette out of the offset.
      for (std::size_t i = 0; i < colours && i < 256 && headers + (i + 1) * entry <= start; ++i)
        palette.append(part(headers + i * entry, 3)).push_back('\0');
      palette.resize(std::size_t{4} * 256);
    }
    expect(start >= headers, "its pixels start inside its header");
    // The last row may lack its padding.
    const Index row = (width_ * bits_ + 31) / 32 * 4;
    const std::string_view pixels = part(start, (std::abs(signed_height_) - 1) * row + (width_ * bits_ + 7) / 8);

    // The words from the file's size on, for a header of version 4.
    constexpr std::uint32_t v4_size = 108;
    std::array<std::uint32_t, 3 + v4_size / 4> words{
        0,
        0,
        static_cast<std::uint32_t>(file_header_size + v4_size + palette.size()),
        v4_size,
        static_cast<std::uint32_t>(width_),
        static_cast<std::uint32_t>(signed_height_),
        static_cast<std::uint32_t>(1 | bits_ << 16),
        bits_ == 16 || bits_ == 32 ? bit_fields : 0};
    std::copy_n(masks().data(), 4, &words[13]);
    return std::string("BM")
        .append(reinterpret_cast<const char*>(words.data()), sizeof words)
        .append(palette)
        .append(pixels);
  }

  /// stb repeats a narrow sample's bits to fill the byte, and Pillow scales it. They differ by up to 1.
  void widen_as_pillow(std::vector<std::uint8_t>& samples, int channels) const {
    for (int c = 0; c < 3; ++c) {
      const int bits = std::popcount(masks()[c]);
      for (std::size_t i = c; i < samples.size(); i += channels)
        samples[i] = static_cast<std::uint8_t>((samples[i] >> (8 - bits)) * 255 / ((1 << bits) - 1));
    }
  }

  std::string_view bytes_;
  std::uint32_t header_size_;
  Index width_ = 0;
  Index signed_height_ = 0;  ///< Negative if the top row comes first.
  Index bits_ = 0;
  std::uint32_t compression_ = 0;
};

}  // namespace halfstep::detail
