#pragma once

#include <halfstep/tasks/job.hpp>
#include <halfstep/tasks/questions/predictions.hpp>
#include <halfstep/tasks/questions/question_source.hpp>

#include <set>

namespace halfstep::detail::tasks::question_task {

/// How spans become answers. A job's sets share it, so that the metrics are those of the predictions.
struct AnswerRules {
  Index max_length = 0;
  std::optional<double> null_threshold{};  ///< Without one, each question gets an answer.
  bool threshold_is_fixed = false;

  double least_score() const { return -null_threshold.value_or(std::numeric_limits<double>::infinity()); }
};

/// Questions to answer, with all their windows.
class QuestionSet final : public ScoredSet {
 public:
  QuestionSet(const Selection& selected, WindowCutter cutter, AnswerRules& rules, const Log& log) : rules_(rules) {
    examples = selected;
    const auto& source = examples.source_as<QuestionSource>();
    natural_ = source.natural();
    source.for_each(examples, [&](Question question) { questions_.push_back(std::move(question)); });
    for (std::size_t first = 0; first < questions_.size(); first += WindowCutter::together) {
      const std::size_t count = std::min(WindowCutter::together, questions_.size() - first);
      auto owner = static_cast<Index>(first);
      for (std::vector<Window>& own : cutter(std::span(questions_).subspan(first, count))) {
        owners_.insert(owners_.end(), own.size(), owner);
        std::move(own.begin(), own.end(), std::back_inserter(windows_.windows));
        ++owner;
      }
    }
    fingerprint = windows_.fingerprint();
    cutter.cut_questions.report(log, "Questions cut to --max-question-length");
    report_faults(log);
  }

  /// Whether some have an answer, and some have none.
  bool is_mixed() const {
    const auto has_answer = [](const Question& question) { return question.span || !question.answers.empty(); };
    const auto answerable = std::count_if(questions_.begin(), questions_.end(), has_answer);
    return answerable > 0 && answerable < std::ssize(questions_);
  }

  const Inputs& inputs() const override { return windows_; }

  void score(Network& network, Index pass_size) override {
    const Replicas& replicas = network.context.replicas();
    best_ = replicas.gather([&] { return best_spans(network, replicas.share(std::ssize(questions_)), pass_size); });
  }

  std::vector<std::string> metric_names() const override {
    if (natural_) return {"best_long_f1", "best_short_f1", "long_f1", "short_f1"};
    return {"f1", "exact_match", "best_f1"};
  }

  Metrics metrics(std::span<const Index> rows) const override {
    return (natural_ ? natural_metrics : squad_metrics)(attempts(rows), rules_.least_score());
  }

  void calibrate() override {
    if (rules_.threshold_is_fixed || !is_mixed()) return;
    for (const auto& [name, value] : metrics(all_rows())) {
      if (name == "best_null_threshold" || name == "best_long_null_threshold") rules_.null_threshold = value;
    }
  }

  std::any predictions() const override {
    std::vector<Answer> answers;
    for (const Attempt& attempt : attempts(all_rows())) answers.push_back(answer_of(attempt, rules_.least_score()));
    return answers;
  }

  NamedFiles prediction_files() const override { return files_of(attempts(all_rows()), rules_.least_score()); }

  std::string signature() const override {
    Fingerprint texts;
    for (Index row = 0; row < std::ssize(questions_); ++row)
      texts.add(id_text(questions_[row], row), *questions_[row].passage);
    return message(fingerprint, ", ids and passages with ", texts.checksum(), ", answers of up to ", rules_.max_length,
                   " tokens that score at least ", rules_.least_score());
  }

 private:
  std::vector<Index> all_rows() const { return row_range(0, std::ssize(questions_)); }

  std::vector<Attempt> attempts(std::span<const Index> rows) const {
    std::vector<Attempt> result;
    result.reserve(rows.size());
    for (const Index row : rows) result.push_back({.question = &questions_[row], .best = &best_[row]});
    return result;
  }

  void report_faults(const Log& log) const {
    Tally faulty;
    Tally repeated;
    std::set<std::string> ids;
    for (Index number = 0; number < std::ssize(questions_); ++number) {
      const Question& question = questions_[number];
      if (!examples.ignores_labels && !question.fault.empty()) faulty.add(question.name() + ": " + question.fault);
      if (examples.ignores_labels && !ids.insert(id_text(question, number)).second) repeated.add(question.name());
    }
    faulty.report(log, "Validation questions with faulty labels, which are scored as they are");
    repeated.report(log, "Questions whose id an earlier one has, so that there can be no official.json");
  }

  std::vector<BestSpan> best_spans(Network& network, Replicas::Share share, Index pass_size) const {
    const auto first_window = [&](Index question) {
      return std::lower_bound(owners_.begin(), owners_.end(), question) - owners_.begin();
    };
    const Index first = first_window(share.first);
    const Replicas::Share own{.first = first, .count = first_window(share.first + share.count) - first};
    std::vector<BestSpan> best(share.count);
    run_passes(network, windows_, own, pass_size, 0, [&](std::span<const Index> rows, const Outputs& outputs) {
      // A model for Natural Questions has types that mean nothing for SQuAD.
      const std::size_t type_count = natural_ ? outputs.types.size() / rows.size() : 0;
      std::span<const float> rest = outputs.logits;
      for (std::size_t i = 0; i < rows.size(); ++i) {
        const Window& window = windows_.windows[rows[i]];
        const Question& question = questions_[owners_[rows[i]]];
        const std::span logits = rest.first(2 * window.ids.size());
        const std::span types = std::span(outputs.types).subspan(i * type_count, type_count);
        rest = rest.subspan(logits.size());
        const double sum =
            std::accumulate(logits.begin(), logits.end(), std::accumulate(types.begin(), types.end(), 0.0));
        if (!math::is_finite(sum)) {
          fail(question.name(), ": the logits are not finite in ", network.precision,
               ": a weight is NaN, or an activation overflowed");
        }
        best[owners_[rows[i]] - share.first].consider(window, *question.passage, logits.data(), types,
                                                      rules_.max_length);
      }
    });
    return best;
  }

  AnswerRules& rules_;
  bool natural_ = false;
  std::vector<Question> questions_;
  WindowSet windows_;
  std::vector<Index> owners_;  // Each window's question.
  std::vector<BestSpan> best_;
};

}  // namespace halfstep::detail::tasks::question_task
