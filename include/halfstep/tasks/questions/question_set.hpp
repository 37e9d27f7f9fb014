#pragma once

#include <halfstep/tasks/job.hpp>
#include <halfstep/tasks/log_sums.hpp>
#include <halfstep/tasks/questions/evaluation.hpp>
#include <halfstep/tasks/questions/predictions.hpp>
#include <halfstep/tasks/questions/question_source.hpp>
#include <halfstep/tasks/questions/repeated_ids.hpp>
#include <halfstep/tasks/questions/stored_questions.hpp>

namespace halfstep::detail::tasks::question_task {

/// How spans become answers. A job's sets share it, so that the metrics are those of the predictions.
struct AnswerRules {
  Index max_length = 0;
  std::optional<double> null_threshold{};  ///< Without one, each question gets an answer.
  bool threshold_is_fixed = false;

  double least_score() const { return -null_threshold.value_or(std::numeric_limits<double>::infinity()); }
};

/// Questions to answer.
class QuestionSet final : public ScoredSet {
 public:
  QuestionSet(const Selection& selected, WindowCutter cutter, AnswerRules& job_rules, const Log& log)
      : rules(&job_rules), natural_(selected.source_as<QuestionSource>().natural()) {
    examples = selected;
    Tally faulty;
    RepeatedIds all_ids;
    Fingerprint all_windows;
    std::vector<Question> waiting;
    std::size_t waiting_bytes = 0;
    const auto store_waiting = [&] {
      const std::vector<std::vector<Window>> windows = cutter(waiting);
      for (std::size_t i = 0; i < waiting.size(); ++i) {
        const std::string id = id_text(waiting[i], stored_.size());
        if (examples.ignores_labels) all_ids.add(id);
        texts_.add(id, *waiting[i].passage);
        for (const Window& window : windows[i]) add_window(all_windows, window);
        stored_.add(waiting[i], windows[i]);
      }
      waiting.clear();
      waiting_bytes = 0;
    };
    examples.source_as<QuestionSource>().for_each(examples, [&](Question question) {
      if (!examples.ignores_labels && !question.fault.empty()) faulty.add(question.name() + ": " + question.fault);
      if (question.span || !question.answers.empty()) ++answerable_;
      waiting_bytes += question.passage->size();
      waiting.push_back(std::move(question));
      if (waiting.size() == WindowCutter::together || waiting_bytes > passage_bytes_together) store_waiting();
    });
    store_waiting();
    fingerprint = all_windows.text();
    cutter.cut_questions.report(log, "Questions cut to --max-question-length");
    faulty.report(log, "Validation questions with faulty labels, which are scored as they are");
    report_repeated(all_ids.find(), log);
  }

  /// Whether some have an answer, and some have none.
  bool is_mixed() const { return answerable_ > 0 && answerable_ < stored_.size(); }

  Batch largest_batch(Index count) const override { return stored_.largest_batch(count); }

  Index host_bytes(Index pass_size) const override {
    // Its judgement, its place in lists of rows, and what sorts it.
    constexpr Index for_question = sizeof(Judgement) + 96;
    // A pass holds whole questions, but only its first and last may have other windows too.
    const Index in_pass = 4 * stored_.largest_bytes() + pass_size * least(stored_.largest_bytes(), 1 << 16);
    const Index in_turn = 3 * least(stored_.size(), questions_in_turn) * Index{sizeof(BestSpan)};
    return in_pass + in_turn + (examples.ignores_labels ? 0 : for_question * stored_.size());
  }

  void run_through(const Scorer& model, Index pass_size) override {
    run(model, pass_size, [](Index /*number*/, const BestSpan& /*best*/) {});
  }

  void score(const Scorer& model, Index pass_size) override {
    judgements_.clear();
    judgements_.reserve(stored_.size());
    worst_.clear();
    run(model, pass_size, [&](Index number, const BestSpan& best) {
      const Question question = stored_.question(number);
      judgements_.push_back(judge(question, best));
      note_if_bad(question, best, judgements_.back());
    });
  }

  HtmlReport::Table worst_examples() const override {
    return worst_.table({"question", "answer", "best span", "score"});
  }

  std::vector<std::string> metric_names() const override {
    if (natural_) return {"best_long_f1", "best_short_f1", "long_f1", "short_f1"};
    return {"f1", "exact_match", "best_f1"};
  }

  Metrics metrics(std::span<const Index> rows) const override {
    return (natural_ ? natural_metrics : squad_metrics)(judgements_, rows, rules->least_score());
  }

  void calibrate() override {
    if (rules->threshold_is_fixed || !is_mixed()) return;
    for (const auto& [name, value] : metrics(row_range(0, stored_.size()))) {
      if (name == "best_null_threshold" || name == "best_long_null_threshold") rules->null_threshold = value;
    }
  }

  std::any predict(const Scorer& network, Index pass_size) override {
    std::vector<Answer> answers;
    run(network, pass_size, [&](Index number, const BestSpan& best) {
      answers.push_back(answer_of(stored_.question(number), best, rules->least_score()));
    });
    return answers;
  }

  void write_predictions(const Scorer& model, Index pass_size, const PredictionTarget& target) override {
    const auto fill = [&](AnswerFiles* files) {
      run(model, pass_size, [&](Index number, const BestSpan& best) {
        if (!files) return;
        const Question question = stored_.question(number);
        ReportJson more = ReportJson::object();
        if (!examples.ignores_labels && !natural_) more["true_answers"] = question.answers;
        add_group_and_fold(number, more);
        files->add(question, examples[number], best, rules->least_score(), more);
      });
    };
    write_on_first<AnswerFiles>(model.context.replicas(), fill, target, stored_.size(), natural_,
                                examples.ignores_labels && !ids_repeat_);
  }

