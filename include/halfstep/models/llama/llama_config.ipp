#pragma once

#include <halfstep/models/llama/llama_config.hpp>
#include <halfstep/models/text/rope_settings.hpp>

#include <cmath>

namespace halfstep {
namespace detail::llama {

/// What `transformers` takes for the settings that a file leaves out.
inline LlamaConfig usual_config() {
  LlamaConfig config;
  config.vocabulary = 32000;
  config.width = 4096;
  config.layers = 32;
  config.heads = 32;
  config.feed_forward = 11008;
  config.positions = 2048;
  config.rope_base = 10000;
  config.tied_head = false;
  config.norm_epsilon = 1e-6;
  config.initializer_range = 0.02;
  return config;
}

inline void visit_rope(ConfigFile& file, LlamaConfig& config) {
  const std::string object = !file.reading() || file.has("rope_scaling") ? "rope_scaling" : "rope_parameters";
  file("rope_theta", config.rope_base);
  if (file.reading() && read_rope_object(file, object, config.rope_base, "llama3"))
    config.rope_scaling = RopeScaling{.original_positions = config.positions};
  check_rope_base(file, "rope_theta", config.rope_base);
  if (!config.rope_scaling) return;
  RopeScaling& scaling = *config.rope_scaling;
  std::string type = "llama3";
  file(object + ".rope_type", type);
  file(object + ".factor", scaling.factor);
  file(object + ".low_freq_factor", scaling.low);
  file(object + ".high_freq_factor", scaling.high);
  file(object + ".original_max_position_embeddings", scaling.original_positions);
  if (!(scaling.factor > 0 && scaling.low < scaling.high))
    file.refuse(object, "needs a positive factor, and a low_freq_factor below the high_freq_factor");
}

/// Without a token for padding, `transformers` classifies only one text at a time. So a model that has none takes the
/// one that ends a text, as is usual. A trained classifier stays as it is.
inline void settle_padding(ConfigFile& file, LlamaConfig& config) {
  const bool classifies = file.json("architectures").find("SequenceClassification") != std::string::npos;
  if (!config.padding_id && !classifies) file.token_id("eos_token_id", config.padding_id);
  if (config.padding_id >= config.vocabulary) config.padding_id.reset();
}

}  // namespace detail::llama

HALFSTEP_TEXT_INLINE void LlamaConfig::visit_settings(ConfigFile& file) {
  if (file.reading()) *this = detail::llama::usual_config();
  file("vocab_size", vocabulary);
  file("hidden_size", width);
  file.layer_count("num_hidden_layers", layers);
  file("num_attention_heads", heads);
  if (file.reading()) key_heads = heads;
  file("num_key_value_heads", key_heads);
  if (file.reading() || head_size > 0) file("head_dim", head_size);
  file("intermediate_size", feed_forward);
  file("max_position_embeddings", positions);
  detail::llama::visit_rope(file, *this);
  file("tie_word_embeddings", tied_head);
  file.token_id("pad_token_id", padding_id);
  file("hidden_act", activation);
  file("attention_bias", attention_bias);
  file("mlp_bias", feed_forward_bias);
  file("rms_norm_eps", norm_epsilon);
  file("attention_dropout", attention_dropout);
  file("initializer_range", initializer_range);
  if (!file.reading()) return;
  detail::llama::settle_padding(file, *this);
  detail::check_heads(file, width, heads, head_size == 0);
  if (head_size % 2 != 0) file.refuse("head_dim", "rotary positions need heads of even size");
  if (heads % key_heads != 0) file.refuse("num_key_value_heads", detail::message("must divide the ", heads, " heads"));
  file.only("partial_rotary_factor", "1");
  file.only("rope_interleaved", "false");
  file.only("is_causal", "true");
}

HALFSTEP_TEXT_INLINE TextModelInfo LlamaConfig::describe() const {
  using detail::message;
  const std::string scaling = rope_scaling ? message("by ", rope_scaling->factor, " from ", rope_scaling->low, " to ",
                                                     rope_scaling->high, " turns in ", rope_scaling->original_positions)
                                           : "none";
  return {.class_name = "Llama",
          .prefix = "model",
          .answerer_prefix = "transformer",
          .layers_path = "layers",
          .word_tables = {"embed_tokens.weight", "lm_head.weight"},
          .classifier = "score",
          .tag_layer = "score",
          .classifier_has_bias = false,
          .shapeless_settings = {{"heads", message(heads)},
                                 {"activation", detail::activation_name(activation)},
                                 {"norm_epsilon", message(norm_epsilon)},
                                 {"rope_base", message(rope_base)},
                                 {"rope_scaling", scaling}},
          .layers = layers,
          .width = width,
          .max_tokens = positions,
          .padding_id = padding_id,
          .causal = true,
          // Small decoders have much larger weights than BERT. This is 2e-4 for SmolLM2-135M, and 1e-5 for 8B.
          .learning_rate = std::min(1e-3, 2e-4 * std::pow(576 / static_cast<double>(width), 1.5)),
          .epochs = 2,
          .tag_dropout = 0.1};
}

}  // namespace halfstep
