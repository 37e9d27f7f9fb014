#pragma once

#include <halfstep/tasks/batch.hpp>
#include <halfstep/tasks/fingerprint.hpp>
#include <halfstep/tasks/questions/question.hpp>
#include <halfstep/text/tokenizer.hpp>

#include <algorithm>
#include <span>

// From questions to the model's inputs, and from an answer's bytes to its tokens.
namespace halfstep::detail::tasks::question_task {

/// A question with a part of its passage.
struct Window {
  std::vector<std::int32_t> ids, type_ids;
  std::int32_t first = 0;         ///< The position of the passage's first token.
  std::vector<TextSpan> bytes{};  ///< Of each of the passage's tokens.
  /// The position that stands for no answer, which is never a token of the passage.
  std::int32_t null = 0;
  std::int32_t start = 0, end = 0;  ///< To train on: the answer's first and last token, or `null`.
  AnswerType type = AnswerType::none;

  bool has_answer() const { return start != null; }

  /// Those that scoring needs.
  static void fields(auto& archive, auto& self) { archive(self.ids, self.type_ids, self.first, self.bytes, self.null); }
};

inline void add_window(Fingerprint& fingerprint, const Window& window) {
  fingerprint.add(window.ids, window.start, window.end, static_cast<int>(window.type));
}

struct WindowSettings {
  Index length, overlap, question_length;
  bool passage_first = false;  ///< As `transformers` has it for XLNet.
  int threads = 0;
};

class WindowCutter {
 public:
  /// Questions to cut at once: enough for all threads, and few enough to hold long documents.
  static constexpr std::size_t together = 256;

  WindowCutter(Tokenizer tokenizer, const WindowSettings& settings)
      : tokenizer_(std::move(tokenizer)), settings_(settings) {
    const Index special = std::ssize(tokenizer_.encode_pair("", "").ids);
    require(special + settings.question_length + settings.overlap < settings.length, "--max-length ", settings.length,
            " leaves no room beside --max-question-length ", settings.question_length, ", --overlap ", settings.overlap,
            " and ", special, " special tokens");
  }

  /// Each question's windows, none of which has an answer yet.
  std::vector<std::vector<Window>> operator()(std::span<const Question> questions) {
    std::vector<std::string> texts, passages;
    for (const Question& question : questions) {
      texts.push_back(shortened(question));
      passages.push_back(*question.passage);
    }
    std::vector<std::vector<Window>> windows;
    for (auto& encodings : tokenizer_.encode_windows(
             texts, passages, settings_.overlap,
             {.max_length = settings_.length, .offsets = OffsetUnit::bytes, .threads = settings_.threads})) {
      auto& own = windows.emplace_back();
      for (Encoding& encoding : encodings) own.push_back(make_window(std::move(encoding)));
    }
    return windows;
  }

  enum class Marking { done, no_tokens, too_long };

  /// Marks the answer in each window that holds all of it.
  Marking mark_answer(const Question& question, std::vector<Window>& windows) const {
    // In the passage's own tokens: those that a window holds of a longer answer must not pass for all.
    Index first = -1, last = -1;
    for_each_with_shift(windows, [&](const Window& window, Index shift) {
      for (Index i = 0; i < std::ssize(window.bytes); ++i) {
        if (window.bytes[i].end <= question.span->begin || window.bytes[i].begin >= question.span->end) continue;
        if (first < 0) first = shift + i;
        last = std::max(last, shift + i);
      }
    });
    if (first < 0) return Marking::no_tokens;
    bool found = false;
    for_each_with_shift(windows, [&](Window& window, Index shift) {
      if (first < shift || last >= shift + std::ssize(window.bytes)) return;
      window.start = static_cast<std::int32_t>(window.first + first - shift);
      window.end = static_cast<std::int32_t>(window.first + last - shift);
      window.type = question.type;
      found = true;
    });
    if (found && question.evidence) drop_unclear(*question.evidence, windows);
    return found ? Marking::done : Marking::too_long;
  }

