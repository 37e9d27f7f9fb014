#pragma once

#include <halfstep/tasks/examples.hpp>
#include <halfstep/tasks/fine_tune_options.hpp>
#include <halfstep/tasks/network.hpp>
#include <halfstep/tasks/print_line.hpp>
#include <halfstep/tasks/recipe_version.hpp>
#include <halfstep/train/progress.hpp>

#include <any>
#include <chrono>
#include <map>
#include <numeric>

// What a task supplies: its examples, head, metrics and predictions. None of it depends on the policy or the device.
namespace halfstep::detail::tasks {

/// What suits a model and its data, where the options leave it open.
struct Recipe {
  double adam_rate = 0;
  Index epochs = 0;
  std::vector<std::string> last_layers{};
  std::vector<std::string> undecayed{};  ///< Beside all vectors.
  int readers = 0;
  bool drop_last = false;
};

/// A task's training data, and what goes with it.
struct Training {
  std::unique_ptr<const Inputs> inputs{};
  Selection examples{};  ///< Those that are used.
  Index example_count = 0;
  Index left_out = 0;  ///< For want of a label, or for a fault that shows only now.
  Recipe recipe{};
  bool has_rare_labels = false;
  /// What a resumed run must repeat: the data's fingerprint, and the task's own settings.
  std::string fingerprint{};
  std::map<std::string, std::string> settings{};
  std::vector<std::pair<std::string, Index>> counts{};  ///< For the run's result.
};

/// What a job is told of the run that it prepares for.
struct Preparation {
  const FineTuneOptions& options;
  const NetworkFactory& factory;
  RecipeVersion version = RecipeVersion::current;
  bool trains = false;
  bool only_plans = false;
  bool resumes = false;
};

/// One class for each example, for the report and for the warning of a collapse.
struct Verdicts {
  std::vector<std::string> names{};
  std::vector<std::int32_t> predictions{};
  std::vector<float> confidences{};
  std::vector<std::int32_t> labels{};
};

/// Examples to evaluate or to predict. They pass through the model a few at a time, and only what the metrics need of
/// each stays in memory. All ranks make each call that runs the model, share the work, and get all results.
class ScoredSet {
 public:
  virtual ~ScoredSet() = default;

  /// For the memory plan: a batch with the largest shapes, and what scoring takes on the host beside the examples.
  virtual Batch largest_batch(Index count) const = 0;
  virtual Index host_bytes(Index pass_size) const = 0;

  /// Runs the model for the metrics.
  virtual void score(Network& network, Index pass_size) = 0;
  /// Those that an evaluation gives, the main one first.
  virtual std::vector<std::string> metric_names() const = 0;
  /// Of some of `examples`.
  virtual Metrics metrics(std::span<const Index> rows) const = 0;
  /// Lets the model learn what is chosen on validation data, such as a threshold.
  virtual void calibrate() {}
  virtual std::optional<Verdicts> verdicts() const { return std::nullopt; }

  /// A vector of the task's Prediction.
  virtual std::any predict(Network& network, Index pass_size) = 0;
  /// The first rank writes.
  virtual void write_predictions(Network& network, Index pass_size, const std::filesystem::path& folder) = 0;
  /// What those files depend on, beside the weights.
  virtual std::string signature() const = 0;

  Selection examples;               ///< Those that are used.
  Index left_out = 0;               ///< For want of a label, or for a fault that shows only now.
  Index without_prediction = 0;     ///< Those that turned out to be unreadable.
  std::vector<std::string> groups;  ///< Each example's, if the metrics are wanted by group.
  std::string fingerprint;
};

/// One model of a task: as it is stored, or from `prepare_training` on, as it is trained.
class Job {
 public:
  virtual ~Job() = default;

  /// Throws if an option concerns none of a run's data.
  virtual void check_options(const std::vector<Selection>& /*data*/) const {}
  /// Chooses the head, and encodes the examples.
  virtual Training prepare_training(const Selection& examples, const Preparation& run) = 0;
  /// Throws unless the stored model has a head for the task.
  virtual void require_head() const = 0;
  virtual std::unique_ptr<ScoredSet> prepare_scoring(const Selection& examples, const Preparation& run) = 0;
  /// Takes over a set that was prepared for training the model that this job has found saved.
  virtual void adopt(ScoredSet& set) = 0;

  /// What the task's `Model` is made from.
  virtual std::any network_spec() const = 0;
  /// Throws if what is frozen defeats an option.
  virtual void check_frozen(const ParameterList& /*parameters*/) const {}
  /// Gives the network its first weights, and says what it is.
  virtual void load(Network& network) = 0;
  /// All ranks call it, and the first writes.
  virtual void save(Network& network, const std::filesystem::path& folder) = 0;

  /// For some training rows, where there are no validation data.
  virtual std::optional<Verdicts> review(Network& /*network*/, const Inputs& /*inputs*/,
                                         std::span<const Index> /*rows*/, Index /*pass_size*/) const {
    return std::nullopt;
  }
  /// The number that `fp32_layers` takes for the part of the encoder that holds a layer.
  virtual std::optional<Index> layer_number(const std::string& path) const = 0;

  /// Where the weights come from; empty for a new model.
  std::filesystem::path model_folder;
  /// About how much the files beside the weights take.
  Index other_file_bytes = Index{1} << 16;
  std::vector<Index> fp32_layers;
  std::string group_column;
  Log log;
};

inline std::string describe_size(const ParameterList& parameters) {
  const ParameterCount count = count_parameters(parameters);
  return message(count.all, " parameters (", count.frozen, " frozen)");
}

inline std::vector<Index> row_range(Index first, Index count) {
  std::vector<Index> rows(count);
  std::iota(rows.begin(), rows.end(), first);
  return rows;
}

/// Runs `work` on all ranks. If it throws on one, it throws on all.
inline void on_all(const Replicas& replicas, const std::function<void()>& work) {
  replicas.gather([&] {
    work();
    return std::vector<char>();
  });
}

/// Says how far scoring has got, twice a minute.
class ScoringProgress {
 public:
  ScoringProgress(const AnyContext& context, Index examples) : context_(context), examples_(examples) {}

  void reach(Index row) {
    const auto now = std::chrono::steady_clock::now();
    if (now - last_line_ < std::chrono::seconds(30)) return;
    context_.log(message("scored ", least(row, examples_), "/", examples_));
    last_line_ = now;
  }

 private:
  const AnyContext& context_;
  Index examples_;
  std::chrono::steady_clock::time_point last_line_ = std::chrono::steady_clock::now();
};

}  // namespace halfstep::detail::tasks
