#pragma once

#include <halfstep/io/iconv.hpp>
#include <halfstep/io/strings.hpp>

#include <array>

namespace halfstep::detail {

HALFSTEP_FILES_INLINE std::size_t find_invalid_utf8(std::string_view text) {
  constexpr std::size_t piece_bytes = 512;
  std::array<char, 4 * piece_bytes> room;
  for (std::size_t at = 0; at < text.size();) {
    if (static_cast<unsigned char>(text[at]) < 0x80) {
      ++at;
      continue;
    }
    // UTF-32 has exactly Unicode's characters: no surrogates, and nothing above U+10FFFF.
    thread_local Iconv check("UTF-32LE", "UTF-8");
    require(check.is_open(), "this system's iconv cannot convert UTF-8 to UTF-32");
    const std::string_view piece = text.substr(at, piece_bytes);
    std::string_view rest = piece;
    if (check.convert(rest, room).empty()) return at;
    at += piece.size() - rest.size();
  }
  return std::string_view::npos;
}

HALFSTEP_FILES_INLINE std::string printable(std::string_view text) {
  std::string result;
  const auto spell = [&](char c) {
    const auto byte = static_cast<unsigned char>(c);
    result += {'\\', 'x', "0123456789ABCDEF"[byte >> 4], "0123456789ABCDEF"[byte & 15]};
  };
  while (!text.empty()) {
    const std::string_view valid = text.substr(0, find_invalid_utf8(text));
    for (std::size_t at = 0; at < valid.size(); ++at) {
      const auto byte = static_cast<unsigned char>(valid[at]);
      if (byte == 0xC2 && static_cast<unsigned char>(valid[at + 1]) < 0xA0) {  // U+0080 to U+009F.
        spell(valid[at]);
        spell(valid[++at]);
      } else if ((byte < 0x20 && byte != '\n' && byte != '\t') || byte == 0x7F) {
        spell(valid[at]);
      } else {
        result += valid[at];
      }
    }
    if (valid.size() == text.size()) break;
    spell(text[valid.size()]);
    text.remove_prefix(valid.size() + 1);
  }
  return result;
}

}  // namespace halfstep::detail
