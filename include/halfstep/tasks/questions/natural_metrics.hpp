#pragma once

#include <halfstep/tasks/questions/best_threshold.hpp>
#include <halfstep/tasks/questions/natural_questions.hpp>

// The official F1 of Natural Questions. An answer is right only if it equals one person's.
namespace halfstep::detail::tasks::question_task {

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

class NaturalF1 {
 public:
  explicit NaturalF1(const std::vector<Outcome>& all)
      : total_(std::count_if(all.begin(), all.end(), [](const Outcome& outcome) { return outcome.answerable; })) {}

  /// Counts one more answer as given.
  double operator()(const Outcome& outcome) {
    total_ += outcome.answered ? 1 : 0;
    right_ += outcome.right ? 1 : 0;
    return right_ > 0 ? 2 * static_cast<double>(right_) / static_cast<double>(total_) : 0;
  }

 private:
  std::ptrdiff_t total_, right_ = 0;  // The total is of answerable questions and given answers.
};

inline double natural_f1(const std::vector<Outcome>& outcomes, double least_score) {
  NaturalF1 give(outcomes);
  double f1 = 0;
  for (const Outcome& outcome : outcomes) f1 = outcome.score >= least_score ? give(outcome) : f1;
  return f1;
}

inline BestThreshold best_natural_f1(const std::vector<Outcome>& outcomes) {
  return best_threshold(outcomes, 0, NaturalF1(outcomes));
}

}  // namespace halfstep::detail::tasks::question_task
