#pragma once

#include <halfstep/tasks/recorded_outputs.hpp>
#include <halfstep/tasks/stratified_folds.hpp>
#include <halfstep/tasks/task_run.hpp>

namespace halfstep::detail::tasks {

/// One call of `run_task` with folds. Each fold is a run of its own, in a subfolder. The predictions and the metrics
/// then come from the folds' recorded outputs, just as they would from one model's.
class CrossValidation {
 public:
  CrossValidation(const LoadedModel& model, RunData data, const FineTuneOptions& options)
      : model_(model), data_(std::move(data)), options_(options), replicas_(model.factory.context.replicas()) {}

  RunResult run() {
    check_options();
    claim_output();
    fold_of_ = choose_folds(data_.train.source->split_keys(data_.train), options_.folds,
                            model_.factory.context.options().seed);
    for (Index fold = 0; fold < options_.folds && !result_.progress.stopped; ++fold) run_fold(fold);
    if (output_) result_.output = output_->path();
    if (result_.progress.stopped && saves_models())
      log_("To go on, run the same command with --resume" +
           (options_.output.empty() ? " --output " + output_->path().string() : "."));
    return result_;
  }

 private:
  bool has_folder() const { return !options_.output.empty() || !options_.runs_folder.empty(); }
  bool saves_models() const { return options_.save && has_folder(); }

  void check_options() const {
    require(options_.folds >= 2 && options_.folds <= 1000, "--folds must be from 2 to 1000, but is ", options_.folds);
    require(data_.train.size() > 0 && data_.train.source->labelled, "--folds needs labelled examples in --train");
    require(data_.valid.size() == 0, "--folds validates on the training examples, so it excludes --valid");
    require(data_.unlabelled.size() == 0 || has_folder(), "run_task: predictions need an output folder");
    require(!options_.resume || (options_.save && !options_.output.empty()), "--resume needs the run's --output");
    require(options_.sample_submission.empty() || is_file(options_.sample_submission),
            "each fold reads the sample submission, so it must be a file");
    require(model_.progress.steps == 0, "this model has been fine-tuned already, so it cannot be cross-validated");
  }

  void claim_output() {
    const std::shared_ptr<Job> job = model_.open({});
    log_ = job->log;
    if (!has_folder()) return;
    OutputIntent intent{.predicts = true,
                        .inputs = data_.inputs(options_),
                        .further_files = data_.further_files(*job, options_),
                        .has_folds = true};
    for (const std::string& name : with_both_endings(out_of_fold_stem)) intent.further_files.push_back(name);
    intent.further_files.emplace_back("report.html");
    if (!job->model_folder.empty()) intent.inputs.push_back(job->model_folder);
    output_.emplace(options_, std::move(intent), replicas_, log_);
    output_->begin_folds();
  }

  RunData data_of(Index fold) const {
    Partition rows;
    for (Index row = 0; row < data_.train.size(); ++row)
      (fold_of_[row] == fold ? rows.valid : rows.train).push_back(data_.train[row]);
    RunData own{.train = data_.train.with(std::move(rows.train)),
                .valid = data_.train.with(std::move(rows.valid)),
                .unlabelled = data_.unlabelled};
    own.train.whole = std::make_shared<const Selection>(data_.train);
    return own;
  }

  void run_fold(Index fold) {
    log_(message("Fold ", fold + 1, " of ", options_.folds));
    FineTuneOptions own = options_;
    own.folds = 0;
    own.overwrite = false;  // Only all folds together replace others.
    own.runs_folder.clear();
    own.output = saves_models() ? output_->path() / fold_subfolder(fold) : "";
    // With a context of its own, a fold draws the same random numbers whether or not the others ran in this process.
    LoadedModel model{.open = model_.open, .factory = model_.factory};
    model.factory.context = model_.factory.new_context(model_.factory.context.options());
    TaskRun run(model, data_of(fold), own, true);
    add_result(run.run());
    if (result_.progress.stopped) return;

    const PreparedRun& prepared = run.prepared();
    Fingerprint weights;
    for (const auto& [name, value] : model.settings) weights.add(name, value);
    signature_ += message(weights.checksum(), " ");
    held_out_.record(*prepared.valid, *model.network, model.job->output_scale(), model.pass_size);
    if (prepared.unlabelled)
      predicted_.record(*prepared.unlabelled, *model.network, model.job->output_scale(), model.pass_size);
    if (fold + 1 == options_.folds) combine(model, prepared);
  }

