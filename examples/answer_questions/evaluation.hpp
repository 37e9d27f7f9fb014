#pragma once

#include "decoding.hpp"
#include "natural_metrics.hpp"
#include "squad_metrics.hpp"
#include "task.hpp"

// The metrics of the validation questions.
namespace answer_questions {

inline BestThreshold best_squad_f1(const QuestionSet& set, const std::vector<Answer>& answers) {
  struct Gain {
    double score, f1;
  };
  std::vector<Gain> gains;
  double sum = 0;
  for (std::size_t i = 0; i < answers.size(); ++i) {
    const Question& question = set.questions[i];
    const double silent = best_match("", question.answers).f1;
    gains.push_back({answers[i].score(), best_match(answers[i].text(*question.passage), question.answers).f1 - silent});
    sum += silent;
  }
  const auto count = static_cast<double>(answers.size());
  return best_threshold(gains, sum / count, [&](const Gain& gain) { return (sum += gain.f1) / count; });
}

inline hs::Metrics squad_metrics(const QuestionSet& set, const std::vector<Answer>& answers) {
  struct Part {
    double exact = 0, f1 = 0, count = 0;
  } all, answerable, unanswerable;
  for (std::size_t i = 0; i < answers.size(); ++i) {
    const Question& question = set.questions[i];
    const Match match = best_match(answers[i].text(*question.passage, set.least_score), question.answers);
    for (Part* part : {&all, question.answers.empty() ? &unanswerable : &answerable})
      part->exact += match.exact, part->f1 += match.f1, ++part->count;
  }
  hs::Metrics metrics{{"exact_match", all.exact / all.count}, {"f1", all.f1 / all.count}};
  if (answerable.count == 0 || unanswerable.count == 0) return metrics;
  const BestThreshold best = best_squad_f1(set, answers);
  metrics.insert(metrics.end(), {{"answerable_exact_match", answerable.exact / answerable.count},
                                 {"answerable_f1", answerable.f1 / answerable.count},
                                 {"unanswerable_exact_match", unanswerable.exact / unanswerable.count},
                                 {"best_f1", best.metric},
                                 {"best_null_threshold", best.null_threshold}});
  return metrics;
}

/// Those to watch, the main one first.
inline std::vector<std::string> metric_names(bool natural) {
  if (natural) return {"best_long_f1", "best_short_f1", "long_f1", "short_f1"};
  return {"f1", "exact_match", "best_f1"};
}

inline hs::Metrics natural_metrics(const QuestionSet& set, const std::vector<Answer>& answers) {
  hs::Metrics metrics;
  for (const std::string kind : {"long", "short"}) {
    std::vector<Outcome> outcomes;
    for (std::size_t i = 0; i < answers.size(); ++i) {
      const Document& document = *set.questions[i].document;
      const Annotation ours = annotation_of(document, answers[i]);
      outcomes.push_back((kind == "long" ? judge_long : judge_short)(document.annotations, ours, answers[i].score()));
    }
    const BestThreshold best = best_natural_f1(outcomes);
    metrics.insert(metrics.end(), {{kind + "_f1", natural_f1(outcomes, set.least_score)},
                                   {"best_" + kind + "_f1", best.metric},
                                   {"best_" + kind + "_null_threshold", best.null_threshold}});
  }
  return metrics;
}

}  // namespace answer_questions
