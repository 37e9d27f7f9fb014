#pragma once

#include <halfstep/tasks/questions/question_source.hpp>
#include <halfstep/tasks/questions/tokenized_windows.hpp>
#include <halfstep/tasks/recipe_version.hpp>

namespace halfstep::detail::tasks::question_task {

/// Cuts training questions into windows, marks their answers, and keeps some of the windows that have none.
class TrainingWindows {
 public:
  struct Settings {
    const Tokenizer& tokenizer;
    const AnyTextConfig& config;
    WindowSettings windows;
    double keep_answerless;
    std::uint64_t seed;
    bool skip_faulty;
    RecipeVersion version;
  };

  TrainingWindows(const Selection& examples, const Settings& settings)
      : settings_(settings), cutter_(settings.tokenizer, settings.windows) {
    std::vector<Question> pending;
    const auto take = [&](Question question) {
      if (settings.version == RecipeVersion::first && question.was_faulty_in_first_recipe)
        question.fault = "the run began without it, as its answer_start is not exact";
      if (!question.fault.empty()) return faulty_.add(question.name() + ": " + question.fault);
      if (question.has_moved_answer) moved.add(question.name());
      if (faulty_.count() > 0 && !settings.skip_faulty) return;
      pending.push_back(std::move(question));
      if (pending.size() == WindowCutter::together) add_questions(std::exchange(pending, {}));
    };
    examples.source_as<QuestionSource>().for_each(examples, take, std::bind_front(&TrainingWindows::add_record, this));
    add_questions(pending);
    require(faulty_.count() == 0 || settings.skip_faulty,
            "training questions with faulty labels, which --skip-faulty would leave out: ", faulty_.text());
    require(answered_ > 0, "no training window holds an answer",
            too_long_.count() > 0 ? "; raise --max-length or --overlap" : "");
  }

  void report(const Log& log) const {
    faulty_.report(log, "Questions left out of training for their faulty labels");
    moved.report(log, "Questions whose answer was found right beside its answer_start");
    cutter_.cut_questions.report(log, "Questions cut to --max-question-length");
    too_long_.report(log, "Questions left out of training, as no window holds the whole answer (raise --overlap)");
    log(message(questions, " training questions give ", set.size(), " windows, ", answered_,
                " of them with an answer"));
  }

  WindowSet set;
  Tally moved;
  Index questions = 0;
  Index longest_answer = 0;  ///< In tokens.
  bool teach_to_abstain = false;

 private:
  void keep(Window window) {
    if (window.has_answer()) {
      ++answered_;
      longest_answer = most(longest_answer, window.end - window.start + 1);
    }
    window.bytes = std::vector<TextSpan>();
    set.windows.push_back(std::move(window));
  }

  /// Their writer has already chosen which windows without an answer to keep.
  void add_record(const std::string& place, const TfExample& record) try {
    Window window = tokenized_window(record, settings_.config);
    require_own_tokens(window.ids, settings_.tokenizer, settings_.config);
    teach_to_abstain |= record.features.contains("is_impossible") && single_integer(record, "is_impossible") != 0;
    ++questions;
    keep(std::move(window));
  } catch (const Error& error) {
    faulty_.add(place + ": " + error.what());
  }

  void add_questions(const std::vector<Question>& part) {
    using Marking = WindowCutter::Marking;
    std::vector<std::vector<Window>> all = cutter_(part);
    for (std::size_t i = 0; i < part.size(); ++i) {
      const Question& question = part[i];
      const Marking marking = question.span ? cutter_.mark_answer(question, all[i]) : Marking::done;
      if (marking == Marking::no_tokens) faulty_.add(question.name() + ": the tokenizer drops all of the answer");
      if (marking == Marking::too_long) too_long_.add(question.name());
      if (marking != Marking::done) continue;  // Its windows would all teach that there is no answer.
      const RandomKey random = seeded(settings_.seed, "answerless").fork(static_cast<std::uint64_t>(questions));
      ++questions;
      for (std::size_t number = 0; number < all[i].size(); ++number) {
        if (!all[i][number].has_answer() && random.uniform(number) >= settings_.keep_answerless) continue;
        teach_to_abstain |= !question.span;
        keep(std::move(all[i][number]));
      }
    }
  }

  Settings settings_;
  WindowCutter cutter_;
  Tally faulty_;
  Tally too_long_;
  Index answered_ = 0;
};

}  // namespace halfstep::detail::tasks::question_task
