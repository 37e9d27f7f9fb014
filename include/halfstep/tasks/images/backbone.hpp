#pragma once

#include <halfstep/models/image_models.hpp>
#include <halfstep/models/output_layer.hpp>
#include <halfstep/tasks/job.hpp>

namespace halfstep::detail::tasks::image_task {

/// What the job reads and decides of any image model's configuration.
struct ModelSettings {
  std::vector<std::string> labels;
  Problem problem;
  std::map<std::string, std::string> task_settings;
  ImagePreprocessing preprocessing;
  double dropout;
  double drop_connect;
};

inline ModelSettings settings_of(const AnyImageConfig& config) {
  return std::visit(
      [](const auto& own) {
        return ModelSettings{.labels = own.labels,
                             .problem = own.problem,
                             .task_settings = own.task_settings,
                             .preprocessing = own.preprocessing,
                             .dropout = own.dropout,
                             .drop_connect = own.drop_connect};
      },
      config);
}

/// What differs between the families of image models, as the task trains, loads and saves one.
class Backbone {
 public:
  virtual ~Backbone() = default;

  virtual AnyImageConfig config() const = 0;
  virtual std::string architecture() const = 0;
  virtual std::string last_layer() const = 0;
  /// At most, of the last layer's input.
  virtual Index features() const = 0;
  /// The layer or block that holds a path.
  virtual std::optional<Index> layer_number(const std::string& path) const = 0;

  /// Takes the labels, the problem and the task's settings.
  virtual void set_head(const ModelSettings& settings) = 0;
  /// Throws if an option does not suit the model. `is_new` is for one that starts from random weights.
  virtual Recipe prepare_training(const FineTuneOptions& options, Index examples, bool is_new, const Log& log) = 0;

  virtual LoadReport load(Network& network, const std::filesystem::path& folder, const LoadOptions& options) const = 0;
  virtual OutputLayer read_last_layer(const std::filesystem::path& folder) const = 0;
  /// All ranks call it, and the first writes.
  virtual void save(Network& network, const std::filesystem::path& folder) = 0;

  /// The rank of the adapters that the network has.
  Index lora = 0;
};

template <class Config>
class BackboneWith : public Backbone {
 public:
  explicit BackboneWith(Config config) : config_(std::move(config)) {}

  AnyImageConfig config() const override { return config_; }

  void set_head(const ModelSettings& settings) override {
    config_.labels = settings.labels;
    config_.problem = settings.problem;
    config_.task_settings = settings.task_settings;
  }

 protected:
  Config config_;
};

}  // namespace halfstep::detail::tasks::image_task
