#pragma once

#include <halfstep/models/mpnet/mpnet_config.hpp>

namespace halfstep {

HALFSTEP_TEXT_INLINE void MpnetConfig::visit_settings(ConfigFile& file) {
  // What `transformers` takes where a file is silent.
  if (file.reading()) {
    positions = 512;
    layer_norm_epsilon = 1e-12;
  }
  file("vocab_size", vocabulary);
  file("hidden_size", width);
  file.layer_count("num_hidden_layers", layers);
  file("num_attention_heads", heads);
  file("intermediate_size", feed_forward);
  file("max_position_embeddings", positions);
  file("hidden_act", activation);
  file("layer_norm_eps", layer_norm_epsilon);
  file("hidden_dropout_prob", dropout);
  file("attention_probs_dropout_prob", attention_dropout);
  file("initializer_range", initializer_range);
  file.only("relative_attention_num_buckets", detail::message(buckets));
  file.only("pruned_heads", "{}");
  detail::check_heads(file, width, heads, false);
  if (max_tokens() <= 0) file.refuse("max_position_embeddings", "leaves no positions for tokens");
}

HALFSTEP_TEXT_INLINE TextModelInfo MpnetConfig::describe() const {
  return {.class_name = "MPNet",
          .prefix = "mpnet",
          .layers_path = "encoder.layer",
          .word_tables = {"word_embeddings.weight"},
          .classifier = "classifier.out_proj",
          .head_layers = {"classifier.dense"},
          .shapeless_settings = {{"activation", detail::activation_name(activation)},
                                 {"layer_norm_epsilon", detail::message(layer_norm_epsilon)}},
          .layers = layers,
          .width = width,
          .max_tokens = max_tokens(),
          .padding_id = padding_id,
          .undecayed = {"*.relative_attention_bias"},
          .tag_dropout = dropout};
}

}  // namespace halfstep
