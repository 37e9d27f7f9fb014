#pragma once

#include "decoding.hpp"
#include "natural_metrics.hpp"
#include "squad_metrics.hpp"
#include "task.hpp"

// What the answers come to: metrics and files.
namespace answer_questions {

inline std::string answer_text(const Task& task, const Question& question, const Answer& answer) {
  return answer.span && answer.score() >= task.least_score ? std::string(text_at(*question.passage, *answer.span)) : "";
}

inline hs::Metrics squad_metrics(const Task& task, const std::vector<Answer>& answers) {
  struct Part {
    std::string prefix;
    Match sum{};
    double count = 0;
  } all{""}, answerable{"answerable_"}, unanswerable{"unanswerable_"};
  for (std::size_t i = 0; i < answers.size(); ++i) {
    const Question& question = task.valid.questions[i];
    const Match match = best_match(answer_text(task, question, answers[i]), question.answers);
    for (Part* part : {&all, question.answers.empty() ? &unanswerable : &answerable})
      part->sum.exact += match.exact, part->sum.f1 += match.f1, ++part->count;
  }
  hs::Metrics metrics;
  for (const Part* part : {&all, &answerable, &unanswerable}) {
    if (part != &all && (answerable.count == 0 || unanswerable.count == 0)) break;
    metrics.emplace_back(part->prefix + "exact_match", part->sum.exact / part->count);
    if (part != &unanswerable) metrics.emplace_back(part->prefix + "f1", part->sum.f1 / part->count);
  }
  return metrics;
}

inline hs::Metrics natural_metrics(const Task& task, const std::vector<Answer>& answers) {
  std::vector<Outcome> long_outcomes, short_outcomes;
  for (std::size_t i = 0; i < answers.size(); ++i) {
    const Document& document = *task.valid.questions[i].document;
    const Annotation ours = annotation_of(document, answers[i]);
    long_outcomes.push_back(judge_long(document.annotations, ours, answers[i].score()));
    short_outcomes.push_back(judge_short(document.annotations, ours, answers[i].score()));
  }
  const NaturalF1 long_f1 = natural_f1(long_outcomes, task.least_score);
  const NaturalF1 short_f1 = natural_f1(short_outcomes, task.least_score);
  return {{"long_f1", long_f1.at_threshold},
          {"short_f1", short_f1.at_threshold},
          {"best_long_f1", long_f1.best},
          {"best_short_f1", short_f1.best}};
}

inline void describe_natural_answer(Json& line, const Question& question, const Annotation& ours) {
  const auto span = [](const Words& words) { return Json{{"start_token", words.first}, {"end_token", words.end}}; };
  const char* verdict = ours.verdict == AnswerType::yes ? "YES" : ours.verdict == AnswerType::no ? "NO" : "NONE";
  line["answer"] = !ours.short_answers.empty() ? text_of(question, ours.short_answers[0])
                   : ours.has_short_answer()   ? verdict
                                               : "";
  line["short_answers"] = ours.short_answers.empty() ? Json::array() : Json::array({span(ours.short_answers[0])});
  line["yes_no_answer"] = verdict;
  line["long_answer"] = span(ours.long_answer.value_or(Words{-1, -1}));
  line["long_answer_text"] = ours.long_answer ? text_of(question, *ours.long_answer) : "";
}

/// In the input's order.
inline void write_predictions(const Task& task, const std::vector<Answer>& answers,
                              const std::filesystem::path& folder) {
  PredictionFiles files;
  for (std::size_t i = 0; i < answers.size(); ++i) {
    const Question& question = task.unlabelled.questions[i];
    const Answer& answer = answers[i];
    const std::string text = answer_text(task, question, answer);
    Json line{{"id", question.id.is_null() ? Json(i) : Json(question.id)}, {"answer", text}};
    if (question.document) {
      describe_natural_answer(line, question, text.empty() ? Annotation{} : annotation_of(*question.document, answer));
    } else {
      line["answer_start"] =
          text.empty() ? Json() : Json(unicode::length(text_at(*question.passage, {0, answer.span->begin})));
    }
    line["score"] = rounded(answer.score(), 7);
    files.add(line);
  }
  files.write(folder);
}

}  // namespace answer_questions
