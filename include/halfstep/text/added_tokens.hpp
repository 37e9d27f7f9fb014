#pragma once

#include <halfstep/text/unicode.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace halfstep::detail {

/// A token that is found in the text as a whole, before the text is cut into words. The flags are tokenizer.json's.
struct AddedToken {
  std::string content;
  std::int32_t id = 0;
  bool special = true;
  bool normalized = false;   ///< Sought in the normalized text instead of the raw one.
  bool single_word = false;  ///< Not inside a longer word.
  bool lstrip = false;       ///< Swallows the white space before it.
  bool rstrip = false;       ///< Swallows the white space after it.
};

/// Finds added tokens: the leftmost first, and there the longest.
class AddedTokenFinder {
 public:
  void add(std::string pattern, const AddedToken& token) {
    if (pattern.empty()) return;
    auto& bucket = by_first_byte_[static_cast<unsigned char>(pattern.front())];
    const auto shorter = [&](const Pattern& other) { return other.text.size() < pattern.size(); };
    const auto place = std::find_if(bucket.begin(), bucket.end(), shorter);
    bucket.insert(place, {std::move(pattern), token});
  }

  /// Calls `on_token` with each token's id, and `on_text` with what lies between them.
  template <class OnText, class OnToken>
  void split(std::string_view text, OnText on_text, OnToken on_token) const {
    std::size_t done = 0;
    for (std::size_t at = 0; at < text.size();) {
      const Pattern* match = longest_at(text.substr(at));
      if (match == nullptr) {
        ++at;
        continue;
      }
      std::size_t start = at;
      at += match->text.size();
      if (match->token.single_word && touches_word(text, start, at)) continue;
      if (match->token.lstrip) start = unicode::trim_end(text.substr(0, start)).size();
      if (done < start) on_text(text.substr(done, start - done));
      on_token(match->token.id);
      done = match->token.rstrip ? text.size() - unicode::trim_start(text.substr(at)).size() : at;
    }
    if (done < text.size()) on_text(text.substr(done));
  }

 private:
  struct Pattern {
    std::string text;
    AddedToken token;
  };

  const Pattern* longest_at(std::string_view rest) const {
    for (const Pattern& pattern : by_first_byte_[static_cast<unsigned char>(rest.front())]) {
      if (rest.starts_with(pattern.text)) return &pattern;
    }
    return nullptr;
  }

  static bool touches_word(std::string_view text, std::size_t start, std::size_t end) {
    return (start > 0 && unicode::is_word_character(unicode::previous(text, start))) ||
           (end < text.size() && unicode::is_word_character(unicode::next(text, end)));
  }

  std::array<std::vector<Pattern>, 256> by_first_byte_;
};

}  // namespace halfstep::detail
