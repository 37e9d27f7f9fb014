#pragma once

#include <halfstep/tasks/encoder/encoder_job.hpp>
#include <halfstep/tasks/questions/question_set.hpp>
#include <halfstep/tasks/questions/training_windows.hpp>
#include <halfstep/tasks/task_settings.hpp>

namespace halfstep::detail::tasks::question_task {

class QuestionJob final : public EncoderJob {
 public:
  explicit QuestionJob(const EncoderSetup<QuestionAnsweringOptions>& setup)
      : EncoderJob(setup, HeadKind::span), options_(setup.options) {
    const AnyTextConfig& config = setup.config;
    const QuestionAnsweringOptions& options = options_;
    // What a classifier was trained with says nothing of windows.
    if (!config.span_head) encoder_.config.max_length = 0;
    encoder_.require_pairs();

    const Index length = encoder_.max_length(options.max_length, 384);
    const TaskSettings& stored = config.task_settings;
    const TaskSettings for_length = length == config.max_length ? stored : TaskSettings{};
    windows_ = {.length = length,
                .overlap = options.overlap.value_or(recorded_number<Index>(for_length, "overlap").value_or(length / 3)),
                .question_length = options.max_question_length.value_or(
                    recorded_number<Index>(for_length, "max_question_length").value_or(length / 6)),
                .passage_first = config.info.class_token_last,
                .threads = options.threads};
    rules_.max_length =
        options.max_answer_length.value_or(recorded_number<Index>(stored, "max_answer_length").value_or(30));
    choose_threshold(recorded_number<double>(stored, "null_threshold"));
  }

  void require_head() const override {
    require(encoder_.config.span_head.has_value(), encoder_.name, " has no head for questions; fine-tune it first");
  }

  Training prepare_training(const Selection& examples, const Preparation& run) override {
    const bool natural = examples.source_as<QuestionSource>().natural();
    trains_on_natural_ = natural;
    Training training{.examples = examples, .recipe = prepare_encoder(options_.added_tokens, run)};
    training.recipe.last_layers = {encoder_.config.info.span_layer};
    if (natural) training.recipe.last_layers.emplace_back(answer_type_layer);

    TrainingWindows windows(examples, {.tokenizer = encoder_.tokenizer,
                                       .config = encoder_.config,
                                       .windows = windows_,
                                       .keep_answerless = options_.keep_answerless.value_or(natural ? 0.02 : 1),
                                       .seed = run.factory.context.options().seed,
                                       .skip_faulty = options_.skip_faulty,
                                       .version = run.version});
    windows.report(log);
    AnyTextConfig& config = encoder_.config;
    if (!config.span_head) config.span_head = SpanHead{.dropout = config.info.span_dropout};
    config.span_head->may_abstain |= windows.teach_to_abstain || natural;
    config.span_head->answer_types = natural ? answer_type_names : std::vector<std::string>{};

    choose_threshold(std::nullopt);  // The stored one was for other weights.
    // The first recipe's evaluations, with which a resumed run compares its own, adapted neither.
    if (run.version == RecipeVersion::first) {
      rules_.threshold_is_fixed = true;
    } else {
      rules_.max_length = options_.max_answer_length.value_or(most(rules_.max_length, windows.longest_answer));
    }

    training.example_count = windows.questions;
    training.left_out = examples.size() - windows.questions;
    training.counts = {{"train_windows", windows.set.size()}, {"moved_answers", windows.moved.count()}};
    training.fingerprint = windows.set.fingerprint();
    training.inputs = std::make_unique<WindowSet>(std::move(windows.set));
    return training;
  }

  std::unique_ptr<ScoredSet> prepare_scoring(const Selection& examples, const Preparation& run) override {
    const auto& source = examples.source_as<QuestionSource>();
    require(trains_on_natural_.value_or(source.natural()) == source.natural(),
            "SQuAD and Natural Questions cannot be mixed in one run");
    require(!source.natural() || encoder_.config.span_head->answer_types == answer_type_names, encoder_.name,
            " has no head for the answer types of Natural Questions; fine-tune it on them first");
    auto set = std::make_unique<QuestionSet>(examples, WindowCutter(encoder_.tokenizer, windows_), rules_, log);
    const bool finds_threshold = run.trains && has_mixed_validation_;
    const bool mixed = !examples.ignores_labels && set->is_mixed();
    has_mixed_validation_ |= mixed;
    if (mixed && run.version == RecipeVersion::first && !rules_.null_threshold) rules_.null_threshold = 0;
    if (!rules_.null_threshold && !finds_threshold && (examples.ignores_labels || (mixed && !run.trains))) {
      log("The model does not say that it may give no answer, so every question gets one. For a model of SQuAD 2.0, "
          "give "
          "--null-threshold 0.");
    }
    return set;
  }

  void adopt(ScoredSet& set) override { static_cast<QuestionSet&>(set).rules = &rules_; }

  std::any network_spec() const override { return encoder_.spec(); }

  void save(Network& network, const std::filesystem::path& folder) override {
    AnyTextConfig& config = encoder_.config;
    config.max_length = windows_.length;
    config.pairs = true;
    config.task_settings = {{"overlap", exact_text(windows_.overlap)},
                            {"max_question_length", exact_text(windows_.question_length)},
                            {"max_answer_length", exact_text(rules_.max_length)}};
    if (rules_.null_threshold) config.task_settings["null_threshold"] = exact_text(*rules_.null_threshold);
    encoder_.save(network, HeadKind::span, folder);
  }

 private:
  void choose_threshold(std::optional<double> stored) {
    const auto& head = encoder_.config.span_head;
    rules_.threshold_is_fixed = options_.null_threshold.has_value();
    rules_.null_threshold = options_.null_threshold ? options_.null_threshold : stored;
    if (!rules_.null_threshold && head && head->may_abstain) rules_.null_threshold = 0;
  }

  QuestionAnsweringOptions options_;
  WindowSettings windows_{};
  AnswerRules rules_;
  std::optional<bool> trains_on_natural_;
  bool has_mixed_validation_ = false;
};

}  // namespace halfstep::detail::tasks::question_task