  void add_result(const RunResult& fold) {
    const Progress before = result_.progress;
    std::vector<Evaluation> evaluations = std::move(result_.folds);
    const Index peak = most(result_.peak_mib, fold.peak_mib);
    const Index planned = most(result_.planned_mib, fold.planned_mib);
    result_ = fold;
    result_.evaluation = {};
    result_.train_examples = data_.train.size();
    result_.peak_mib = peak;
    result_.planned_mib = planned;
    Progress& progress = result_.progress;
    const auto earlier = static_cast<double>(evaluations.size());
    progress.epoch_loss = (earlier * before.epoch_loss + progress.epoch_loss) / (earlier + 1);
    progress.steps += before.steps;
    progress.total_steps += before.total_steps;
    progress.skipped_steps += before.skipped_steps;
    progress.examples += before.examples;
    progress.seconds += before.seconds;
    progress.waiting_seconds += before.waiting_seconds;
    for (std::string& warning : progress.warnings) warning.insert(0, message("fold ", evaluations.size() + 1, ": "));
    progress.warnings.insert(progress.warnings.begin(), before.warnings.begin(), before.warnings.end());
    for (const auto& [name, count] : fold.counts) copies_ += name == "valid_in_train" ? count : 0;
    evaluations.push_back(fold.evaluation);
    result_.folds = std::move(evaluations);
  }

  /// The last fold's model lends its head's settings, which are those of all folds.
  void combine(LoadedModel& last, const PreparedRun& prepared) {
    const std::unique_ptr<ScoredSet> all =
        prepared.job->prepare_scoring(data_.train, {.options = options_, .factory = last.factory});
    last.job->adopt(*all);
    std::vector<Index> fold_in_source(data_.train.source->size());
    for (Index row = 0; row < data_.train.size(); ++row) fold_in_source[data_.train[row]] = fold_of_[row];
    for (Index row = 0; row < all->examples.size(); ++row) all->folds.push_back(fold_in_source[all->examples[row]]);

    const RecordedOutputs::Player out_of_fold(held_out_, *last.network, last.job->output_scale());
    all->score(out_of_fold, last.pass_size);
    all->calibrate();
    result_.evaluation = evaluation_of(*all, {});
    result_.train_examples = all->examples.size();
    result_.counts = {{"valid_in_train", copies_}, {"skipped_rows", data_.train.source->skipped + all->left_out}};
    log_metrics(*last.job, "Out of fold", result_.evaluation.examples, result_.evaluation.metrics);
    log_groups(*last.job, result_.evaluation);

    const std::string signature = signature_ + prepared.prediction_signature(options_);
    if (!output_ || (options_.resume && output_->has_predictions(signature))) return;
    const auto write = [&](const std::filesystem::path& staged) {
      PredictionTarget target = prepared.target_in(staged, options_);
      const RecordedOutputs::Player mean(predicted_, *last.network, last.job->output_scale());
      if (prepared.unlabelled) prepared.unlabelled->write_predictions(mean, last.pass_size, target);
      target.stem = out_of_fold_stem;
      target.sample = nullptr;
      all->write_predictions(out_of_fold, last.pass_size, target);
      replicas_.on_first([&] { write_file(staged / "report.html", report(*all, prepared, out_of_fold)); });
    };
    output_->save_predictions(write, signature);
    if (prepared.unlabelled && prepared.unlabelled->without_prediction > 0)
      result_.counts.emplace_back("without_prediction", prepared.unlabelled->without_prediction);
  }

  std::string report(const ScoredSet& all, const PreparedRun& prepared, const Scorer& model) const {
    HtmlReport page;
    page.status = message("Cross-validation in ", options_.folds, " folds.",
                          saves_models() ? " Each one's folder has its curves." : "");
    page.warnings = result_.progress.warnings;
    page.sections = report_sections(what_was_run(prepared, model, options_), result_.evaluation, &all,
                                    prepared.job->group_column, result_.folds);
    return page.page();
  }

  const LoadedModel& model_;
  RunData data_;
  const FineTuneOptions& options_;
  Replicas replicas_;
  Log log_;
  std::optional<OutputFolder> output_;
  std::vector<Index> fold_of_;  // For each training example.
  RecordedOutputs held_out_;
  RecordedOutputs predicted_;
  std::string signature_;  // Of the folds' settings.
  Index copies_ = 0;       // Held-out examples that are copies of training ones.
  RunResult result_;
};

}  // namespace halfstep::detail::tasks
