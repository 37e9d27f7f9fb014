#pragma once

#include <halfstep/tasks/tags/sentence.hpp>
#include <halfstep/text/tokenizer.hpp>

namespace halfstep::detail::tasks::tag_task {

/// Some of a sentence's words as a model takes them. Each word is tagged by one window, and is only context in others.
struct TagWindow {
  std::vector<std::int32_t> ids{};
  Index first_word = 0;
  /// Of the first token of each word that it tags; -1 for a word without tokens.
  std::vector<std::int32_t> positions{};

  static void fields(auto& archive, auto& self) { archive(self.ids, self.first_word, self.positions); }
};

/// Tokenizes each word by itself, as `transformers` does with `is_split_into_words`.
class TagWindowCutter {
 public:
  TagWindowCutter(Tokenizer tokenizer, Index length, Index overlap)
      : tokenizer_(std::move(tokenizer)), context_(overlap / 2) {
    const Encoding sample = tokenizer_.encode("a", {.offsets = OffsetUnit::bytes});
    bool is_after = false;
    for (std::size_t i = 0; i < sample.ids.size(); ++i) {
      is_after = is_after || sample.text_ids[i] >= 0;
      if (sample.text_ids[i] < 0) (is_after ? after_ : before_).push_back(sample.ids[i]);
    }
    room_ = length - std::ssize(before_) - std::ssize(after_);
    require(overlap >= 0 && overlap < room_, "--overlap must be from 0 to ", room_ - 1, " for --max-length ", length,
            ", but is ", overlap);
    // A byte-level vocabulary knows a word by the space before it.
    const std::vector<std::int32_t> spaced = tokens_of(" a", 0);
    if (spaced.size() == 1 && spaced != tokens_of("a", 0)) prefix_ = " ";
  }

  std::vector<TagWindow> operator()(const Sentence& sentence) const {
    // Where each word's tokens start. Only the first is tagged, so a word that would fill a window may be cut.
    std::vector<Index> starts{0};
    std::vector<std::int32_t> tokens;
    const Index words = std::ssize(sentence.words);
    for (Index word = 0; word < words; ++word) {
      const std::string_view text = sentence.text_of(word, word + 1);
      if (!text.empty()) {
        const std::vector<std::int32_t> own = tokens_of(prefix_ + std::string(text), room_ - 2 * context_);
        tokens.insert(tokens.end(), own.begin(), own.end());
      }
      starts.push_back(std::ssize(tokens));
    }

    const auto last_by = [&](Index token) {
      return std::upper_bound(starts.begin(), starts.end(), token) - starts.begin() - 1;
    };
    std::vector<TagWindow> windows;
    for (Index first = 0, end = 0; first < words && !tokens.empty(); first = end) {
      const Index from = *std::lower_bound(starts.begin(), starts.end(), starts[first] - context_);
      const Index to = starts[last_by(from + room_)];
      end = to == starts.back() ? words : most(first + 1, last_by(to - context_));
      TagWindow& window = windows.emplace_back(TagWindow{.ids = before_, .first_word = first});
      for (Index word = first; word < end; ++word) {
        const Index position = starts[word + 1] > starts[word] ? std::ssize(before_) + starts[word] - from : -1;
        window.positions.push_back(static_cast<std::int32_t>(position));
      }
      window.ids.insert(window.ids.end(), tokens.begin() + from, tokens.begin() + to);
      window.ids.insert(window.ids.end(), after_.begin(), after_.end());
    }
    return windows;
  }

 private:
  std::vector<std::int32_t> tokens_of(std::string_view text, Index most_tokens) const {
    return tokenizer_.encode(text, {.max_length = most_tokens, .special_tokens = false}).ids;
  }

  Tokenizer tokenizer_;
  Index context_;  // Tokens on either side of a window's own words.
  Index room_ = 0;
  std::vector<std::int32_t> before_;
  std::vector<std::int32_t> after_;
  std::string prefix_;
};

}  // namespace halfstep::detail::tasks::tag_task