  std::vector<ExampleId> ids(Index first, Index count) const override {
    std::vector<ExampleId> all;
    for (Index number = first; number < first + count; ++number) {
      const Question question = stored_.question(number);
      all.push_back(question.id.is_null() ? ExampleId() : id_text(question, number));
    }
    return all;
  }

  AnswerForm answer_form() const override { return {.key = "answer"}; }

  std::string signature() const override {
    return message(fingerprint, ", ids and passages with ", texts_.checksum(), ", answers of up to ", rules->max_length,
                   " tokens that score at least ", rules->least_score());
  }

  AnswerRules* rules;

 private:
  /// Cutting passages into windows takes many times their size.
  static constexpr std::size_t passage_bytes_together = std::size_t{1} << 20;
  /// So many are scored between two exchanges of the ranks.
  static constexpr Index questions_in_turn = Index{1} << 16;

  /// A window that waits for a pass.
  struct Waiting {
    Window window;
    std::shared_ptr<const std::string> passage;
    Index question;
    Index part;  // Which of its question's windows it is.
  };

  /// The worst are those with a span that the model is sure of, and that shares no word with any answer.
  void note_if_bad(const Question& question, const BestSpan& best, const Judgement& judgement) {
    const double badness = softplus(best.score());
    if (natural_ || judgement.if_answered.f1 > 0 || !worst_.would_keep(badness)) return;
    worst_.keep(badness,
                [cells = WorstExamples::Cells{
                     message(question.name(), ": ", excerpt(question.text)), excerpt(joined(question.answers, " | ")),
                     excerpt(best.text(*question.passage)), printed("%.3g", best.score())}] { return cells; });
  }

  void report_repeated(const std::vector<bool>& repeats, const Log& log) {
    Tally repeated;
    for (Index number = 0; number < std::ssize(repeats); ++number) {
      if (repeats[number]) repeated.add(stored_.question(number).name());
    }
    repeated.report(log, "Questions whose id an earlier one has, so that there can be no official.json");
    ids_repeat_ = repeated.count() > 0;
  }

  /// Runs the model over all questions, and shows each one's best span to `take` on every rank, in their order.
  void run(const Scorer& network, Index pass_size,
           const std::function<void(Index number, const BestSpan&)>& take) const {
    const ModeScope mode = network.context.evaluation();
    const Replicas& replicas = network.context.replicas();
    ScoringProgress progress(network.context, stored_.size());
    for (Index first = 0; first < stored_.size(); first += questions_in_turn) {
      Replicas::Share own = replicas.share(least(questions_in_turn, stored_.size() - first));
      own.first += first;
      const std::vector<BestSpan> best = replicas.gather([&] { return best_spans(network, own, pass_size, progress); });
      on_all(replicas, [&] {
        for (Index i = 0; i < std::ssize(best); ++i) take(first + i, best[i]);
      });
    }
  }

  std::vector<BestSpan> best_spans(const Scorer& network, Replicas::Share share, Index pass_size,
                                   ScoringProgress& progress) const {
    std::vector<BestSpan> best(share.count);
    std::vector<Waiting> pass;
    for (Index number = share.first; number < share.first + share.count; ++number) {
      const std::shared_ptr<const std::string> passage = stored_.question(number).passage;
      Index part = 0;
      for (Window& window : stored_.windows(number)) {
        pass.push_back({.window = std::move(window), .passage = passage, .question = number, .part = part++});
        if (std::ssize(pass) == pass_size) run_pass(network, std::exchange(pass, {}), share.first, best);
      }
      progress.reach(number);
    }
    if (!pass.empty()) run_pass(network, pass, share.first, best);
    return best;
  }

  /// `best` starts at the question `first`.
  void run_pass(const Scorer& network, const std::vector<Waiting>& pass, Index first,
                std::vector<BestSpan>& best) const {
    Batch batch;
    for (const Waiting& waiting : pass) {
      batch.ids.push_back(waiting.window.ids);
      batch.type_ids.push_back(waiting.window.type_ids);
      batch.keys.push_back({.example = examples[waiting.question], .part = waiting.part});
    }
    const Outputs outputs = network.run(batch);
    // A model for Natural Questions has types that mean nothing for SQuAD.
    const std::size_t type_count = natural_ ? outputs.types.size() / pass.size() : 0;
    std::span<const float> rest = outputs.logits;
    for (std::size_t i = 0; i < pass.size(); ++i) {
      const Window& window = pass[i].window;
      const Index question = pass[i].question;
      const std::span logits = rest.first(2 * window.ids.size());
      const std::span types = std::span(outputs.types).subspan(i * type_count, type_count);
      rest = rest.subspan(logits.size());
      const auto whose = [&] { return stored_.question(question).name() + ": the logits"; };
      require_finite(logits, network, whose);
      require_finite(types, network, whose);
      best[question - first].consider(window, *pass[i].passage, logits.data(), types, rules->max_length);
    }
  }

  bool natural_;
  StoredQuestions stored_;
  Fingerprint texts_;  // Of the ids and the passages.
  Index answerable_ = 0;
  bool ids_repeat_ = false;
  std::vector<Judgement> judgements_;
  WorstExamples worst_;
};

}  // namespace halfstep::detail::tasks::question_task
