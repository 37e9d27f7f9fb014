#pragma once

#include "natural_questions.hpp"

// The official F1 of Natural Questions. An answer is right only if it equals one person's.
namespace answer_questions {

struct Outcome {
  bool answerable, answered, right;
  double score;
};

inline Outcome judge_long(const std::vector<Annotation>& people, const Annotation& ours, double score) {
  const bool answerable = enough_found(people, [](const Annotation& a) { return a.long_answer.has_value(); });
  const bool answered = ours.long_answer.has_value();
  const auto same = [&](const Annotation& theirs) { return theirs.long_answer == ours.long_answer; };
  return {answerable, answered, answerable && answered && std::any_of(people.begin(), people.end(), same), score};
}

inline Outcome judge_short(const std::vector<Annotation>& people, const Annotation& ours, double score) {
  const bool answerable = enough_found(people, [](const Annotation& a) { return a.has_short_answer(); });
  const bool answered = ours.has_short_answer();
  const auto same = [&](const Annotation& theirs) {
    return ours.verdict == AnswerType::none ? theirs.short_answers == ours.short_answers
                                            : theirs.verdict == ours.verdict;
  };
  return {answerable, answered, answerable && answered && std::any_of(people.begin(), people.end(), same), score};
}

struct NaturalF1 {
  double at_threshold = 0, best = 0;
};

/// With the answers that score at least `threshold`, and with the threshold that does best.
inline NaturalF1 natural_f1(std::vector<Outcome> outcomes, double threshold) {
  std::sort(outcomes.begin(), outcomes.end(), [](const Outcome& a, const Outcome& b) { return a.score > b.score; });
  double answerable = 0, answered = 0, right = 0;
  for (const Outcome& outcome : outcomes) answerable += outcome.answerable ? 1 : 0;
  NaturalF1 result;
  for (auto at = outcomes.begin(); at != outcomes.end(); ++at) {
    answered += at->answered ? 1 : 0;
    right += at->right ? 1 : 0;
    if (at + 1 != outcomes.end() && at[1].score == at->score) continue;
    const double f1 = right > 0 ? 2 * right / (answerable + answered) : 0;
    result.best = std::max(result.best, f1);
    if (at->score >= threshold) result.at_threshold = f1;
  }
  return result;
}

}  // namespace answer_questions
