#pragma once

#include <halfstep/text.hpp>

#include <algorithm>
#include <cmath>

#include "flags.hpp"
#include "report.hpp"

// The settings that follow from the flags and the model.
namespace examples {

/// Narrow models need higher rates, in about inverse proportion to a layer's size. LAMB's rate is a share of each
/// tensor's size, and pretrained matrices have entries of about 0.05.
inline double learning_rate(const SharedFlags& flags, const hs::BertConfig& config) {
  const double for_adam =
      (flags.lora > 0 ? 5 : 1) * std::min(1e-3, 5e-5 * std::pow(768 / static_cast<double>(config.width), 2));
  return flags.lr.value_or(flags.optimizer == "sgd" ? 1e-2 : flags.optimizer == "lamb" ? 20 * for_adam : for_adam);
}

inline hs::TrainerOptions trainer_options(const SharedFlags& flags, const hs::BertConfig& config) {
  const hs::Index usual = config.width < 768 ? 3 : 2;
  return {.epochs = flags.epochs.value_or(flags.max_steps > 0 ? flags.max_steps : usual),
          .max_steps = flags.max_steps,
          .batch = flags.batch,
          .micro_batch = flags.micro_batch,
          .shuffle = !flags.keep_order,
          .report_every = flags.log_every,
          .memory_limit_bytes = flags.memory_limit << 20,
          .recompute = flags.recompute ? std::optional(true) : std::nullopt,
          .group_by_size = flags.group_by_length};
}

template <class Model>
hs::Optimizer make_optimizer(Model& model, const std::vector<std::string>& last_layers, const SharedFlags& flags,
                             hs::Index steps) {
  const hs::Index warmup = std::lround(flags.warmup < 1 ? flags.warmup * static_cast<double>(steps) : flags.warmup);
  if (warmup > steps) throw hs::Error("--warmup is longer than the run's " + std::to_string(steps) + " steps");
  const hs::Decay decay = flags.schedule == "linear"   ? hs::Decay::linear
                          : flags.schedule == "cosine" ? hs::Decay::cosine
                                                       : hs::Decay::none;
  const auto configured = [&](auto options) {
    options.lr = learning_rate(flags, model.config());
    options.weight_decay = flags.weight_decay;
    options.decay_vectors = false;
    options.clip_norm = flags.clip;
    options.schedule = {warmup, steps, decay};
    // The last layer starts from noise, and at the encoder's rate it would take most of a short run to catch up.
    options.groups = {{.match = last_layers, .lr = 10 * options.lr}};
    // XLNet's attention has biases with two axes.
    if (model.config().architecture == hs::Architecture::xlnet)
      options.groups.push_back({.match = {"*_bias"}, .weight_decay = 0});
    return options;
  };
  if (flags.optimizer == "sgd") return hs::Sgd(model, configured(hs::SgdOptions{.momentum = 0.9}));
  if (flags.optimizer == "lamb") return hs::Lamb(model, configured(hs::LambOptions{}));
  return hs::AdamW(model, configured(hs::AdamWOptions{}));
}

/// The tokenizer with --add-tokens. The model's vocabulary grows to match.
inline hs::Tokenizer with_added_tokens(const hs::Tokenizer& tokenizer, hs::BertConfig& config,
                                       const SharedFlags& flags) {
  if (tokenizer.size() > config.vocabulary) {
    throw hs::Error(flags.model + ": the tokenizer has " + std::to_string(tokenizer.size()) +
                    " tokens, but the model only " + std::to_string(config.vocabulary));
  }
  hs::Tokenizer grown = flags.added_tokens.empty() ? tokenizer : tokenizer.with_tokens(flags.added_tokens);
  config.vocabulary = std::max(config.vocabulary, grown.size());
  return grown;
}

inline void require_pairs(const hs::BertConfig& config, const hs::Tokenizer& tokenizer, const SharedFlags& flags) {
  const std::vector<std::int32_t> types = tokenizer.encode_pair("a", "a").type_ids;
  if (hs::detail::family_of(config).token_types &&
      *std::max_element(types.begin(), types.end()) >= config.token_types) {
    throw hs::Error(flags.model + " cannot take pairs: its tokenizer gives more token types than the model has");
  }
}

/// --max-length, or else `usual` if the model takes so many tokens.
inline hs::Index max_length(const SharedFlags& flags, const hs::BertConfig& config, hs::Index usual) {
  const hs::Index length = flags.max_length.value_or(std::min(usual, config.max_tokens()));
  if (length > config.max_tokens()) {
    throw hs::Error("--max-length " + std::to_string(length) + " is more than the " +
                    std::to_string(config.max_tokens()) + " positions of " + flags.model);
  }
  return length;
}

}  // namespace examples
