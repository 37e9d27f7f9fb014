#pragma once

#include <halfstep/tasks/questions/decoding.hpp>
#include <halfstep/tasks/questions/natural_metrics.hpp>
#include <halfstep/tasks/questions/squad_metrics.hpp>
#include <halfstep/train/progress.hpp>

// The metrics of validation questions.
namespace halfstep::detail::tasks::question_task {

/// All that the metrics need of a question and the model's best span for it, whatever the threshold.
struct Judgement {
  double score = 0;
  // SQuAD's.
  bool answerable = false;
  Match if_answered{};
  Match if_silent{};
  // Natural Questions'.
  Outcome long_answer{};
  Outcome short_answer{};
};

inline Judgement judge(const Question& question, const BestSpan& best) {
  if (!question.document) {
    return {.score = best.score(),
            .answerable = !question.answers.empty(),
            .if_answered = best_match(best.text(*question.passage), question.answers),
            .if_silent = best_match("", question.answers)};
  }
  const Annotation ours = annotation_of(*question.document, best);
  return {.score = best.score(),
          .long_answer = judge_long(question.document->annotations, ours, best.score()),
          .short_answer = judge_short(question.document->annotations, ours, best.score())};
}

inline BestThreshold best_squad_f1(std::span<const Judgement> all, std::span<const Index> rows) {
  struct Gain {
    double score, f1;
  };
  std::vector<Gain> gains;
  gains.reserve(rows.size());
  double sum = 0;
  for (const Index row : rows) {
    gains.push_back({.score = all[row].score, .f1 = all[row].if_answered.f1 - all[row].if_silent.f1});
    sum += all[row].if_silent.f1;
  }
  const auto count = static_cast<double>(rows.size());
  return best_threshold(std::move(gains), sum / count, [&](const Gain& gain) { return (sum += gain.f1) / count; });
}

/// Of some rows. A span that scores below `least_score` is no answer.
inline Metrics squad_metrics(std::span<const Judgement> judgements, std::span<const Index> rows, double least_score) {
  struct Part {
    double exact = 0, f1 = 0, count = 0;
  };
  Part all;
  Part answerable;
  Part unanswerable;
  for (const Index row : rows) {
    const Judgement& own = judgements[row];
    const Match& match = own.score >= least_score ? own.if_answered : own.if_silent;
    for (Part* part : {&all, own.answerable ? &answerable : &unanswerable}) {
      part->exact += match.exact;
      part->f1 += match.f1;
      ++part->count;
    }
  }
  Metrics metrics{{"exact_match", all.exact / all.count}, {"f1", all.f1 / all.count}};
  if (answerable.count == 0 || unanswerable.count == 0) return metrics;
  const BestThreshold best = best_squad_f1(judgements, rows);
  metrics.insert(metrics.end(), {{"answerable_exact_match", answerable.exact / answerable.count},
                                 {"answerable_f1", answerable.f1 / answerable.count},
                                 {"unanswerable_exact_match", unanswerable.exact / unanswerable.count},
                                 {"best_f1", best.metric},
                                 {"best_null_threshold", best.null_threshold}});
  return metrics;
}

inline Metrics natural_metrics(std::span<const Judgement> judgements, std::span<const Index> rows, double least_score) {
  Metrics metrics;
  for (const std::string kind : {"long", "short"}) {
    const auto answer = kind == "long" ? &Judgement::long_answer : &Judgement::short_answer;
    std::vector<Outcome> outcomes;
    outcomes.reserve(rows.size());
    for (const Index row : rows) outcomes.push_back(judgements[row].*answer);
    const BestThreshold best = best_natural_f1(outcomes);
    metrics.insert(metrics.end(), {{kind + "_f1", natural_f1(outcomes, least_score)},
                                   {"best_" + kind + "_f1", best.metric},
                                   {"best_" + kind + "_null_threshold", best.null_threshold}});
  }
  return metrics;
}

}  // namespace halfstep::detail::tasks::question_task