  Tally cut_questions;

 private:
  /// A window with only a part of a long answer is no fair example either way, unless no other has more after the tag.
  static void drop_unclear(const TextSpan& evidence, std::vector<Window>& windows) {
    const auto fullest = std::find_if(windows.rbegin(), windows.rend(), [](const Window& w) { return w.has_answer(); });
    const std::int32_t fullest_end = fullest->bytes.back().end;
    std::erase_if(windows, [&](const Window& window) {
      const std::int32_t begin = window.bytes.front().begin, end = window.bytes.back().end;
      if (window.has_answer()) return end < std::min(evidence.end, fullest_end);
      return begin < evidence.end && end > evidence.begin;
    });
  }

  template <class F>
  void for_each_with_shift(std::vector<Window>& windows, const F& f) const {
    Index shift = 0;
    for (Window& window : windows) {
      f(window, shift);
      shift += std::ssize(window.bytes) - settings_.overlap;
    }
  }

  std::string shortened(const Question& question) {
    std::string text(unicode::trim_end(unicode::trim_start(question.text)));
    // The first position stands for no answer, and a decoder's tokenizer may put no token of its own there.
    if (text.empty() && tokenizer_.encode("").ids.empty()) return "?";
    // A loop, since a word that is cut may take other tokens than it did.
    for (bool cut = false;; cut = true) {
      const auto tokens = tokenizer_.encode(text, {.special_tokens = false, .offsets = OffsetUnit::bytes}).offsets;
      if (std::ssize(tokens) <= settings_.question_length) return text;
      if (!cut) cut_questions.add(question.name());
      std::size_t last = text.size();
      unicode::previous(text, last);
      text.resize(std::min<std::size_t>(tokens[settings_.question_length].begin, last));
    }
  }

  Window make_window(Encoding encoding) const {
    const std::vector<std::int8_t>& owners = encoding.text_ids;
    const auto first = std::find(owners.begin(), owners.end(), 1) - owners.begin();
    const auto count = std::count(owners.begin(), owners.end(), 1);
    Window window{.ids = std::move(encoding.ids),
                  .type_ids = std::move(encoding.type_ids),
                  .first = static_cast<std::int32_t>(first),
                  .bytes = {encoding.offsets.begin() + first, encoding.offsets.begin() + first + count}};
    if (settings_.passage_first) {
      // From `question <sep> passage <sep> <cls>`.
      const Index size = std::ssize(window.ids), asked = size - count - 2;
      require(asked > 0 && (count == 0 || first == asked), "the tokenizer lacks XLNet's template for pairs");
      std::rotate(window.ids.begin(), window.ids.begin() + asked, window.ids.end() - 1);
      std::fill(std::fill_n(window.type_ids.begin(), count + 1, 0), window.type_ids.end() - 1, 1);
      window.first = 0;
      window.null = static_cast<std::int32_t>(size - 1);
    }
    window.start = window.null;
    window.end = window.null;
    return window;
  }

  Tokenizer tokenizer_;
  WindowSettings settings_;
};

class WindowSet final : public Inputs {
 public:
  Index size() const override { return std::ssize(windows); }
  Index size_of(Index row) const override { return std::ssize(windows[row].ids); }

  Batch fetch(std::span<const Index> rows, std::optional<Index> /*epoch*/) const override {
    Batch result;
    for (const Index row : rows) {
      const Window& window = windows[row];
      result.ids.push_back(window.ids);
      result.type_ids.push_back(window.type_ids);
      result.positions.insert(result.positions.end(), {window.start, window.end});
      result.classes.push_back(static_cast<std::int32_t>(window.type));
    }
    return result;
  }

  std::string fingerprint() const {
    Fingerprint all;
    for (const Window& window : windows) add_window(all, window);
    return all.text();
  }

  std::vector<Window> windows;
};

}  // namespace halfstep::detail::tasks::question_task
