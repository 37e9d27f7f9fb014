#pragma once

// The steps that cut normalized text into words. Each appends to `words`, which lie in its buffer or in the text.

#include <halfstep/text/aligned_text.hpp>
#include <halfstep/text/unicode.hpp>

#include <algorithm>
#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace halfstep::detail {

using Words = std::vector<AlignedText>;
using PreTokenizerStep = std::function<void(const AlignedText&, TextBuffer&, Words&)>;

/// Cuts at white space, and for BERT around each punctuation mark.
struct SplitAtSpaces {
  bool isolate_punctuation = false;

  void operator()(const AlignedText& text, TextBuffer& /*out*/, Words& words) const {
    std::size_t word = 0;
    for (std::size_t at = 0; at < text.size();) {
      const std::size_t start = at;
      const char32_t c = unicode::next(text.bytes, at);
      if (c >= 'a' && c <= 'z') continue;
      const bool space = unicode::is_space(c);
      if (!space && !(isolate_punctuation && unicode::is_in<unicode::punctuation>(c))) continue;
      if (word < start) words.push_back(text.slice(word, start));
      if (!space) words.push_back(text.slice(start, at));
      word = at;
    }
    if (word < text.size()) words.push_back(text.slice(word, text.size()));
  }
};

/// Cuts around each run of digits, or around each digit.
struct SplitAtDigits {
  bool individual = false;

  void operator()(const AlignedText& text, TextBuffer& /*out*/, Words& words) const {
    std::size_t word = 0;
    bool after_digit = false;
    for (std::size_t at = 0; at < text.size();) {
      const std::size_t start = at;
      const bool digit = unicode::is_in<unicode::numbers>(unicode::next(text.bytes, at));
      if (word < start && (digit != after_digit || (digit && individual))) {
        words.push_back(text.slice(word, start));
        word = start;
      }
      after_digit = digit;
    }
    words.push_back(text.slice(word, text.size()));
  }
};

enum class CharacterKind { letter, number, space, other };

inline CharacterKind kind_of_character(char32_t c) {
  if (unicode::is_in<unicode::letters>(c)) return CharacterKind::letter;
  if (unicode::is_space(c)) return CharacterKind::space;
  return unicode::is_in<unicode::numbers>(c) ? CharacterKind::number : CharacterKind::other;
}

/// Cuts a text into the matches of Llama 3's regular expression.
struct SplitAsLlama3 {
  static constexpr const char* expression = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|)"
                                            R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

  void operator()(const AlignedText& text, TextBuffer& /*out*/, Words& words) const {
    for (std::size_t at = 0; at < text.size(); at += words.back().size())
      words.push_back(text.slice(at, at + word_size(text.bytes.substr(at))));
  }

 private:
  using Kind = CharacterKind;

  /// Where at most `limit` characters of a kind end, from `at` on.
  static std::size_t run_end(std::string_view text, std::size_t at, Kind kind,
                             std::size_t limit = std::string_view::npos) {
    for (std::size_t after = at;
         at < text.size() && limit-- > 0 && kind_of_character(unicode::next(text, after)) == kind;)
      at = after;
    return at;
  }

  static std::size_t contraction_size(std::string_view text) {
    if (text[0] != '\'') return 0;
    // The expression takes the long s for a case of s.
    for (const std::string_view ending : {"s",  "S",  "\u017F", "t",  "T",  "m",  "M",  "d",  "D",  "re", "rE",
                                          "Re", "RE", "ve",     "vE", "Ve", "VE", "ll", "lL", "Ll", "LL"}) {
      if (text.substr(1).starts_with(ending)) return 1 + ending.size();
    }
    return 0;
  }

  static std::size_t word_size(std::string_view text) {
    if (const std::size_t size = contraction_size(text); size > 0) return size;
    std::size_t second = 0;
    const char32_t first = unicode::next(text, second);
    const Kind kind = kind_of_character(first);
    if (kind == Kind::number) return run_end(text, 0, kind, 3);
    const std::size_t letters = first == '\r' || first == '\n' ? second : run_end(text, second, Kind::letter);
    if (kind == Kind::letter || letters > second) return letters;
    const std::size_t start = first == ' ' ? second : 0;
    if (const std::size_t end = run_end(text, start, Kind::other); end > start)
      return std::min(text.find_first_not_of("\r\n", end), text.size());
    std::size_t end = run_end(text, 0, Kind::space);
    if (const std::size_t line = text.substr(0, end).find_last_of("\r\n"); line != std::string_view::npos)
      return line + 1;
    // White space leaves its last character for the next word.
    if (end < text.size() && end > second) unicode::previous(text, end);
    return end;
  }
};

