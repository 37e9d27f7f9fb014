#pragma once

#include <halfstep/tasks/questions/question.hpp>

// A question of SQuAD 1.1 or 2.0, nested as published or flat as Hugging Face's `datasets` writes it.
namespace halfstep::detail::tasks::question_task {

/// The byte at which a character starts; the text's size if there is none.
inline std::size_t byte_of(const std::string& text, std::int64_t character) {
  std::size_t at = 0;
  while (character-- > 0 && at < text.size()) unicode::next(text, at);
  return at;
}

inline void add_answer(Question& question, const JsonView& text, const JsonView& start) {
  if (text.string().empty() && start.json() == -1) return;  // How some tools write that there is none.
  const std::string &answer = question.answers.emplace_back(text.string()), &passage = *question.passage;
  if (!question.fault.empty()) return;
  const auto quoted = [](const std::string& part) { return Json(part).dump(); };
  if (!start.json().is_number_unsigned()) {
    question.fault = message("the answer ", quoted(answer), " has the answer_start ", start.json().dump());
    return;
  }
  const std::int64_t character = start.natural(std::int64_t{1} << 40);
  const std::size_t begin = byte_of(passage, character);
  if (passage.compare(begin, answer.size(), answer) != 0) {
    const std::size_t end = byte_of(passage, character + static_cast<std::int64_t>(unicode::length(answer)));
    const std::size_t found = passage.find(answer);
    question.fault = message("the answer ", quoted(answer), " is not at character ", character,
                             ", where the passage has ", quoted(passage.substr(begin, end - begin)),
                             found == std::string::npos
                                 ? ""
                                 : message("; it is at ", unicode::length(std::string_view(passage).substr(0, found))));
    return;
  }
  const TextSpan span =
      trimmed(passage, {static_cast<std::int32_t>(begin), static_cast<std::int32_t>(begin + answer.size())});
  if (span.begin == span.end) question.fault = "an answer is blank";
  if (!question.span) question.span = span;
}

inline Question read_squad_question(const JsonView& entry, std::shared_ptr<const std::string> passage, bool labelled) {
  Question question{entry.place(), read_id(entry["id"]), entry["question"].string(), std::move(passage)};
  if (!labelled) return question;
  const JsonView answers = entry["answers"], impossible = entry["is_impossible"];
  if (answers.json().is_object()) {
    const JsonView offsets = answers["answer_start"];
    const std::vector<JsonView> texts = answers["text"].elements();
    const std::vector<JsonView> starts = offsets ? offsets.elements() : std::vector(texts.size(), offsets);
    require(texts.size() == starts.size(), answers.place(), ": ", texts.size(), " texts, but ", starts.size(),
            " values of answer_start");
    for (std::size_t i = 0; i < texts.size(); ++i) add_answer(question, texts[i], starts[i]);
  } else if (answers || !impossible.boolean_or(false)) {
    for (const JsonView& answer : answers.elements()) add_answer(question, answer["text"], answer["answer_start"]);
  }
  const bool none = question.answers.empty();
  require(impossible.boolean_or(none) == none, question.name(), ": is_impossible is ",
          none ? "false, but there is no answer" : "true, but there is an answer");
  return question;
}

}  // namespace halfstep::detail::tasks::question_task
