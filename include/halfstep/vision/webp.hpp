#pragma once

#include <halfstep/vision/exif.hpp>
#include <halfstep/vision/orientation.hpp>
#include <halfstep/vision/samples.hpp>

#include <webp/demux.h>

#include <memory>
#include <string_view>

namespace halfstep::detail {

inline int webp_orientation(const WebPDemuxer& file) {
  WebPChunkIterator exif;
  if (WebPDemuxGetChunk(&file, "EXIF", 1, &exif) == 0) return 1;
  const std::string_view bytes(reinterpret_cast<const char*>(exif.chunk.bytes), exif.chunk.size);
  WebPDemuxReleaseChunkIterator(&exif);
  return exif_orientation(bytes);
}

/// The first frame. As in Pillow, the decoder for animations reads still images too.
inline Image read_webp(std::string_view bytes) {
  const WebPData data{.bytes = reinterpret_cast<const std::uint8_t*>(bytes.data()), .size = bytes.size()};
  const std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> file(WebPDemux(&data), WebPDemuxDelete);
  require(file != nullptr, "the WebP image cannot be decoded: it is damaged or ends early");
  Image image{.height = WebPDemuxGetI(file.get(), WEBP_FF_CANVAS_HEIGHT),
              .width = WebPDemuxGetI(file.get(), WEBP_FF_CANVAS_WIDTH)};
  check_image_size(image.height, image.width);
  {
    const std::unique_ptr<WebPAnimDecoder, decltype(&WebPAnimDecoderDelete)> decoder(WebPAnimDecoderNew(&data, nullptr),
                                                                                     WebPAnimDecoderDelete);
    std::uint8_t* rgba = nullptr;
    int time = 0;
    require(decoder && WebPAnimDecoderGetNext(decoder.get(), &rgba, &time) != 0,
            "the WebP image cannot be decoded: its pixels are damaged, or memory is short");
    image.rgb.assign(rgba, rgba + 4 * image.height * image.width);
  }
  remove_alpha(image.rgb);
  image.rgb.shrink_to_fit();
  return upright(std::move(image), webp_orientation(*file));
}

}  // namespace halfstep::detail
