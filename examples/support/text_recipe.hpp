#pragma once

#include <halfstep/text.hpp>

#include "job.hpp"

// What the two programs for text share.
namespace examples {

/// Narrow models need higher rates, in about inverse proportion to a layer's size.
inline Recipe text_recipe(const SharedFlags& flags, const hs::BertConfig& config,
                          const std::vector<std::string>& last_layers) {
  Recipe recipe{(flags.lora > 0 ? 5 : 1) * std::min(1e-3, 5e-5 * std::pow(768 / static_cast<double>(config.width), 2)),
                config.width < 768 ? 3 : 2, last_layers};
  // XLNet's attention has biases with two axes.
  if (config.architecture == hs::Architecture::xlnet) recipe.undecayed = {"*_bias"};
  return recipe;
}

/// Applies --lora and --freeze, and returns the model's size in words.
template <class P, class D, class Model>
std::string prepare(const Job<P, D>& job, Model& model, const SharedFlags& flags) {
  if (flags.lora > 0) {
    const std::string layers = hs::detail::family_of(model.config()).names.layers;
    hs::freeze(model.encoder, {"*embedding*", layers});
    hs::add_lora(model.encoder, {.match = {layers}, .rank = flags.lora, .alpha = 2 * static_cast<double>(flags.lora)});
  }
  const std::string size = job.freeze(model);
  hs::for_each_parameter(model, [&](const std::string& path, const auto& parameter) {
    if (parameter.frozen() && !flags.added_tokens.empty() && hs::detail::is_word_table(path, model.config()))
      throw hs::Error("--freeze covers " + path + ", so the tokens of --add-tokens could not be learnt");
  });
  return hs::detail::message(model.config().layers, " layers, ", model.config().width, " wide, ", size);
}

/// The model again in fp32, for --audit.
template <class Twin, class P, class D>
Twin twin_of(const Job<P, D>& job, const hs::BertConfig& config, const SharedFlags& flags) {
  Twin twin(config);
  prepare(job, twin, flags);
  return twin;
}

inline std::optional<hs::Index> layer_number(const hs::BertConfig& config, const std::string& path) {
  const std::string start =
      hs::detail::message(hs::detail::family_of(config).prefix, ".", hs::detail::family_of(config).names.layers, ".");
  return path.starts_with(start) ? std::optional<hs::Index>(std::stoll(path.substr(start.size()))) : std::nullopt;
}

/// Adapters are saved by themselves, and then merged.
template <class Model>
void save_text_model(Model& model, const hs::Tokenizer& tokenizer, const SharedFlags& flags) {
  if (flags.lora > 0)
    replicas.on_first([&] { hs::save_adapter(model, flags.model, std::filesystem::path(flags.output) / "adapter"); });
  hs::merge_lora(model);
  replicas.on_first([&] { hs::save_pretrained(model, tokenizer, flags.output); });
}

/// The tokenizer with --add-tokens. The model's vocabulary grows to match, and it takes --fp32-layers.
inline hs::Tokenizer adapt_to_flags(const hs::Tokenizer& tokenizer, hs::BertConfig& config, const SharedFlags& flags) {
  if (tokenizer.size() > config.vocabulary) {
    throw hs::Error(flags.model + ": the tokenizer has " + std::to_string(tokenizer.size()) +
                    " tokens, but the model only " + std::to_string(config.vocabulary));
  }
  hs::Tokenizer grown = flags.added_tokens.empty() ? tokenizer : tokenizer.with_tokens(flags.added_tokens);
  config.wide_layers = flags.fp32_layers;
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
