#pragma once

#include "../support/text_recipe.hpp"
#include "flags.hpp"
#include "question_files.hpp"
#include "tokenized_windows.hpp"

namespace answer_questions {

/// Questions to answer, with all their windows.
struct QuestionSet {
  std::vector<Question> questions;
  WindowSet windows;
  std::vector<hs::Index> owners;  ///< Each window's question.
  /// The score below which a question gets no answer.
  double least_score = -std::numeric_limits<double>::infinity();
};

/// Everything that does not depend on the precision or the device. It is all read and checked before any training.
class Task {
 public:
  explicit Task(const Flags& flags)
      : folder(fetch_after_checking_files(flags)),
        config(hs::read_bert_config(folder)),
        tokenizer(adapt_to_flags(hs::Tokenizer::load(folder), config, flags)),
        flags_(flags),
        cutter_(tokenizer, window_settings()) {
    require_pairs(config, tokenizer, flags);
    hs::detail::require(config.span_head || !flags.train.empty(), flags.model,
                        " has no head for questions; fine-tune it first");
    read_training_files();
    read(flags.valid, true, [&](Question q) { valid.questions.push_back(std::move(q)); });
    if (!flags.predict.empty())
      read({flags.predict}, false, [&](Question q) { unlabelled.questions.push_back(std::move(q)); });
    cut(valid), cut(unlabelled);
    choose_head();
    choose_thresholds();
    report();
  }

  bool natural() const { return natural_.value_or(false); }

  const std::filesystem::path folder;
  hs::BertConfig config;
  const hs::Tokenizer tokenizer;
  WindowSet train;
  hs::Index train_questions = 0;
  QuestionSet valid, unlabelled;

 private:
  /// Questions that are tokenized together: enough for all threads, and few enough to hold long documents.
  static constexpr std::size_t together = 256;

  static std::filesystem::path fetch_after_checking_files(const Flags& flags) {
    for (const auto& paths : {flags.train, flags.valid, std::vector(flags.predict.empty() ? 0 : 1, flags.predict)}) {
      for (const auto& path : hs::detail::expand_paths(paths)) {
        if (access(path.c_str(), R_OK) != 0) hs::detail::fail_system("open", path);
      }
    }
    return hs::fetch_model(flags.model, {.log = say});
  }

  WindowSettings window_settings() const {
    const hs::Index length = max_length(flags_, config, 384);
    return {length, flags_.overlap.value_or(length / 3), flags_.max_question_length.value_or(length / 6),
            hs::detail::family_of(config).relative, flags_.threads};
  }

  void read(const std::vector<std::string>& paths, bool labelled, const TakeQuestion& take, bool training = false) {
    for (const auto& path : hs::detail::expand_paths(paths)) {
      const hs::detail::Spools spools;
      auto file = hs::detail::unpack_if_compressed({path, spools.data}, spools.data);
      if (holds_records(file)) {
        hs::detail::require(training && flags_.valid_fraction == 0, file.name(),
                            ": tokenized records have no text to score or to answer with, so they serve only --train");
        add_tokenized({file, spools});
        continue;
      }
      std::vector<std::string> notes;
      file = hs::detail::as_utf8(file, flags_.encoding, spools.data, notes);
      std::for_each(notes.begin(), notes.end(), say);
      read_questions(file, labelled, [&](Question question) {
        require_one_kind(question.document.has_value(), question.name());
        take(std::move(question));
      });
    }
  }

  void require_one_kind(bool natural, const std::string& place) {
    if (natural_.value_or(natural) != natural)
      throw hs::Error(place + ": SQuAD and Natural Questions cannot be mixed in one run");
    natural_ = natural;
  }

  /// Each record counts as a question. Their writer has already chosen which windows without an answer to keep.
  void add_tokenized(const hs::detail::RecordShard& records) {
    records.for_each([&](std::size_t number, const hs::TfExample& example) {
      require_one_kind(example.features.contains("answer_types"), records.place(number));
      try {
        Window window = tokenized_window(example, config);
        require_own_tokens(window.ids, tokenizer, config);
        learns_to_abstain_ |=
            example.features.contains("is_impossible") && single_integer(example, "is_impossible") != 0;
        answered_windows_ += window.has_answer() ? 1 : 0, ++train_questions;
        train.windows.push_back(std::move(window));
      } catch (const hs::Error& error) {
        faulty_.add(records.place(number) + ": " + error.what());
      }
    });
  }

  /// Whole passages are held out, since questions on one passage give each other away.
  bool held_out(const Question& question) const {
    return flags_.valid_fraction > 0 &&
           hs::detail::seeded(flags_.seed, "hold out").fork(*question.passage).uniform(0) < flags_.valid_fraction;
  }

