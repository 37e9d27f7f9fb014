#pragma once

#include <halfstep/host/peak_memory.hpp>
#include <halfstep/tasks/fine_tuning.hpp>
#include <halfstep/tasks/output_folder.hpp>

// A run claims the output folder, prepares the data, plans, trains, saves and predicts. That, holding out, the recipe
// and scoring over ranks are written once. A task is a folder that supplies the rest:
// - ExampleSource: the examples that were read, and which of them are copies or of one class.
// - Job: the head for those examples, their encoding as Inputs, and loading and saving.
// - ScoredSet: runs the model over examples in turns, and keeps or writes what metrics and predictions need.
// - Parts: the model and its loss. Only this is a template, and TypedNetwork hides its types.
namespace halfstep::detail::tasks {

/// What is behind a TaskModel.
struct LoadedModel {
  std::function<std::shared_ptr<Job>(const std::filesystem::path& saved)> open;
  NetworkFactory factory;
  std::shared_ptr<Job> job{};
  std::unique_ptr<Network> network{};
  Index pass_size = FineTuneOptions{}.batch;

  /// Of the run that has trained it, if one has.
  Progress progress{};
  RunRecord::Settings settings{};
  std::vector<std::filesystem::path> inputs{};

  /// Unless it is open or trained already.
  void open_as_stored(const std::filesystem::path& saved = {}) {
    if (job) return;
    std::shared_ptr<Job> opened = open(saved);
    opened->require_head();
    job = std::move(opened);
  }

  Network& loaded_network() {
    if (network) return *network;
    std::unique_ptr<Network> made = factory.make(factory.context, job->network_spec(), false);
    job->load(*made);
    network = std::move(made);
    return *network;
  }
};

inline void log_metrics(const Job& job, const std::string& title, Index examples, const Metrics& metrics) {
  std::string line = message(title, "  examples ", examples);
  for (const auto& [metric, value] : metrics) line += message("  ", metric, " ", rounded(value, 4));
  job.log(line);
}

inline void log_groups(const Job& job, const Evaluation& evaluation) {
  for (const auto& [name, group] : evaluation.groups)
    log_metrics(job, message(job.group_column, " ", one_line(name)), group.examples, group.metrics);
}

/// One call of `run_task`, or one of its folds.
class TaskRun {
 public:
  /// One that `is_fold` checks the examples to predict, but leaves all predictions to its caller.
  TaskRun(LoadedModel& model, RunData data, const FineTuneOptions& options, bool is_fold = false)
      : model_(model),
        data_(std::move(data)),
        options_(options),
        replicas_(model.factory.context.replicas()),
        is_fold_(is_fold) {}

  RunResult run() {
    check_options();
    if (trains()) {
      fine_tune();
    } else {
      model_.open_as_stored();
      claim_output(*model_.job);
      model_.job->check_options({data_.valid, data_.unlabelled});
      prepared_.emplace(model_.job, data_, Preparation{.options = options_, .factory = model_.factory});
      use_stored_model();
    }
    if (owes_held_out_) predict_held_out();
    if (predicts() && !skips_predictions_) predict();
    report();
    return result_;
  }

  const PreparedRun& prepared() const { return *prepared_; }

 private:
  bool trains() const { return data_.train.size() > 0; }
  bool predicts() const { return data_.unlabelled.size() > 0 && !is_fold_; }
  bool has_folder() const { return !options_.output.empty() || !options_.runs_folder.empty(); }
  bool saves_model() const { return trains() && options_.save && has_folder(); }

  /// A stored model keeps the predictions for its own validation data.
  bool keeps_held_out() const {
    if (data_.valid.size() == 0 || is_fold_) return false;
    if (saves_model()) return true;
    if (options_.output.empty()) return predicts();
    return !replicas_.any(replicas_.rank() == 0 && has_weights(options_.output));
  }

