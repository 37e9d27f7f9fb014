#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <vector>

// From the samples that a file holds to 8-bit RGB.
namespace halfstep::detail {

/// From big-endian 16-bit samples to bytes, which are normally their upper halves. Cameras and scanners often store 8
/// to 12 bits unscaled, or a narrow band, and that would leave nothing to see. A fourth channel is alpha.
inline void narrow_samples(std::vector<std::uint8_t>& samples, int channels) {
  const std::size_t count = samples.size() / 2;
  const auto value = [&](std::size_t i) { return samples[2 * i] << 8 | samples[2 * i + 1]; };
  const auto is_alpha = [&](std::size_t i) { return channels == 4 && i % 4 == 3; };
  int lowest = 0xFFFF;
  int highest = 0;
  for (std::size_t i = 0; i < count; ++i) {
    if (is_alpha(i)) continue;
    lowest = std::min(lowest, value(i));
    highest = std::max(highest, value(i));
  }
  int offset = 0;
  int shift = 8;
  if (highest < 1 << 12) {
    // Two fixed scales, and not each image's own range, so that a set's images stay comparable.
    shift = highest < 1 << 8 ? 0 : 4;
  } else if (highest > lowest && highest - lowest < 1 << 8) {
    offset = lowest;
    shift = 0;
  }
  for (std::size_t i = 0; i < count; ++i)
    samples[i] = static_cast<std::uint8_t>(is_alpha(i) ? value(i) >> 8 : (value(i) - offset) >> shift);
  samples.resize(count);
}

/// The colour that lies under the most transparent pixel, if the picture cannot be told from it without alpha: it is
/// the only colour, or that of most strokes on a mostly empty canvas. Else null.
inline const std::uint8_t* colour_that_hides_picture(const std::vector<std::uint8_t>& rgba) {
  const std::uint8_t* ground = rgba.data();
  for (std::size_t at = 0; at < rgba.size(); at += 4) {
    if (rgba[at + 3] < ground[3]) ground = &rgba[at];
  }
  constexpr int indistinct = 8;
  std::size_t drawn = 0;
  std::size_t hidden = 0;
  std::size_t coloured = 0;
  for (std::size_t at = 0; at < rgba.size(); at += 4) {
    const bool same =
        std::equal(ground, ground + 3, &rgba[at], [](int a, int b) { return std::abs(a - b) <= indistinct; });
    const bool is_drawn = rgba[at + 3] > ground[3] + indistinct;
    if (is_drawn) ++drawn;
    if (is_drawn && same) ++hidden;
    if (!same) ++coloured;
  }
  const bool mostly_empty = 2 * drawn < rgba.size() / 4;
  return hidden > 0 && (coloured == 0 || (mostly_empty && 2 * hidden > drawn)) ? ground : nullptr;
}

/// From RGBA to RGB. Alpha is dropped, as it was when models were pretrained, unless it holds the picture. That is then
/// laid on white, or on black if it is light.
inline void remove_alpha(std::vector<std::uint8_t>& samples) {
  const std::uint8_t* hiding = colour_that_hides_picture(samples);
  const bool blends = hiding != nullptr;
  const int background = blends && hiding[0] + hiding[1] + hiding[2] > 3 * 127 ? 0 : 255;
  const std::size_t pixels = samples.size() / 4;
  for (std::size_t i = 0; i < pixels; ++i) {
    const int alpha = blends ? samples[4 * i + 3] : 255;
    for (std::size_t c = 0; c < 3; ++c)
      samples[3 * i + c] =
          static_cast<std::uint8_t>((samples[4 * i + c] * alpha + background * (255 - alpha) + 127) / 255);
  }
  samples.resize(3 * pixels);
}

}  // namespace halfstep::detail
