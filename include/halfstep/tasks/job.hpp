#pragma once

#include <halfstep/tasks/examples.hpp>
#include <halfstep/tasks/fine_tune_options.hpp>
#include <halfstep/tasks/labels/target_scale.hpp>
#include <halfstep/tasks/print_line.hpp>
#include <halfstep/tasks/recipe_version.hpp>
#include <halfstep/tasks/scored_set.hpp>
#include <halfstep/train/progress.hpp>

#include <any>
#include <map>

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
  /// Whether the loss takes whole batches, and minds `Batch::micro_batch` by itself.
  bool splits_itself = false;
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

  /// From the network's outputs to the targets' units.
  virtual TargetScale output_scale() const { return {}; }

  std::string model_name;
  /// Where the weights come from; empty for a new model.
  std::filesystem::path model_folder;
  /// About how much the files beside the weights take.
  Index other_file_bytes = Index{1} << 16;
  std::vector<Index> fp32_layers;
  std::string group_column;
  /// How the paths start of the parameters that the task's loss does not reach.
  std::vector<std::string> unused_parameters;
  bool writes_embeddings = false;
  Log log;
};

inline std::string describe_size(const ParameterList& parameters) {
  const ParameterCount count = count_parameters(parameters);
  return message(count.all, " parameters (", count.frozen, " frozen)");
}

}  // namespace halfstep::detail::tasks
