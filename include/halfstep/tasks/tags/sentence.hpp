#pragma once

#include <halfstep/tasks/identity.hpp>
#include <halfstep/tasks/tags/tag_schemes.hpp>
#include <halfstep/text/encoding.hpp>
#include <halfstep/text/unicode.hpp>

#include <functional>

namespace halfstep::detail::tasks::tag_task {

/// A sentence's words, tokens and windows are in memory at once.
inline constexpr std::size_t max_sentence_bytes = std::size_t{16} << 20;

/// Words to tag together. It may be a whole document.
struct Sentence {
  std::string place;
  std::optional<std::string> id{};
  std::optional<std::string> split_group{};
  std::string text{};
  std::vector<TextSpan> words{};    ///< Bytes of the text.
  std::vector<std::string> tags{};  ///< As the file has them, if it is labelled.

  /// Cuts at blanks, and around each punctuation mark and Chinese character, as BERT does.
  void set_text(std::string_view running) {
    require_fits(running.size());
    text = running;
    bool in_word = false;
    for (std::size_t at = 0; at < text.size();) {
      const auto begin = static_cast<std::int32_t>(at);
      const char32_t c = unicode::next(text, at);
      const bool alone = unicode::is_in<unicode::punctuation>(c) || unicode::is_in<unicode::ideographs>(c);
      const bool blank = unicode::is_space(c);
      if (!blank && (alone || !in_word)) words.push_back({.begin = begin});
      if (!blank) words.back().end = static_cast<std::int32_t>(at);
      in_word = !blank && !alone;
    }
  }

  void add_word(std::string_view own) {
    require_fits(text.size() + own.size() + 1);
    if (!words.empty()) text += ' ';
    const auto begin = static_cast<std::int32_t>(text.size());
    text += own;
    words.push_back({.begin = begin, .end = static_cast<std::int32_t>(text.size())});
  }

  /// From the word `first` up to, but without, `end`.
  std::string_view text_of(Index first, Index end) const {
    return std::string_view(text).substr(words[first].begin, words[end - 1].end - words[first].begin);
  }

  std::vector<Chunk> chunks() const {
    std::vector<Tag> parsed;
    parsed.reserve(tags.size());
    for (const std::string& tag : tags) parsed.push_back(tag_in(tag));
    return chunks_of(parsed);
  }

  std::uint64_t identity() const { return Identity().add_text(text).value(); }

  static void fields(auto& archive, auto& self) {
    archive(self.place, self.id, self.split_group, self.text, self.words, self.tags);
  }

 private:
  static void require_fits(std::size_t bytes) {
    require(bytes <= max_sentence_bytes, "the text is longer than the limit of ", max_sentence_bytes >> 20, " MiB");
  }
};

using TakeSentence = std::function<void(const Sentence&)>;
using SkipSentence = std::function<void(std::string_view fault)>;

}  // namespace halfstep::detail::tasks::tag_task
