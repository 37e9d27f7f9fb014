#pragma once

#include <halfstep/tasks/prediction_files.hpp>
#include <halfstep/tasks/questions/evaluation.hpp>
#include <halfstep/tasks/questions/options.hpp>

namespace halfstep::detail::tasks::question_task {

inline const char* verdict_name(AnswerType verdict) {
  return verdict == AnswerType::yes ? "YES" : verdict == AnswerType::no ? "NO" : "NONE";
}

/// The spans and the verdict, in the keys of Natural Questions. Its official script also wants bytes, unknown here.
inline ReportJson natural_fields(const Annotation& ours, bool official) {
  const auto span = [&](const Words& words) {
    ReportJson json{{"start_token", words.first}, {"end_token", words.end}};
    if (official) json.update({{"start_byte", -1}, {"end_byte", -1}});
    return json;
  };
  ReportJson short_answers = ReportJson::array();
  if (!ours.short_answers.empty()) short_answers.push_back(span(ours.short_answers[0]));
  return {{"short_answers", short_answers},
          {"yes_no_answer", verdict_name(ours.verdict)},
          {"long_answer", span(ours.long_answer.value_or(Words{-1, -1}))}};
}

/// Of a natural question: nothing, if the span scores too low.
inline Annotation given_annotation(const Attempt& attempt, double least_score) {
  return attempt.best->score() < least_score ? Annotation{} : annotation_of(*attempt.question->document, *attempt.best);
}

inline Answer answer_of(const Attempt& attempt, double least_score) {
  const auto& [question, best] = attempt;
  Answer answer{.score = best->score()};
  if (!question->document) {
    answer.text = best->text(*question->passage, least_score);
    if (!answer.text.empty()) answer.start = unicode::length(text_at(*question->passage, {0, best->span->begin}));
    return answer;
  }
  const Annotation ours = given_annotation(attempt, least_score);
  if (!ours.short_answers.empty()) answer.text = text_of(*question, ours.short_answers[0]);
  if (ours.verdict != AnswerType::none) answer.text = verdict_name(ours.verdict);
  if (ours.long_answer) answer.long_text = text_of(*question, *ours.long_answer);
  return answer;
}

inline ReportJson prediction_line(const ReportJson& id, const Attempt& attempt, double least_score) {
  const Answer answer = answer_of(attempt, least_score);
  ReportJson line{{"id", id}, {"answer", answer.text}};
  if (attempt.question->document) {
    line.update(natural_fields(given_annotation(attempt, least_score), false));
    line["long_answer_text"] = answer.long_text;
  } else {
    line["answer_start"] = answer.start ? ReportJson(*answer.start) : ReportJson();
  }
  line["score"] = rounded(answer.score, 7);
  return line;
}

inline std::string id_text(const Question& question, Index number) {
  return question.id.is_string() ? question.id.get<std::string>()
         : question.id.is_null() ? std::to_string(number)
                                 : question.id.dump();
}

/// In the input's order; and official.json, as the data set's own script reads it.
inline NamedFiles files_of(const std::vector<Attempt>& attempts, double least_score) {
  PredictionFiles lines;
  Json texts = Json::object();
  ReportJson listed = ReportJson::array();
  for (Index number = 0; number < std::ssize(attempts); ++number) {
    const auto& [question, best] = attempts[number];
    const ReportJson id = question->id.is_null() ? ReportJson(number) : ReportJson(question->id);
    const ReportJson line = prediction_line(id, attempts[number], least_score);
    lines.add(line);
    texts.emplace(id_text(*question, number), line["answer"].get<std::string>());
    if (!question->document) continue;
    // That script finds its own threshold.
    listed.push_back(
        {{"example_id", id}, {"long_answer_score", line["score"]}, {"short_answers_score", line["score"]}});
    listed.back().update(natural_fields(annotation_of(*question->document, *best), true));
  }
  NamedFiles files = lines.take();
  // It has one answer for each id, and would lose the others.
  if (texts.size() == attempts.size())
    files["official.json"] = (listed.empty() ? texts.dump() : ReportJson{{"predictions", listed}}.dump()) + "\n";
  return files;
}

}  // namespace halfstep::detail::tasks::question_task