/// SentencePiece's way: a visible marker takes the place of each space, and starts a word.
struct Metaspace {
  enum class Prepend { always, first, never };

  std::string marker;                 ///< One character.
  Prepend prepend = Prepend::always;  ///< `first` means only at the start of the caller's text, and needs origins.
  bool split = true;

  void operator()(const AlignedText& text, TextBuffer& out, Words& words) const {
    out.start(text);
    const bool wanted = prepend == Prepend::always || (prepend == Prepend::first && text.origin(0) == 0);
    if (wanted && text.bytes.front() != ' ' && !text.bytes.starts_with(marker)) out.append(marker, text.origin(0));
    std::size_t done = 0;
    for (std::size_t space = 0; (space = text.bytes.find(' ', done)) != std::string_view::npos; done = space + 1) {
      out.append(text.slice(done, space));
      out.append(marker, text.origin(space));
    }
    out.append(text.slice(done, text.size()));

    const AlignedText marked = out.text();
    for (std::size_t start = 0, end = 0; start < marked.size(); start = end) {
      end = split ? std::min(marked.bytes.find(marker, start + 1), marked.size()) : marked.size();
      words.push_back(marked.slice(start, end));
    }
  }
};

/// Puts a space before a text that starts with none, so that its first word is spelled like any other.
inline void add_prefix_space(const AlignedText& text, TextBuffer& out, Words& words) {
  if (text.bytes.front() == ' ') return words.push_back(text);
  out.start(text);
  out.append(U' ', text.origin(0));
  out.append(text);
  words.push_back(out.text());
}

/// GPT-2's way: every byte is spelled by a visible character, so that no text is unknown.
struct ByteLevel {
  static constexpr char32_t visible_space = 0x120;

  bool split = true;

  void operator()(const AlignedText& text, TextBuffer& out, Words& words) const {
    out.start(text);
    for (std::size_t at = 0; at < text.size(); ++at) out.append(visible(text.bytes[at]), text.origin(at));
    const AlignedText spelled = out.text();
    if (!split) return words.push_back(spelled);
    for (std::size_t at = 0, spelled_at = 0; at < text.size();) {
      const std::size_t start = spelled_at;
      for (const std::size_t end = word_end(text.bytes, at); at < end; ++at) {
        spelled_at += visible(text.bytes[at]) < 0x80 ? 1 : 2;
      }
      words.push_back(spelled.slice(start, spelled_at));
    }
  }

 private:
  using Kind = CharacterKind;

  /// Bytes that are visible in Latin-1 stand for themselves, and the rest are numbered from U+0100.
  static char32_t visible(char byte) {
    const char32_t c = static_cast<unsigned char>(byte);
    if (c <= 0x20) return 0x100 + c;
    if (c >= 0x7F && c <= 0xA0) return 0x121 + (c - 0x7F);
    return c == 0xAD ? 0x143 : c;
  }

  /// A word is an English contraction, or a run of one kind, which a single space may lead.
  static std::size_t word_end(std::string_view text, std::size_t start) {
    if (text[start] == '\'') {
      for (const std::string_view ending : {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"}) {
        if (text.substr(start).starts_with(ending)) return start + ending.size();
      }
    }
    std::size_t last = start;
    std::size_t end = text[start] == ' ' && start + 1 < text.size() ? start + 1 : start;
    if (end > start) last = end;
    const Kind kind = kind_of_character(unicode::next(text, end));
    for (std::size_t after = end; end < text.size() && kind_of_character(unicode::next(text, after)) == kind;
         end = after) {
      last = end;
    }
    // White space leaves its last character for the next word.
    return kind == Kind::space && end < text.size() && last > start ? last : end;
  }
};

struct PreTokenizer {
  /// One step's result.
  struct Scratch {
    TextBuffer buffer;
    Words words;
  };

  std::vector<PreTokenizerStep> steps;
  bool needs_origins = false;

  /// Calls `on_word` with each word of a text. No word is empty, and no step is given an empty text.
  template <class OnWord>
  void operator()(const AlignedText& text, std::vector<Scratch>& scratch, const OnWord& on_word) const {
    if (text.size() == 0) return;
    if (steps.empty()) return on_word(text);
    scratch.resize(steps.size());
    run_from(0, text, scratch, on_word);
  }

 private:
  template <class OnWord>
  void run_from(std::size_t step, const AlignedText& text, std::vector<Scratch>& scratch, const OnWord& on_word) const {
    auto& [buffer, words] = scratch[step];
    words.clear();
    steps[step](text, buffer, words);
    for (const AlignedText& word : words) {
      if (step + 1 < steps.size()) {
        run_from(step + 1, word, scratch, on_word);
      } else {
        on_word(word);
      }
    }
  }
};

}  // namespace halfstep::detail
