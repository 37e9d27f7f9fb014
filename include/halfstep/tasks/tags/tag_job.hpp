#pragma once

#include <halfstep/tasks/encoder/encoder_job.hpp>
#include <halfstep/tasks/tags/tag_set.hpp>
#include <halfstep/tasks/tags/training_windows.hpp>
#include <halfstep/tasks/task_settings.hpp>

namespace halfstep::detail::tasks::tag_task {

class TagJob final : public EncoderJob {
 public:
  explicit TagJob(const EncoderSetup<TokenTaggingOptions>& setup)
      : EncoderJob(setup, HeadKind::tags), options_(setup.options) {
    // What a model for another task was trained with says nothing of windows.
    if (setup.config.tags.empty()) encoder_.config.max_length = 0;
    length_ = encoder_.max_length(options_.max_length, 512);
    const bool is_as_stored = !setup.config.tags.empty() && length_ == setup.config.max_length;
    const auto stored = is_as_stored ? recorded_number<Index>(setup.config.task_settings, "overlap") : std::nullopt;
    overlap_ = options_.overlap.value_or(stored.value_or(length_ / 4));
  }

  void require_head() const override {
    const std::vector<std::string>& tags = encoder_.config.tags;
    require(!tags.empty(), encoder_.name, " has no head for tagging tokens: give --train");
    require(TagList::are_tags(tags), encoder_.name, " gives ", quoted_list(tags),
            ", which are not tags such as O, B-PER and I-PER: give --train");
  }

  Training prepare_training(const Selection& examples, const Preparation& run) override {
    const double smoothing = options_.label_smoothing;
    require(smoothing >= 0 && smoothing < 1, "--label-smoothing must be at least 0 and below 1, but is ", smoothing);
    choose_tags(examples.source_as<TagSource>());
    Training training{
        .examples = examples, .example_count = examples.size(), .recipe = prepare_encoder(options_.added_tokens, run)};
    training.recipe.last_layers = {encoder_.config.info.tag_layer + ".weight",
                                   encoder_.config.info.tag_layer + ".bias"};
    // Most words are in no entity, so a tagger learns more slowly than a classifier.
    training.recipe.epochs = most(training.recipe.epochs, 3);

    auto windows = std::make_unique<TaggedWindows>(examples, cutter(), TagList(encoder_.config.tags));
    training.fingerprint = windows->fingerprint.text();
    training.settings = {{"tags", printable(joined(encoder_.config.tags, " "))},
                         {"label_smoothing", message(smoothing)}};
    training.counts = {{"train_windows", windows->size()}};
    training.inputs = std::move(windows);
    return training;
  }

  std::unique_ptr<ScoredSet> prepare_scoring(const Selection& examples, const Preparation& /*run*/) override {
    auto set = std::make_unique<TagSet>(examples, cutter(), TagList(encoder_.config.tags));
    if (!examples.ignores_labels && !set->unknown_types.empty()) {
      log(message("warning: the model has no tags for ",
                  quoted_list({set->unknown_types.begin(), set->unknown_types.end()}),
                  ", so it misses all such entities. Its tags are ", quoted_list(encoder_.config.tags)));
    }
    return set;
  }

  void adopt(ScoredSet& /*set*/) override {}

  std::any network_spec() const override { return encoder_.spec({.label_smoothing = options_.label_smoothing}); }

  void save(Network& network, const std::filesystem::path& folder) override {
    encoder_.config.max_length = length_;
    encoder_.config.pairs = false;
    encoder_.config.task_settings = {{"overlap", exact_text(overlap_)}};
    encoder_.save(network, HeadKind::tags, folder);
  }

 private:
  TagWindowCutter cutter() const { return {encoder_.tokenizer, length_, overlap_}; }

  /// A stored head is kept if it has all of the data's types.
  void choose_tags(const TagSource& source) {
    require(!source.types.empty(), "the training sentences have no entities: every tag is O");
    std::set<std::string> types;
    for (const auto& [type, count] : source.types) types.insert(type);
    std::vector<std::string>& tags = encoder_.config.tags;
    const std::set<std::string> stored = TagList::are_tags(tags) ? TagList(tags).types : std::set<std::string>{};
    if (!std::includes(stored.begin(), stored.end(), types.begin(), types.end())) tags = TagList::names_for(types);
    log("The types of entity: " + quoted_list({types.begin(), types.end()}));
  }

  TokenTaggingOptions options_;
  Index length_ = 0;
  Index overlap_ = 0;
};

}  // namespace halfstep::detail::tasks::tag_task
