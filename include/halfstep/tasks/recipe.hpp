#pragma once

#include <halfstep/optim/adamw.hpp>
#include <halfstep/optim/lamb.hpp>
#include <halfstep/optim/sgd.hpp>
#include <halfstep/tasks/job.hpp>
#include <halfstep/train/goal.hpp>
#include <halfstep/train/trainer_options.hpp>

#include <cmath>

// The settings that follow from the options and a task's recipe.
namespace halfstep::detail::tasks {

inline double learning_rate(const FineTuneOptions& options, const Recipe& recipe) {
  // LAMB's rate is a share of each tensor's size, and pretrained matrices have entries of about 0.05.
  const double usual = options.optimizer == OptimizerKind::sgd    ? 1e-2
                       : options.optimizer == OptimizerKind::lamb ? 20 * recipe.adam_rate
                                                                  : recipe.adam_rate;
  return options.lr_factor * options.lr.value_or(usual);
}

inline TrainerOptions trainer_options(const FineTuneOptions& options, const Recipe& recipe) {
  return {.epochs = options.epochs.value_or(options.max_steps > 0 ? options.max_steps : recipe.epochs),
          .max_steps = options.max_steps,
          .batch = options.batch,
          .micro_batch = options.micro_batch,
          .shuffle = !options.keep_order,
          .report_every = options.log_every,
          .stop = options.stop,
          .drop_last = recipe.drop_last,
          .memory_limit_bytes = options.memory_limit_bytes,
          .recompute = options.recompute ? std::optional(true) : std::nullopt,
          .group_by_size = options.group_by_length,
          .readers = recipe.readers,
          .evaluate_every = options.eval_every};
}

/// The top layer and all after it keep the rate. Each one below gets `decay` times the next one's, and the embeddings
/// count as the lowest.
inline std::vector<ParameterGroup> rates_by_layer(const ParameterList& parameters, const Job& job, double rate,
                                                  double decay) {
  require(decay > 0 && decay <= 1, "--layer-decay must be above 0 and at most 1, but is ", decay);
  if (decay == 1) return {};
  std::vector<std::pair<std::string, Index>> layers;
  Index top = -1;
  for (const NamedParameter& parameter : parameters) {
    const std::string& path = parameter.path;
    top = most(top, job.layer_number(path.substr(0, path.rfind('.'))).value_or(top));
    layers.emplace_back(path, top);
  }
  // A short path also selects the longer ones that end like it, so those come later.
  std::stable_sort(layers.begin(), layers.end(),
                   [](const auto& a, const auto& b) { return a.first.size() < b.first.size(); });
  std::vector<ParameterGroup> groups;
  groups.reserve(layers.size());
  for (const auto& [path, layer] : layers)
    groups.push_back({.match = {path}, .lr = rate * std::pow(decay, top - layer)});
  return groups;
}

inline Optimizer make_optimizer(const ParameterList& parameters, const Job& job, const FineTuneOptions& options,
                                const Recipe& recipe, Index steps) {
  require(options.warmup >= 0, "--warmup must be 0 or more, but is ", options.warmup);
  const double warmup = options.warmup < 1 ? options.warmup * static_cast<double>(steps) : options.warmup;
  require(std::round(warmup) <= static_cast<double>(steps), "--warmup is longer than the run's ", steps, " steps");
  const auto configured = [&](auto settings) {
    settings.lr = learning_rate(options, recipe);
    settings.weight_decay = options.weight_decay;
    settings.decay_vectors = false;
    settings.clip_norm = options.clip_norm;
    settings.schedule = {.warmup_steps = std::lround(warmup), .total_steps = steps, .decay = options.decay};
    settings.groups = rates_by_layer(parameters, job, settings.lr, options.layer_decay);
    // The last layer starts from noise, and at the encoder's rate it would take most of a short run to catch up.
    settings.groups.push_back({.match = recipe.last_layers, .lr = 10 * settings.lr});
    if (!recipe.undecayed.empty()) settings.groups.push_back({.match = recipe.undecayed, .weight_decay = 0});
    return settings;
  };
  if (options.optimizer == OptimizerKind::sgd) return Sgd(parameters, configured(SgdOptions{.momentum = 0.9}));
  if (options.optimizer == OptimizerKind::lamb) return Lamb(parameters, configured(LambOptions{}));
  return AdamW(parameters, configured(AdamWOptions{}));
}

/// What makes an evaluation the best. `metrics` are those that one gives, the main one first.
inline std::optional<Goal> goal_of(const FineTuneOptions& options, std::vector<std::string> metrics) {
  if (options.best_metric.empty() && metrics.empty()) {
    require(options.patience == 0, "--patience needs --valid or --valid-fraction, or --best-metric train_loss");
    return std::nullopt;
  }
  metrics.emplace_back("train_loss");
  const std::string name = options.best_metric.empty() ? metrics[0] : options.best_metric;
  require(std::count(metrics.begin(), metrics.end(), name) > 0, "--best-metric: this run has no '", name, "', only ",
          quoted_list(metrics));
  return name.ends_with("_loss") || name == "rmse" ? lowest(name) : highest(name);
}

/// The options that shape a finished model, beside those that a checkpoint demands.
inline std::map<std::string, std::string> describe_options(const FineTuneOptions& options, const Recipe& recipe,
                                                           Index examples, const NetworkFactory& factory) {
  constexpr const char* optimizers[] = {"adamw", "lamb", "sgd"};
  const char* decay = options.decay == Decay::linear ? "linear" : options.decay == Decay::cosine ? "cosine" : "none";
  std::map<std::string, std::string> settings{
      {"precision", factory.precision},
      {"seed", message(factory.context.options().seed)},
      {"steps", message(total_steps(trainer_options(options, recipe), examples))},
      {"batch", message(options.batch)},
      {"order", options.keep_order        ? "kept"
                : options.group_by_length ? "by length"
                                          : "shuffled"},
      {"optimizer", optimizers[static_cast<int>(options.optimizer)]},
      {"lr", message(learning_rate(options, recipe))},
      {"weight_decay", message(options.weight_decay)},
      {"warmup", message(options.warmup)},
      {"decay", decay},
      {"clip_norm", message(options.clip_norm)},
      {"freeze", joined(options.freeze, " ")},
      {"lora", message(options.lora)},
      {"best_metric", options.best_metric},
      {"patience", message(options.patience)}};
  // Stored runs have only the settings of their own release.
  if (options.layer_decay != 1) settings["layer_decay"] = message(options.layer_decay);
  return settings;
}

}  // namespace halfstep::detail::tasks
