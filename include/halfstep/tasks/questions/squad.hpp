#pragma once

#include <halfstep/tasks/questions/question.hpp>

// A question of SQuAD 1.1 or 2.0: nested as published, flat as Hugging Face's `datasets` writes it, or with its answer
// in two columns.
namespace halfstep::detail::tasks::question_task {

inline constexpr const char* answer_text_names[] = {"answer_text", "answers.text", "answer", "answers"};
inline constexpr const char* answer_start_names[] = {"answer_start", "answers.answer_start"};

/// Offsets are often out by this many characters, as when blanks were trimmed after they were taken.
inline constexpr std::int64_t answer_reach = 3;

/// The byte at which a character starts; the text's size if there is none.
inline std::size_t byte_of(const std::string& text, std::int64_t character) {
  std::size_t at = 0;
  while (character-- > 0 && at < text.size()) unicode::next(text, at);
  return at;
}

/// The same in a text whose line breaks were CRLF when its characters were counted. A CSV file's become LF.
inline std::size_t byte_counting_crlf(const std::string& text, std::int64_t character) {
  std::size_t at = 0;
  while (character > 0 && at < text.size()) {
    character -= text[at] == '\n' ? 2 : 1;
    unicode::next(text, at);
  }
  return at;
}

/// The byte nearest to `character` where an answer is, leaving aside the blanks at its ends. Nothing if it is not
/// within reach, or is as near on both sides.
inline std::optional<std::size_t> find_beside(const std::string& passage, std::string_view answer,
                                              std::int64_t character) {
  const std::string_view unpadded = unicode::trim_start(answer);
  const std::string_view core = unicode::trim_end(unpadded);
  if (core.empty() || character > std::ssize(passage) + answer_reach) return std::nullopt;
  // The offset may be that of the leading blanks, or of what follows them.
  const auto last = character + static_cast<std::int64_t>(unicode::length(answer) - unicode::length(unpadded));
  std::optional<std::size_t> nearest;
  std::int64_t least_distance = answer_reach + 1;
  std::int64_t number = most(character - answer_reach, 0);
  for (std::size_t at = byte_of(passage, number); at < passage.size() && number <= last + answer_reach; ++number) {
    const std::int64_t distance = most(0, most(character - number, number - last));
    if (distance <= least_distance && passage.compare(at, core.size(), core) == 0) {
      nearest = distance < least_distance ? std::optional(at) : std::nullopt;
      least_distance = distance;
    }
    unicode::next(passage, at);
  }
  return nearest;
}

inline std::string misplaced(const std::string& passage, const std::string& answer, std::int64_t character) {
  const std::size_t begin = byte_of(passage, character);
  std::size_t end = begin;
  for (std::size_t left = unicode::length(answer); left > 0 && end < passage.size(); --left)
    unicode::next(passage, end);
  std::string text = message("the answer ", Json(answer).dump(), " is not at character ", character,
                             ", where the passage has ", Json(passage.substr(begin, end - begin)).dump());
  const std::size_t found = passage.find(answer);
  if (found == std::string::npos) return text;
  return message(text, "; it is at ", unicode::length(std::string_view(passage).substr(0, found)));
}

inline void add_answer(Question& question, const JsonView& text, const JsonView& start) {
  const std::optional<std::int64_t> character = whole_number(start.json());
  if ((!text || text.string().empty()) && (!start || character == -1)) return;  // There is none.
  const std::string& passage = *question.passage;
  const std::string& answer = question.answers.emplace_back(text ? text.string() : "");
  if (!question.fault.empty()) return;
  if (character.value_or(-1) < 0) {
    question.fault = message("the answer ", Json(answer).dump(), " has the answer_start ", start.json().dump());
    return;
  }
  const std::size_t given = byte_of(passage, *character);
  std::size_t begin = given;
  std::size_t size = answer.size();
  if (passage.compare(begin, size, answer) != 0) begin = byte_counting_crlf(passage, *character);
  if (passage.compare(begin, size, answer) != 0) {
    const std::optional<std::size_t> beside = find_beside(passage, answer, *character);
    if (!beside) {
      question.fault = misplaced(passage, answer, *character);
      return;
    }
    begin = *beside;
    size = unicode::trim_end(unicode::trim_start(answer)).size();
  }
  question.has_moved_answer |= begin != given || size != answer.size();
  question.was_faulty_in_first_recipe |= question.has_moved_answer || !start.json().is_number_unsigned();
  const TextSpan span = trimmed(passage, {static_cast<std::int32_t>(begin), static_cast<std::int32_t>(begin + size)});
  if (span.begin == span.end) question.fault = "an answer is blank";
  if (!question.span) question.span = span;
}

/// One text and its offset, or a list of each.
inline void add_answers(Question& question, const JsonView& text, const JsonView& start) {
  if (!text.json().is_array()) return add_answer(question, text, start);
  const std::vector<JsonView> texts = text.elements();
  const std::vector<JsonView> starts = start ? start.elements() : std::vector(texts.size(), start);
  require(texts.size() == starts.size(), text.place(), ": ", texts.size(), " texts, but ", starts.size(),
          " values of answer_start");
  for (std::size_t i = 0; i < texts.size(); ++i) add_answer(question, texts[i], starts[i]);
}

inline std::optional<JsonView> first_member(const JsonView& entry, std::span<const char* const> names) {
  for (const char* name : names) {
    if (entry.object().contains(name)) return entry[name];
  }
  return std::nullopt;
}

/// Under another name, it would pass for no answer.
inline JsonView text_of(const JsonView& answer) {
  require(answer.object().contains("text"), answer.place(), ": there is no \"text\"");
  return answer["text"];
}

inline void read_answers(Question& question, const JsonView& entry) {
  const JsonView answers = entry["answers"];
  const Json& given = answers.json();
  const auto text = first_member(entry, answer_text_names);
  const auto start = first_member(entry, answer_start_names);
  const bool has_objects = given.is_array() && (given.empty() || given[0].is_object());
  if (given.is_object()) {
    add_answers(question, text_of(answers), answers["answer_start"]);
  } else if (!has_objects && text && (start || *text)) {
    add_answers(question, *text, start.value_or(entry["answer_start"]));
  } else if (answers || !entry["is_impossible"].boolean_or(false)) {
    for (const JsonView& answer : answers.elements()) add_answers(question, text_of(answer), answer["answer_start"]);
  }
}

inline Question read_squad_question(const JsonView& entry, std::shared_ptr<const std::string> passage, bool labelled) {
  Question question{.place = entry.place(),
                    .id = read_id(entry["id"]),
                    .text = entry["question"].string(),
                    .passage = std::move(passage)};
  if (!labelled) return question;
  read_answers(question, entry);
  const bool none = question.answers.empty();
  require(entry["is_impossible"].boolean_or(none) == none, question.name(), ": is_impossible is ",
          none ? "false, but there is no answer" : "true, but there is an answer");
  return question;
}

}  // namespace halfstep::detail::tasks::question_task
