#pragma once

// Characters as the `tokenizers` library sees them. It takes categories, decompositions and case from three different
// editions of Unicode, so utf8proc alone would give other ids for some 600 characters, and which ones would depend on
// its version. All text here is valid UTF-8.

#include <halfstep/text/unicode_tables.hpp>

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <iterator>
#include <span>
#include <string>
#include <string_view>

namespace halfstep::detail::unicode {

/// `bounds` holds the first code point of each range and the one after its last, in order.
inline bool in_ranges(std::span<const char32_t> bounds, char32_t c) {
  return (std::upper_bound(bounds.begin(), bounds.end(), c) - bounds.begin()) % 2 == 1;
}

inline bool is_continuation(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80U; }

/// The character at `at`, which moves past it.
inline char32_t next(std::string_view text, std::size_t& at) {
  const auto lead = static_cast<unsigned char>(text[at]);
  utf8proc_int32_t c = lead;
  const auto length = lead < 0x80 ? 1
                                  : utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data() + at),
                                                     static_cast<utf8proc_ssize_t>(text.size() - at), &c);
  at += static_cast<std::size_t>(length);
  return static_cast<char32_t>(c);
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
  text.append(bytes.begin(), bytes.begin() + length);
}

inline std::size_t length(std::string_view text) {
  return text.size() - static_cast<std::size_t>(std::count_if(text.begin(), text.end(), is_continuation));
}

inline bool is_space(char32_t c) { return (c <= ' ' || c >= 0x80) && in_ranges(spaces, c); }
inline bool is_control(char32_t c) { return (c < ' ' || c >= 0x7F) && in_ranges(controls, c); }
inline bool is_punctuation(char32_t c) { return (c < 'a' || c > 'z') && in_ranges(punctuation, c); }
inline bool is_ideograph(char32_t c) { return c >= 0x80 && in_ranges(ideographs, c); }
inline bool is_accent(char32_t c) { return c >= 0x80 && in_ranges(accents, c); }

/// What `\w` matches in a regular expression.
inline bool is_word_character(char32_t c) {
  constexpr std::array<char32_t, 10> joiners_and_enclosed_letters{0x200C,  0x200E,  0x24B6,  0x24EA,  0x1F130,
                                                                  0x1F14A, 0x1F150, 0x1F16A, 0x1F170, 0x1F18A};
  const std::string_view category = utf8proc_category_string(static_cast<utf8proc_int32_t>(c));
  return category[0] == 'L' || category[0] == 'M' || category == "Nd" || category == "Nl" || category == "Pc" ||
         in_ranges(joiners_and_enclosed_letters, c);
}

/// One character at a time, so a final sigma gets no special form.
inline void append_lowercase(std::string& text, char32_t c) {
  if (c < 0x80) {
    append(text, c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
  } else if (c == 0x130) {  // The capital I with a dot is the only character that becomes two.
    text += "i\u0307";
  } else {
    const auto* recent = std::lower_bound(std::begin(recent_capitals), std::end(recent_capitals), c);
    const bool is_recent = recent != std::end(recent_capitals) && *recent == c;
    append(text, is_recent ? recent_lowercase[recent - std::begin(recent_capitals)]
                           : static_cast<char32_t>(utf8proc_tolower(static_cast<utf8proc_int32_t>(c))));
  }
}

inline int combining_class(char32_t c) {
  return in_ranges(combining, c) ? utf8proc_get_property(static_cast<utf8proc_int32_t>(c))->combining_class : 0;
}

/// Normalization form D.
inline std::u32string decompose(std::u32string_view text) {
  std::u32string result;
  result.reserve(text.size());
  for (const char32_t c : text) {
    if (c < 0x80 || !in_ranges(decomposable, c)) {
      result += c;
      continue;
    }
    std::array<utf8proc_int32_t, 8> parts{};  // No canonical decomposition has more than four.
    const auto count = utf8proc_decompose_char(static_cast<utf8proc_int32_t>(c), parts.data(), parts.size(),
                                               UTF8PROC_DECOMPOSE, nullptr);
    result.append(parts.begin(), parts.begin() + count);
  }
  const auto is_mark = [](char32_t c) { return c >= 0x80 && combining_class(c) != 0; };
  for (auto run = result.begin(); (run = std::find_if(run, result.end(), is_mark)) != result.end();) {
    const auto end = std::find_if_not(run, result.end(), is_mark);
    if (end - run > 1) {
      std::stable_sort(run, end, [](char32_t a, char32_t b) { return combining_class(a) < combining_class(b); });
    }
    run = end;
  }
  return result;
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
