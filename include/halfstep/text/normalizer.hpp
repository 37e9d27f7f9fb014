#pragma once

#include <halfstep/text/unicode.hpp>

#include <cstddef>
#include <string>
#include <string_view>

namespace halfstep::detail {

/// BERT's clean-up of raw text. The steps run in the order of the members.
struct BertNormalizer {
  bool clean_text = true;          ///< Drops control characters, and makes all white space a plain space.
  bool isolate_ideographs = true;  ///< Chinese has no spaces, so each character becomes a word.
  bool strip_accents = true;
  bool lowercase = true;

  std::string operator()(std::string_view text) const {
    std::u32string characters;
    characters.reserve(text.size());
    for (std::size_t at = 0; at < text.size();) {
      const char32_t c = unicode::next(text, at);
      if (clean_text && unicode::is_control(c)) continue;
      if (isolate_ideographs && unicode::is_ideograph(c)) {
        characters += {U' ', c, U' '};
      } else {
        characters += clean_text && unicode::is_space(c) ? U' ' : c;
      }
    }
    if (strip_accents) characters = unicode::decompose(characters);

    std::string result;
    result.reserve(text.size());
    for (const char32_t c : characters) {
      if (strip_accents && unicode::is_accent(c)) continue;
      if (lowercase) {
        unicode::append_lowercase(result, c);
      } else {
        unicode::append(result, c);
      }
    }
    return result;
  }
};

}  // namespace halfstep::detail
