#pragma once

#include <map>

#include "decoding.hpp"
#include "task.hpp"

namespace answer_questions {

/// The spans and the verdict, in the keys of Natural Questions. Its official script also wants bytes, unknown here.
inline Json natural_fields(const Annotation& ours, bool official) {
  const auto span = [&](const Words& words) {
    Json json{{"start_token", words.first}, {"end_token", words.end}};
    if (official) json.update({{"start_byte", -1}, {"end_byte", -1}});
    return json;
  };
  return {{"short_answers", ours.short_answers.empty() ? Json::array() : Json::array({span(ours.short_answers[0])})},
          {"yes_no_answer", ours.verdict == AnswerType::yes  ? "YES"
                            : ours.verdict == AnswerType::no ? "NO"
                                                             : "NONE"},
          {"long_answer", span(ours.long_answer.value_or(Words{-1, -1}))}};
}

inline Json prediction_of(const Json& id, const Question& question, const Answer& answer, double least_score) {
  const std::string text = answer.text(*question.passage, least_score);
  Json line{{"id", id}, {"answer", text}};
  if (question.document) {
    const Annotation ours = text.empty() ? Annotation{} : annotation_of(*question.document, answer);
    line.update(natural_fields(ours, false));
    line["answer"] = ours.short_answers.empty() ? "" : text_of(question, ours.short_answers[0]);
    if (ours.verdict != AnswerType::none) line["answer"] = Json(line["yes_no_answer"]);
    line["long_answer_text"] = ours.long_answer ? text_of(question, *ours.long_answer) : "";
  } else {
    line["answer_start"] =
        text.empty() ? Json() : Json(unicode::length(text_at(*question.passage, {0, answer.span->begin})));
  }
  line["score"] = rounded(answer.score(), 7);
  return line;
}

/// In the input's order; and official.json, as the data set's own script reads it.
inline void write_predictions(const QuestionSet& set, const std::vector<Answer>& answers,
                              const std::filesystem::path& folder) {
  PredictionFiles files;
  std::map<std::string, std::string> texts;
  Json listed = Json::array();
  Tally repeated;
  for (std::size_t i = 0; i < answers.size(); ++i) {
    const Question& question = set.questions[i];
    const Json id = question.id.is_null() ? Json(i) : Json(question.id);
    const Json line = prediction_of(id, question, answers[i], set.least_score);
    files.add(line);
    if (!texts.emplace(id.is_string() ? id.get<std::string>() : id.dump(), line["answer"].get<std::string>()).second)
      repeated.add(question.name());
    if (!question.document) continue;
    // That script finds its own threshold.
    listed.push_back(
        {{"example_id", id}, {"long_answer_score", line["score"]}, {"short_answers_score", line["score"]}});
    listed.back().update(natural_fields(annotation_of(*question.document, answers[i]), true));
  }
  if (replicas.rank() > 0) return;
  files.write(folder);
  hs::detail::write_file(
      folder / "official.json",
      (listed.empty() ? hs::detail::Json(texts).dump() : Json{{"predictions", listed}}.dump()) + "\n");
  if (repeated.count > 0)
    say("Questions whose id an earlier one has, so that official.json is ambiguous: " + repeated.text());
}

}  // namespace answer_questions
