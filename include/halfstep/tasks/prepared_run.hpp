#pragma once

#include <halfstep/io/checkpoint_files.hpp>
#include <halfstep/tasks/fingerprint.hpp>
#include <halfstep/tasks/job.hpp>
#include <halfstep/tasks/results.hpp>
#include <halfstep/tasks/run_record.hpp>

#include <unordered_set>

namespace halfstep::detail::tasks {

struct RunData {
  Selection train, valid, unlabelled;

  /// The files and folders that were read.
  std::vector<std::filesystem::path> inputs(const FineTuneOptions& options) const {
    std::vector<std::filesystem::path> all;
    for (const Selection* part : {&train, &valid, &unlabelled}) {
      if (part->source) all.insert(all.end(), part->source->inputs.begin(), part->source->inputs.end());
    }
    if (!options.sample_submission.empty()) all.push_back(options.sample_submission);
    return all;
  }

  /// What predicting writes, beside predictions.jsonl and predictions.csv.
  std::vector<std::string> further_files(const Job& job, const FineTuneOptions& options) const {
    std::vector<std::string> names;
    if (!options.sample_submission.empty()) names.emplace_back("submission.csv");
    if (unlabelled.size() > 0 && job.writes_embeddings) names.emplace_back("embeddings.npy");
    return names;
  }
};

inline bool same_folder(const std::filesystem::path& a, const std::filesystem::path& b) {
  std::error_code absent;
  return std::filesystem::equivalent(a, b, absent);
}

/// The metrics of a set that has been scored. `unseen` are its examples that are no copies of training ones; where that
/// is only some, they get metrics of their own.
inline Evaluation evaluation_of(const ScoredSet& set, const std::vector<Index>& unseen) {
  const Index size = set.examples.size();
  Evaluation result{.examples = size, .metrics = set.metrics(row_range(0, size))};
  if (!unseen.empty() && std::ssize(unseen) < size) {
    for (const auto& [name, value] : set.metrics(unseen)) result.metrics.emplace_back("unseen_" + name, value);
  }
  result.classes = set.by_class();
  std::map<std::string, std::vector<Index>> members;
  for (Index row = 0; row < std::ssize(set.groups); ++row) members[set.groups[row]].push_back(row);
  for (const auto& [name, rows] : members)
    result.groups[name] = {.examples = std::ssize(rows), .metrics = set.metrics(rows)};
  return result;
}

/// All of a run's examples, checked and encoded before any weight is loaded.
struct PreparedRun {
  PreparedRun(std::shared_ptr<Job> own_job, RunData data, const Preparation& preparation)
      : job(std::move(own_job)), version(preparation.version) {
    for (const Selection* labelled : {&data.train, &data.valid}) {
      require(labelled->size() == 0 || labelled->source->labelled,
              "the examples to train and to validate on need labels; take them from read(), not read_unlabelled()");
    }
    if (preparation.trains) job->check_options({data.train, data.valid, data.unlabelled});
    const bool held_out = data.train.complements(data.valid);
    if (held_out && version == RecipeVersion::first) {
      Partition rows = data.train.source->first_recipe_partition(data.train.split->share, data.train.split->seed);
      data.train = data.train.with(std::move(rows.train));
      data.valid = data.valid.with(std::move(rows.valid));
    }
    if (data.train.size() > 0) training = job->prepare_training(data.train, preparation);
    if (data.valid.size() > 0) valid = job->prepare_scoring(data.valid, preparation);
    data.unlabelled.ignores_labels = true;
    if (data.unlabelled.size() > 0) unlabelled = job->prepare_scoring(data.unlabelled, preparation);
    read_sample(preparation.options);
    if (!valid || !training.inputs || preparation.only_plans) return;
    if (held_out && version != RecipeVersion::first && !data.train.source->splits_by_column) {
      unseen = row_range(0, valid->examples.size());  // `split` has kept copies on one side.
    } else {
      find_unseen();
    }
  }

  Index copies_in_valid() const { return valid->examples.size() - std::ssize(unseen); }

  PredictionTarget target_in(const std::filesystem::path& folder, const FineTuneOptions& options) const {
    return {.folder = folder, .all_scores = options.all_scores, .logits = options.logits, .sample = sample.get()};
  }

  /// What the files of predictions depend on, beside the weights.
  std::string prediction_signature(const FineTuneOptions& options) const {
    std::string text = unlabelled ? unlabelled->signature() : "";
    if (options.all_scores) text += ", all scores";
    if (options.logits) text += ", logits";
    if (sample)
      text += message(", a sample with ", checksum_of(options.sample_submission), ": ", sample->description());
    return text;
  }

  /// What a checkpoint demands of a run that resumes from it.
  std::map<std::string, std::string> checkpoint_settings(const FineTuneOptions& options) const {
    std::map<std::string, std::string> settings;
    for (const auto& [name, text] : options.settings) settings[name] = printable(text);
    settings["the training data"] = training.fingerprint;
    settings["the validation data"] = valid ? valid->fingerprint : Fingerprint().text();
    std::vector<std::string> files{"config.json", "tokenizer.json", "vocab.txt", "preprocessor_config.json"};
    if (version != RecipeVersion::first) {
      settings.insert(training.settings.begin(), training.settings.end());
      settings[recipe_setting] = std::to_string(static_cast<int>(version));
      files.insert(files.end(), {"tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "vocab.json",
                                 "merges.txt", "adapter_config.json"});
    }
    // The checkpoint has the weights. A run that saves over its own model changes the other files itself.
    if (job->model_folder.empty() || same_folder(job->model_folder, options.output)) return settings;
    for (const std::string& file : files) {
      const std::filesystem::path path = job->model_folder / file;
      if (is_file(path)) settings["the checksum of " + file] = std::to_string(checksum_of(path));
    }
    return settings;
  }

  std::shared_ptr<Job> job;
  RecipeVersion version;
  Training training;
  std::unique_ptr<ScoredSet> valid;
  std::unique_ptr<ScoredSet> unlabelled;
  std::unique_ptr<const SampleSubmission> sample;
  std::vector<Index> unseen;  ///< The validation examples that are no copies of training ones.

 private:
  void read_sample(const FineTuneOptions& options) {
    if (options.sample_submission.empty()) return;
    require(unlabelled != nullptr, "--submission needs --predict");
    sample = std::make_unique<SampleSubmission>(options, unlabelled->answer_form(),
                                                unlabelled->ids(0, unlabelled->examples.size()),
                                                unlabelled->examples.source->other_columns);
    job->log(sample->description());
  }

  void find_unseen() {
    std::vector<std::uint64_t> identities;
    valid->examples.source->for_each_identity(valid->examples, [&](std::uint64_t own) { identities.push_back(own); });
    std::unordered_set<std::uint64_t> new_ones(identities.begin(), identities.end());
    training.examples.source->for_each_identity(training.examples, [&](std::uint64_t own) { new_ones.erase(own); });
    for (Index row = 0; row < std::ssize(identities); ++row) {
      if (new_ones.contains(identities[row])) unseen.push_back(row);
    }
    if (copies_in_valid() == 0) return;
    job->log(message(copies_in_valid(), " of the ", identities.size(),
                     " validation examples are copies of training ones, which flatters the metrics.",
                     unseen.empty() ? "" : " Those that start with unseen_ leave them out."));
  }
};

}  // namespace halfstep::detail::tasks
