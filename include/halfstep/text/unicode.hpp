#pragma once

// Characters as the `tokenizers` library sees them. It takes categories, decompositions and case from several editions
// of Unicode, so utf8proc alone would give other ids for hundreds of characters, and which ones would depend on its
// version. All text here is valid UTF-8.

#include <halfstep/text/unicode_tables.hpp>

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <span>
#include <string>
#include <string_view>

// The tokenizers library takes its character classes from several editions of Unicode. unicode_tables.hpp records them,
// which is why no code point is treated differently here.
namespace halfstep::detail::unicode {

/// A table of unicode_tables.hpp. The first plane, which has nearly all text, is looked up and not searched.
class CharacterSet {
 public:
  explicit CharacterSet(std::span<const char32_t> bounds) : bounds_(bounds) {
    for (std::size_t i = 0; i < bounds.size(); i += 2) {
      for (char32_t c = bounds[i]; c < bounds[i + 1] && c < plane; ++c) first_plane_[c / 64] |= bit(c);
    }
  }

  bool contains(char32_t c) const {
    if (c < plane) return (first_plane_[c / 64] & bit(c)) != 0;
    return (std::upper_bound(bounds_.begin(), bounds_.end(), c) - bounds_.begin()) % 2 == 1;
  }

 private:
  static constexpr char32_t plane = 0x10000;
  static std::uint64_t bit(char32_t c) { return std::uint64_t{1} << c % 64; }

  std::span<const char32_t> bounds_;
  std::array<std::uint64_t, plane / 64> first_plane_{};
};

template <const auto& Table>
bool is_in(char32_t c) {
  static const CharacterSet set({std::begin(Table), std::end(Table)});
  return set.contains(c);
}

inline bool is_continuation(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80U; }

/// The character at `at`, which moves past it.
inline char32_t next(std::string_view text, std::size_t& at) {
  const auto lead = static_cast<unsigned char>(text[at++]);
  if (lead < 0x80) return lead;
  // Not utf8proc_iterate, which would check the text again on every pass.
  const int following = lead >= 0xF0 ? 3 : lead >= 0xE0 ? 2 : 1;
  char32_t c = lead & (0x3FU >> following);
  for (int i = 0; i < following; ++i) c = c << 6 | (static_cast<unsigned char>(text[at++]) & 0x3FU);
  return c;
}

/// The character before `at`, which moves to its start.
inline char32_t previous(std::string_view text, std::size_t& at) {
  do {
    --at;
  } while (is_continuation(text[at]));
  std::size_t copy = at;
  return next(text, copy);
}

inline void append(std::string& text, char32_t c) {
  if (c < 0x80) {
    text += static_cast<char>(c);
    return;
  }
  std::array<utf8proc_uint8_t, 4> bytes{};
  const auto length = utf8proc_encode_char(static_cast<utf8proc_int32_t>(c), bytes.data());
  text.append(reinterpret_cast<const char*>(bytes.data()), static_cast<std::size_t>(length));
}

inline std::size_t length(std::string_view text) {
  return text.size() - static_cast<std::size_t>(std::count_if(text.begin(), text.end(), is_continuation));
}

inline bool is_space(char32_t c) { return c == ' ' || ((c < ' ' || c >= 0x80) && is_in<spaces>(c)); }

/// One character at a time, so a final sigma gets no special form.
inline char32_t to_lowercase(char32_t c) {
  if (c < 0x80) return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
  if (c >= recent_capitals[0]) {
    const auto* recent = std::lower_bound(std::begin(recent_capitals), std::end(recent_capitals), c);
    if (recent != std::end(recent_capitals) && *recent == c)
      return recent_lowercase[recent - std::begin(recent_capitals)];
  }
  return static_cast<char32_t>(utf8proc_tolower(static_cast<utf8proc_int32_t>(c)));
}

inline int combining_class(char32_t c) {
  return is_in<combining>(c) ? utf8proc_get_property(static_cast<utf8proc_int32_t>(c))->combining_class : 0;
}

inline bool decomposes(char32_t c, bool compatibility) {
  return is_in<decomposable>(c) || (compatibility && is_in<compatible>(c));
}

/// Calls `on_part` with each character of form D, or with `compatibility` of form KD.
template <class OnPart>
void decompose(char32_t c, bool compatibility, OnPart on_part) {
  if (!decomposes(c, compatibility)) return on_part(c);
  std::array<utf8proc_int32_t, 18> parts{};  // The length of U+FDFA, the longest.
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (compatibility ? UTF8PROC_COMPAT : 0));
  const auto count =
      utf8proc_decompose_char(static_cast<utf8proc_int32_t>(c), parts.data(), parts.size(), options, nullptr);
  for (utf8proc_ssize_t i = 0; i < count; ++i) on_part(static_cast<char32_t>(parts.at(static_cast<std::size_t>(i))));
}

/// The one character that form C has for these two, or 0.
inline char32_t composed(char32_t first, char32_t second) {
  // Early releases of utf8proc take the one before Hangul's final consonants for one of them.
  if (second == 0x11A7) return 0;
  std::array pair{static_cast<utf8proc_int32_t>(first), static_cast<utf8proc_int32_t>(second)};
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
  if (utf8proc_normalize_utf32(pair.data(), pair.size(), options) != 1) return 0;
  const auto both = static_cast<char32_t>(pair[0]);
  return is_in<decomposable>(both) ? both : 0;
}

inline std::string_view trim_start(std::string_view text) {
  for (std::size_t at = 0; !text.empty() && is_space(next(text, at)); at = 0) text.remove_prefix(at);
  return text;
}

inline std::string_view trim_end(std::string_view text) {
  for (std::size_t at = text.size(); at > 0 && is_space(previous(text, at));) text = text.substr(0, at);
  return text;
}

}  // namespace halfstep::detail::unicode
