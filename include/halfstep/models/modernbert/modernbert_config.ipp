#pragma once

#include <halfstep/models/modernbert/modernbert_config.hpp>
#include <halfstep/models/text/rope_settings.hpp>

#include <algorithm>

namespace halfstep {
namespace detail {

/// `transformers` 5 lists each layer's kind.
inline void read_layer_types(ConfigFile& file, ModernBertConfig& config) {
  if (!file.has("layer_types")) return;
  std::vector<std::string> types;
  file("layer_types", types);
  if (std::ssize(types) != config.layers) file.refuse("layer_types", message("must list ", config.layers, " layers"));
  const auto fit = [&] {
    for (Index i = 0; i < config.layers; ++i) {
      if (types[i] != (i % config.global_every == 0 ? "full_attention" : "sliding_attention")) return false;
    }
    return true;
  };
  if (!fit()) config.global_every = std::find(types.begin() + 1, types.end(), "full_attention") - types.begin();
  if (!fit())
    file.refuse("layer_types",
                "only full_attention in every nth layer from the first is supported, between sliding_attention");
}

inline void read_modernbert_rope(ConfigFile& file, ModernBertConfig& config) {
  if (file.json("local_rope_theta") == "null") config.local_rope_base = config.global_rope_base;
  read_rope_object(file, "rope_parameters.full_attention", config.global_rope_base);
  read_rope_object(file, "rope_parameters.sliding_attention", config.local_rope_base);
  read_rope_object(file, "rope_scaling", config.global_rope_base);
  read_rope_object(file, "rope_scaling", config.local_rope_base);
  check_rope_base(file, "global_rope_theta", config.global_rope_base);
  check_rope_base(file, "local_rope_theta", config.local_rope_base);
}

}  // namespace detail

HALFSTEP_TEXT_INLINE void ModernBertConfig::visit_settings(ConfigFile& file) {
  file("vocab_size", vocabulary);
  file("hidden_size", width);
  file.layer_count("num_hidden_layers", layers);
  file("num_attention_heads", heads);
  file("intermediate_size", feed_forward);
  file("max_position_embeddings", positions);
  file("global_attn_every_n_layers", global_every);
  Index both_sides = 2 * window;
  file("local_attention", both_sides);
  window = both_sides / 2;
  file("global_rope_theta", global_rope_base);
  file("local_rope_theta", local_rope_base);
  if (file.json("pad_token_id") == "null") padding_id.reset();
  file.token_id("pad_token_id", padding_id);
  file("hidden_activation", activation);
  file("classifier_activation", classifier_activation);
  std::string pooling = mean_pooling && !file.reading() ? "mean" : "cls";
  file("classifier_pooling", pooling);
  mean_pooling = pooling == "mean";
  if (!mean_pooling && pooling != "cls") file.refuse("classifier_pooling", "only cls and mean are supported");
  file("norm_bias", norm_bias);
  file("attention_bias", attention_bias);
  file("mlp_bias", feed_forward_bias);
  file("classifier_bias", classifier_bias);
  file("norm_eps", layer_norm_epsilon);
  file("embedding_dropout", embedding_dropout);
  file("attention_dropout", attention_dropout);
  file("mlp_dropout", feed_forward_dropout);
  file("classifier_dropout", classifier_dropout);
  file("initializer_range", initializer_range);
  if (!file.reading()) return;
  detail::check_heads(file, width, heads, true);
  detail::read_layer_types(file, *this);
  detail::read_modernbert_rope(file, *this);
  file.only("head_dim", detail::message(width / heads));
  file.only("is_causal", "false");
}

HALFSTEP_TEXT_INLINE TextModelInfo ModernBertConfig::describe() const {
  using detail::message;
  return {.class_name = "ModernBert",
          .prefix = "model",
          .layers_path = "layers",
          .word_tables = {"tok_embeddings.weight"},
          .span_layer = "classifier",
          .head_layers = {"head"},
          .shapeless_settings = {{"heads", message(heads)},
                                 {"activation", detail::activation_name(activation)},
                                 {"layer_norm_epsilon", message(layer_norm_epsilon)},
                                 {"global_every", message(global_every)},
                                 {"window", message(window)},
                                 {"rope bases", message(global_rope_base, " and ", local_rope_base)}},
          .layers = layers,
          .width = width,
          .max_tokens = positions,
          .padding_id = padding_id,
          .span_dropout = classifier_dropout,
          .tag_dropout = classifier_dropout};
}

}  // namespace halfstep