  void check_options() const {
    require(trains() || data_.valid.size() > 0 || data_.unlabelled.size() > 0, "run_task: there are no examples");
    require(!predicts() || has_folder(), "run_task: predictions need an output folder");
    require(options_.batch > 0 && options_.micro_batch >= 0 && options_.lora >= 0 && options_.patience >= 0,
            "FineTuneOptions: batch must be positive, and micro_batch, lora and patience not negative");
    if (!trains()) return;
    require(model_.progress.steps == 0,
            "this model has been fine-tuned already; to go on, open the folder that it is saved in");
    require(!options_.resume || (saves_model() && !options_.output.empty()), "--resume needs the run's --output");
    require(options_.checkpoint_every == 0 || saves_model(), "--checkpoint-every needs a folder to save in");
    require(!options_.audit || model_.factory.second_precision == "fp32",
            "an audit compares with fp32, so load the model with load<P, Precision<float>>");
  }

  void claim_output(const Job& job) {
    OutputIntent intent{.saves_model = saves_model(), .predicts = predicts(), .inputs = data_.inputs(options_)};
    if (predicts()) intent.further_files = data_.further_files(job, options_);
    const bool writes_held_out = keeps_held_out();
    // Those of a model that is to be saved wait for that.
    owes_held_out_ = writes_held_out && !saves_model();
    if (writes_held_out) {
      for (const std::string& name : with_both_endings(held_out_stem)) intent.further_files.push_back(name);
    }

    // A model may be replaced by its own fine-tune, but not while it is the base of the adapter that is saved.
    const bool in_place = same_folder(job.model_folder, options_.output);
    require(!in_place || options_.lora == 0 || !saves_model(),
            "with --lora, --output must not be the model's folder: the adapter needs that model as it is");
    if (!in_place && !job.model_folder.empty()) intent.inputs.push_back(job.model_folder);
    if (trains()) model_.inputs = intent.inputs;
    if (saves_model() || predicts() || writes_held_out)
      output_.emplace(options_, std::move(intent), replicas_, job.log);
  }

  void use_stored_model() {
    Network& network = model_.loaded_network();
    model_.job->log("Predicting on " + network.context.description() + ", in " + network.precision);
    model_.pass_size = options_.micro_batch > 0 ? least(options_.micro_batch, options_.batch) : options_.batch;
    if (model_.progress.plan.micro_batch > 0)
      model_.pass_size = least(model_.pass_size, model_.progress.plan.micro_batch);
    if (!prepared_->valid) return;
    prepared_->valid->score(network, model_.pass_size);
    result_.evaluation = evaluation_of(*prepared_->valid, prepared_->unseen);
  }

  void predict() {
    const auto write = [&](const std::filesystem::path& staged) {
      prepared_->unlabelled->write_predictions(*model_.network, model_.pass_size,
                                               prepared_->target_in(staged, options_));
    };
    output_->save_predictions(write, prepared_->prediction_signature(options_));
  }

  void predict_held_out() {
    output_->add_files([&](const std::filesystem::path& staged) {
      const PredictionTarget target{
          .folder = staged, .stem = held_out_stem, .all_scores = options_.all_scores, .logits = options_.logits};
      prepared_->valid->write_predictions(*model_.network, model_.pass_size, target);
    });
  }

  void fine_tune() {
    // Weights that an earlier evaluation has loaded would only take the room of those that train.
    model_.network.reset();
    model_.job.reset();
    const std::shared_ptr<Job> job = model_.open({});
    claim_output(*job);
    prepared_.emplace(job, data_,
                      Preparation{.options = options_,
                                  .factory = model_.factory,
                                  .version = saves_model() ? output_->version() : RecipeVersion::current,
                                  .trains = true,
                                  .resumes = saves_model() && output_->resumes()});
    const Training& training = prepared_->training;
    model_.settings = prepared_->checkpoint_settings(options_);
    model_.settings.merge(describe_options(options_, training.recipe, training.inputs->size(), model_.factory));
    if (const auto finished = saves_model() ? output_->finished_before(model_.settings) : std::nullopt) {
      use_finished_run(*finished);
      return;
    }

    const MemoryPlan plan = plan_fine_tuning(*prepared_, model_.factory, options_);
    require(plan.fits(), plan.refusal);
    peak_from_data_ = peak_mib();
    std::unique_ptr<Network> network = make_network(*job, model_.factory, options_, false);
    job->load(*network);
    if (saves_model()) output_->begin(saved_bytes(*job, network->parameters()));
    const std::exception_ptr failure = train(*job, *network);
    model_.job = job;
    model_.network = std::move(network);
    save();
    if (failure) std::rethrow_exception(failure);
  }

