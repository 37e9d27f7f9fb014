#pragma once

#include <halfstep/halfstep.hpp>

#include <algorithm>
#include <cmath>

#include "flags.hpp"
#include "ranks.hpp"

// The settings that follow from the flags and the model.
namespace examples {

/// What suits a model and its data, where the flags leave it open.
struct Recipe {
  double adam_rate;
  hs::Index epochs;
  std::vector<std::string> last_layers;
  std::vector<std::string> undecayed{};  ///< Beside all vectors.
  int readers = 0;
  bool drop_last = false;
  std::vector<std::string> metrics{};     ///< Those that an evaluation gives, the main one first.
  std::string data{}, validation_data{};  ///< Their fingerprints.
  std::filesystem::path model_folder{};
};

/// LAMB's rate is a share of each tensor's size, and pretrained matrices have entries of about 0.05.
inline double learning_rate(const SharedFlags& flags, const Recipe& recipe) {
  return rate_scale(flags) *
         flags.lr.value_or(flags.optimizer == "sgd" ? 1e-2 : (flags.optimizer == "lamb" ? 20 : 1) * recipe.adam_rate);
}

inline hs::TrainerOptions trainer_options(const SharedFlags& flags, const Recipe& recipe) {
  return {.epochs = flags.epochs.value_or(flags.max_steps > 0 ? flags.max_steps : recipe.epochs),
          .max_steps = flags.max_steps,
          .batch = flags.batch,
          .micro_batch = flags.micro_batch,
          .shuffle = !flags.keep_order,
          .report_every = flags.log_every,
          .drop_last = recipe.drop_last,
          .memory_limit_bytes = flags.memory_limit << 20,
          .recompute = flags.recompute ? std::optional(true) : std::nullopt,
          .group_by_size = flags.group_by_length,
          .readers = recipe.readers,
          .evaluate_every = flags.eval_every};
}

template <class Model>
hs::Optimizer make_optimizer(Model& model, const Recipe& recipe, const SharedFlags& flags, hs::Index steps) {
  const hs::Index warmup = std::lround(flags.warmup < 1 ? flags.warmup * static_cast<double>(steps) : flags.warmup);
  if (warmup > steps) throw hs::Error("--warmup is longer than the run's " + std::to_string(steps) + " steps");
  const hs::Decay decay = flags.schedule == "linear"   ? hs::Decay::linear
                          : flags.schedule == "cosine" ? hs::Decay::cosine
                                                       : hs::Decay::none;
  const auto configured = [&](auto options) {
    options.lr = learning_rate(flags, recipe);
    options.weight_decay = flags.weight_decay;
    options.decay_vectors = false;
    options.clip_norm = flags.clip;
    options.schedule = {warmup, steps, decay};
    // The last layer starts from noise, and at the encoder's rate it would take most of a short run to catch up.
    options.groups = {{.match = recipe.last_layers, .lr = 10 * options.lr}};
    if (!recipe.undecayed.empty()) options.groups.push_back({.match = recipe.undecayed, .weight_decay = 0});
    return options;
  };
  if (flags.optimizer == "sgd") return hs::Sgd(model, configured(hs::SgdOptions{.momentum = 0.9}));
  if (flags.optimizer == "lamb") return hs::Lamb(model, configured(hs::LambOptions{}));
  return hs::AdamW(model, configured(hs::AdamWOptions{}));
}

}  // namespace examples
