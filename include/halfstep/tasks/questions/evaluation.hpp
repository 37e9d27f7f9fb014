#pragma once

#include <halfstep/tasks/questions/decoding.hpp>
#include <halfstep/tasks/questions/natural_metrics.hpp>
#include <halfstep/tasks/questions/squad_metrics.hpp>
#include <halfstep/train/progress.hpp>

// The metrics of validation questions.
namespace halfstep::detail::tasks::question_task {

/// A question with the model's best span for it.
struct Attempt {
  const Question* question;
  const BestSpan* best;
};

inline BestThreshold best_squad_f1(const std::vector<Attempt>& attempts) {
  struct Gain {
    double score, f1;
  };
  std::vector<Gain> gains;
  double sum = 0;
  for (const auto& [question, best] : attempts) {
    const double silent = best_match("", question->answers).f1;
    const double answered = best_match(best->text(*question->passage), question->answers).f1;
    gains.push_back({.score = best->score(), .f1 = answered - silent});
    sum += silent;
  }
  const auto count = static_cast<double>(attempts.size());
  return best_threshold(gains, sum / count, [&](const Gain& gain) { return (sum += gain.f1) / count; });
}

/// A span that scores below `least_score` is no answer.
inline Metrics squad_metrics(const std::vector<Attempt>& attempts, double least_score) {
  struct Part {
    double exact = 0, f1 = 0, count = 0;
  };
  Part all;
  Part answerable;
  Part unanswerable;
  for (const auto& [question, best] : attempts) {
    const Match match = best_match(best->text(*question->passage, least_score), question->answers);
    for (Part* part : {&all, question->answers.empty() ? &unanswerable : &answerable}) {
      part->exact += match.exact;
      part->f1 += match.f1;
      ++part->count;
    }
  }
  Metrics metrics{{"exact_match", all.exact / all.count}, {"f1", all.f1 / all.count}};
  if (answerable.count == 0 || unanswerable.count == 0) return metrics;
  const BestThreshold best = best_squad_f1(attempts);
  metrics.insert(metrics.end(), {{"answerable_exact_match", answerable.exact / answerable.count},
                                 {"answerable_f1", answerable.f1 / answerable.count},
                                 {"unanswerable_exact_match", unanswerable.exact / unanswerable.count},
                                 {"best_f1", best.metric},
                                 {"best_null_threshold", best.null_threshold}});
  return metrics;
}

inline Metrics natural_metrics(const std::vector<Attempt>& attempts, double least_score) {
  Metrics metrics;
  for (const std::string kind : {"long", "short"}) {
    const auto judge = kind == "long" ? judge_long : judge_short;
    std::vector<Outcome> outcomes;
    outcomes.reserve(attempts.size());
    for (const auto& [question, best] : attempts) {
      const Document& document = *question->document;
      outcomes.push_back(judge(document.annotations, annotation_of(document, *best), best->score()));
    }
    const BestThreshold best = best_natural_f1(outcomes);
    metrics.insert(metrics.end(), {{kind + "_f1", natural_f1(outcomes, least_score)},
                                   {"best_" + kind + "_f1", best.metric},
                                   {"best_" + kind + "_null_threshold", best.null_threshold}});
  }
  return metrics;
}

}  // namespace halfstep::detail::tasks::question_task
