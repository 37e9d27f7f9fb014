#pragma once

#include <halfstep/text/unicode.hpp>

#include <cstddef>
#include <string_view>

namespace halfstep::detail {

/// Cuts normalized text into words: at white space, and around each punctuation mark.
struct BertPreTokenizer {
  template <class OnWord>
  void operator()(std::string_view text, OnWord on_word) const {
    std::size_t word = 0;
    for (std::size_t at = 0; at < text.size();) {
      const std::size_t start = at;
      const char32_t c = unicode::next(text, at);
      const bool space = unicode::is_space(c);
      if (!space && !unicode::is_punctuation(c)) continue;
      if (word < start) on_word(text.substr(word, start - word));
      if (!space) on_word(text.substr(start, at - start));
      word = at;
    }
    if (word < text.size()) on_word(text.substr(word));
  }
};

}  // namespace halfstep::detail
