#pragma once

#include <halfstep/files.hpp>
#include <halfstep/io/checkpoint_folder.hpp>

#include "recipe.hpp"

namespace examples {

inline bool same_folder(const std::filesystem::path& a, const std::filesystem::path& b) {
  std::error_code absent;
  return std::filesystem::equivalent(a, b, absent);
}

/// The callbacks that the flags ask for.
struct Supervisor {
  std::optional<hs::Goal> goal;
  std::optional<hs::EarlyStopping> best_weights;
  std::optional<hs::Checkpoints> checkpoints;
  std::optional<hs::RunLog> log;

  /// A dry run leaves the output folder alone.
  template <class Model>
  Supervisor(Model& model, const SharedFlags& flags, const Recipe& recipe, bool dry) : goal(goal_of(flags, recipe)) {
    if (flags.patience > 0 || !flags.best_metric.empty())
      best_weights.emplace(
          model, *goal,
          hs::EarlyStoppingOptions{flags.patience > 0 ? flags.patience : std::numeric_limits<hs::Index>::max()});
    if (flags.output.empty() || dry) return;
    log.emplace(flags.output);
    hs::CheckpointOptions options{.every = flags.checkpoint_every,
                                  .keep = flags.keep_checkpoints,
                                  .best = flags.checkpoint_every > 0 ? goal : std::nullopt,
                                  .settings = flags.settings};
    options.settings["the training data"] = recipe.data;
    options.settings["the validation data"] = recipe.validation_data;
    // The checkpoint has the weights. A run that saves over its own model changes the other files itself.
    for (const std::string file : {"config.json", "tokenizer.json", "vocab.txt", "preprocessor_config.json"}) {
      const std::filesystem::path path = recipe.model_folder / file;
      if (!recipe.model_folder.empty() && !same_folder(recipe.model_folder, flags.output) && hs::detail::is_file(path))
        options.settings["the checksum of " + file] = std::to_string(hs::detail::checksum_of(path));
    }
    checkpoints.emplace(model, checkpoint_folder(flags), options);
  }

  static std::filesystem::path checkpoint_folder(const SharedFlags& flags) {
    return std::filesystem::path(flags.output) / "checkpoints";
  }

  /// A metric that has no value this time is no new best.
  hs::Metrics completed(hs::Metrics metrics) const {
    const auto is_goal = [&](const auto& metric) { return metric.first == goal->metric; };
    if (goal && goal->metric != "train_loss" && std::none_of(metrics.begin(), metrics.end(), is_goal))
      metrics.emplace_back(goal->metric, std::numeric_limits<double>::quiet_NaN());
    return metrics;
  }

 private:
  static std::optional<hs::Goal> goal_of(const SharedFlags& flags, const Recipe& recipe) {
    std::vector<std::string> names = recipe.metrics;
    if (flags.best_metric.empty() && names.empty()) {
      if (flags.patience > 0)
        throw hs::Error("--patience needs --valid or --valid-fraction, or --best-metric train_loss");
      return std::nullopt;
    }
    names.emplace_back("train_loss");
    const std::string name = flags.best_metric.empty() ? names[0] : flags.best_metric;
    if (std::count(names.begin(), names.end(), name) == 0)
      throw hs::Error("--best-metric: this run has no '" + name + "', only " + hs::detail::quoted_list(names));
    return hs::Goal{name, name != "train_loss" && name != "rmse"};
  }
};

/// Before any file is read.
inline void check_output(const SharedFlags& flags) {
  if (flags.train.empty() || flags.output.empty() || flags.plan) return;
  if (flags.lora > 0 && same_folder(flags.model, flags.output))
    throw hs::Error("with --lora, --output must not be the model's folder: the adapter needs that model as it is");
  hs::detail::CheckpointFolder folder(Supervisor::checkpoint_folder(flags));
  if (replicas.rank() == 0) folder.reserve();
  const bool any = !folder.steps().empty();
  if (any && !flags.resume)
    throw hs::Error(folder.path().string() + " holds checkpoints; give --resume to go on from them, or remove it");
  if (!any && flags.resume)
    say("There is no checkpoint in " + folder.path().string() + " yet, so the run starts from the beginning.");
}

}  // namespace examples