  /// Returns an error that can wait until the model is saved. The optimizer's state is gone by then.
  std::exception_ptr train(const Job& job, Network& network) {
    FineTuning tuning(*prepared_, network, options_);
    if (saves_model()) tuning.keep_in(output_->path(), output_->checkpoints());
    if (replicas_.size() > 1) {
      job.log(message("The batch is ", options_.batch, " over all ranks, and the learning rate ",
                      learning_rate(options_, prepared_->training.recipe)));
    }
    if (options_.on_start) options_.on_start();
    tuning.train();
    model_.progress = tuning.progress;
    model_.pass_size = tuning.progress.plan.micro_batch;
    result_.progress = tuning.progress;
    result_.evaluation = tuning.evaluation;
    return tuning.failure;
  }

  void save() {
    const Progress& progress = model_.progress;
    if (!saves_model()) return;
    if (progress.steps == 0) {
      model_.job->log("The run was stopped before its first step, so there is nothing to save.");
      skips_predictions_ = true;
      return;
    }
    if (progress.stopped && output_->holds_finished_model()) {
      model_.job->log(
          "The finished model stays until this longer run has finished too. To go on, run the same command.");
      skips_predictions_ = true;
      return;
    }
    output_->save_model([&](const std::filesystem::path& staged) { model_.job->save(*model_.network, staged); },
                        RunRecord(options_, model_.settings, progress), !progress.stopped);
    owes_held_out_ = keeps_held_out() && !progress.stopped;
    if (!progress.stopped || is_fold_) return;
    model_.job->log("To go on, run the same command with --resume" +
                    (options_.output.empty() ? " --output " + output_->path().string() : "."));
  }

  void use_finished_run(const Progress& progress) {
    model_.progress = progress;
    result_.progress = progress;
    model_.open_as_stored(output_->path());
    for (ScoredSet* set : {prepared_->valid.get(), prepared_->unlabelled.get()}) {
      if (set) model_.job->adopt(*set);
    }
    use_stored_model();
    owes_held_out_ = keeps_held_out() && !output_->holds(with_both_endings(held_out_stem)[0]);
    if (predicts()) skips_predictions_ = output_->has_predictions(prepared_->prediction_signature(options_));
  }

  static Index saved_bytes(const Job& job, const ParameterList& parameters) {
    constexpr Index for_name = 256;  // In the file's header.
    Index bytes = job.other_file_bytes;
    for (const NamedParameter& parameter : parameters)
      bytes += parameter.shape().elements() * parameter.type().master_bytes + for_name;
    return bytes;
  }

  void count_examples() {
    const Training& training = prepared_->training;
    result_.train_examples = training.example_count;
    result_.counts = training.counts;
    if (trains() && prepared_->valid) result_.counts.emplace_back("valid_in_train", prepared_->copies_in_valid());

    Index skipped = training.left_out + (prepared_->valid ? prepared_->valid->left_out : 0);
    if (trains()) skipped += data_.train.source->skipped;
    if (data_.valid.source && data_.valid.source != data_.train.source) skipped += data_.valid.source->skipped;
    result_.counts.emplace_back("skipped_rows", skipped);
    if (prepared_->unlabelled && prepared_->unlabelled->without_prediction > 0)
      result_.counts.emplace_back("without_prediction", prepared_->unlabelled->without_prediction);
  }

  Index peak_mib() const {
    return model_.factory.on_gpu ? model_.factory.context.memory().reserved_bytes >> 20
                                 : std::lround(peak_resident_mib());
  }

  void report() {
    result_.device = model_.factory.device;
    result_.precision = model_.factory.precision;
    result_.ranks = replicas_.size();
    result_.peak_mib = peak_mib();
    result_.planned_mib = most(in_mib(result_.progress.plan.total()), peak_from_data_);
    if (output_) result_.output = output_->path();
    count_examples();
    log_groups(*model_.job, result_.evaluation);
  }

  LoadedModel& model_;
  RunData data_;
  const FineTuneOptions& options_;
  Replicas replicas_;
  bool is_fold_;
  std::optional<OutputFolder> output_;
  std::optional<PreparedRun> prepared_;
  RunResult result_;
  Index peak_from_data_ = 0;
  bool skips_predictions_ = false;
  bool owes_held_out_ = false;
};

}  // namespace halfstep::detail::tasks