  void read_training_files() {
    std::vector<Question> pending;
    const auto take = [&](Question question) {
      if (!question.fault.empty()) return faulty_.add(question.name() + ": " + question.fault);
      if (faulty_.count > 0 && !flags_.skip_faulty) return;
      (held_out(question) ? valid.questions : pending).push_back(std::move(question));
      if (pending.size() == together) add_training_windows(std::exchange(pending, {}));
    };
    read(flags_.train, true, take, true);
    add_training_windows(pending);
    hs::detail::require(faulty_.count == 0 || flags_.skip_faulty,
                        "training questions with faulty labels, which --skip-faulty would leave out: ", faulty_.text());
    if (flags_.valid_fraction > 0 && (valid.questions.empty() || train_questions + too_long_.count == 0))
      throw hs::Error("--valid-fraction leaves no passages on one side");
    hs::detail::require(flags_.train.empty() || answered_windows_ > 0, "no training window holds an answer",
                        too_long_.count > 0 ? "; raise --max-length or --overlap" : "");
  }

  void add_training_windows(const std::vector<Question>& questions) {
    const double kept = flags_.keep_answerless.value_or(natural() ? 0.02 : 1);
    std::vector<std::vector<Window>> all = cutter_(questions);
    for (std::size_t i = 0; i < questions.size(); ++i) {
      using Marking = WindowCutter::Marking;
      const Marking marking = questions[i].span ? cutter_.mark_answer(questions[i], all[i]) : Marking::done;
      if (marking == Marking::no_tokens) faulty_.add(questions[i].name() + ": the tokenizer drops all of the answer");
      if (marking == Marking::too_long) too_long_.add(questions[i].name());
      if (marking != Marking::done) continue;  // Its windows would all teach that there is no answer.
      const auto key =
          hs::detail::seeded(flags_.seed, "answerless").fork(static_cast<std::uint64_t>(train_questions++));
      for (std::size_t w = 0; w < all[i].size(); ++w) {
        Window& window = all[i][w];
        if (!window.has_answer() && key.uniform(w) >= kept) continue;
        answered_windows_ += window.has_answer() ? 1 : 0;
        learns_to_abstain_ |= !questions[i].span;
        window.bytes = std::vector<hs::TextSpan>();
        train.windows.push_back(std::move(window));
      }
    }
  }

  void cut(QuestionSet& set) {
    for (std::size_t first = 0; first < set.questions.size(); first += together) {
      auto owner = static_cast<hs::Index>(first);
      for (auto& windows :
           cutter_(std::span(set.questions).subspan(first, std::min(together, set.questions.size() - first)))) {
        set.owners.insert(set.owners.end(), windows.size(), owner++);
        std::move(windows.begin(), windows.end(), std::back_inserter(set.windows.windows));
      }
    }
  }

  void choose_head() {
    const std::vector<std::string> types = natural() ? answer_type_names : std::vector<std::string>{};
    if (!flags_.train.empty()) {
      if (!config.span_head) config.span_head = hs::detail::default_span_head(config.architecture);
      config.span_head->may_abstain |= learns_to_abstain_ || natural();
      config.span_head->answer_types = types;
    }
    hs::detail::require(!natural() || config.span_head->answer_types == types, flags_.model,
                        " has no head for the answer types of Natural Questions; fine-tune it on them first");
    config.span_head->answer_types = types;
  }

  /// The validation labels decide nothing about the predictions.
  void choose_thresholds() {
    if (flags_.null_threshold || config.span_head->may_abstain) {
      valid.least_score = unlabelled.least_score = -flags_.null_threshold.value_or(0);
      return;
    }
    if (std::any_of(valid.questions.begin(), valid.questions.end(),
                    [](const Question& q) { return q.answers.empty(); })) {
      valid.least_score = 0;
      say("Some validation questions have no answer, so the metrics take --null-threshold 0.");
    }
    if (!unlabelled.questions.empty())
      say("In the predictions, every question gets an answer; --null-threshold 0 lets a model for SQuAD 2.0 give "
          "none.");
  }

  void report() const {
    Tally faults;
    for (const Question& question : valid.questions) {
      if (!question.fault.empty()) faults.add(question.name() + ": " + question.fault);
    }
    const auto tell = [](const Tally& tally, const char* what) {
      if (tally.count > 0) say(message(what, ": ", tally.text()));
    };
    tell(faulty_, "Questions left out of training for their faulty labels");
    tell(faults, "Validation questions with faulty labels, which are scored as they are");
    tell(cutter_.cut_questions, "Questions cut to --max-question-length");
    tell(too_long_, "Questions left out of training, as no window holds the whole answer (raise --overlap)");
    if (train.size() > 0) {
      say(message(train_questions, " training questions give ", train.size(), " windows, ", answered_windows_,
                  " of them with an answer"));
    }
  }

  const Flags& flags_;
  WindowCutter cutter_;
  std::optional<bool> natural_;
  Tally faulty_, too_long_;
  hs::Index answered_windows_ = 0;
  bool learns_to_abstain_ = false;
};

inline Task read_task(const Flags& flags) { return Task(flags); }

}  // namespace answer_questions
