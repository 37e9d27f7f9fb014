#pragma once

#include <halfstep/io/json.hpp>
#include <halfstep/io/strings.hpp>
#include <halfstep/tasks/tally.hpp>
#include <halfstep/text/encoding.hpp>
#include <halfstep/text/unicode.hpp>

#include <cmath>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace halfstep::detail::tasks::question_task {

enum class AnswerType { none, short_span, long_span, yes, no };
inline const std::vector<std::string> answer_type_names{"none", "short", "long", "yes", "no"};

/// From `first` up to, but without, `end`, in the blank-separated words of a Natural Questions document.
struct Words {
  std::int32_t first, end;

  bool holds(const Words& part) const { return first <= part.first && part.end <= end; }
  bool operator==(const Words&) const = default;
  bool operator<(const Words& other) const { return std::pair(first, end) < std::pair(other.first, other.end); }
};

/// One person's answer to a natural question, or the model's.
struct Annotation {
  std::optional<Words> long_answer{};
  std::vector<Words> short_answers{};     ///< Sorted, and each once.
  AnswerType verdict = AnswerType::none;  ///< Or yes, or no.

  bool has_short_answer() const { return !short_answers.empty() || verdict != AnswerType::none; }

  static void fields(auto& archive, auto& self) { archive(self.long_answer, self.short_answers, self.verdict); }
};

/// How a Natural Questions document became a passage.
struct Document {
  struct Word {
    std::int32_t number;
    TextSpan bytes;
    bool opens_candidate;
  };
  struct Candidate {
    Words words;
    bool top_level;
  };
  std::vector<Word> words;  ///< Those that the passage has.
  std::vector<Candidate> candidates;
  std::vector<Annotation> annotations;

  static void fields(auto& archive, auto& self) { archive(self.words, self.candidates, self.annotations); }
};

struct Question {
  std::string place;
  Json id;
  std::string text;
  std::shared_ptr<const std::string> passage;
  std::vector<std::string> answers{};  ///< SQuAD's.
  std::optional<Document> document{};  ///< Natural Questions'.

  /// What to train on: bytes of the passage, if it has an answer.
  std::optional<TextSpan> span{};
  AnswerType type = AnswerType::none;
  std::optional<TextSpan> evidence{};       ///< The long answer, if the span is only its tag.
  std::string fault{};                      ///< Why the labels must not be trained on.
  bool has_moved_answer = false;            ///< An answer was found beside its offset.
  bool was_faulty_in_first_recipe = false;  ///< Which took only exact offsets, written as whole numbers.
  std::optional<std::string> split_group{};

  std::string name() const { return id.is_null() ? place : message(place, " (id ", id.dump(), ")"); }
};

inline std::string_view text_at(const std::string& passage, const TextSpan& span) {
  return std::string_view(passage).substr(span.begin, span.end - span.begin);
}

/// Without the blanks at its ends, which some tokenizers count as part of a word.
inline TextSpan trimmed(const std::string& passage, const TextSpan& span) {
  const std::string_view text = unicode::trim_start(text_at(passage, span));
  const auto begin = static_cast<std::int32_t>(span.end - std::ssize(text));
  return {begin, static_cast<std::int32_t>(begin + std::ssize(unicode::trim_end(text)))};
}

/// All of a passage's windows are in memory at once, and take up to 50 times its size.
inline constexpr std::size_t max_passage_bytes = std::size_t{16} << 20;

inline void require_passage_fits(std::string_view passage, const JsonView& record) {
  if (passage.size() > max_passage_bytes)
    fail(record.place(), ": the passage is longer than the limit of ", max_passage_bytes >> 20, " MiB");
}

/// Also from 32.0, which is how pandas writes a column that has a gap, and from a text.
inline std::optional<std::int64_t> whole_number(const Json& value) {
  if (value.is_string()) {
    const std::string_view text = trim_invisible(value.get_ref<const std::string&>());
    const Json number = text.size() < 32 ? Json::parse(text.data(), text.data() + text.size(), nullptr, false) : Json();
    return number.is_number() ? whole_number(number) : std::nullopt;
  }
  if (!value.is_number()) return std::nullopt;
  const auto real = value.get<double>();
  if (std::trunc(real) != real || std::abs(real) >= 0x1p53) return std::nullopt;
  return static_cast<std::int64_t>(real);
}

inline Json read_id(const JsonView& id) {
  if (const auto whole = id.json().is_number_float() ? whole_number(id.json()) : std::nullopt) return *whole;
  if (!id.json().is_null() && !id.json().is_number_integer()) id.string();
  return id.json();
}

}  // namespace halfstep::detail::tasks::question_task
