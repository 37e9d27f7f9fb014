#pragma once

#include <halfstep/models/bert/bert_config.hpp>

#include <utility>

namespace halfstep {
namespace detail {

/// What `transformers` takes for the settings that a file leaves out.
inline BertConfig default_bert_config(const Family& family) {
  BertConfig config{.architecture = family.architecture, .padding_id = family.positions_follow_padding ? 1 : 0};
  if (family.architecture == Architecture::distilbert) {
    config.layers = 6;
    config.classifier_dropout = 0.2;
  }
  if (family.architecture != Architecture::xlnet) return config;
  return {.architecture = family.architecture,
          .vocabulary = 32000,
          .width = 1024,
          .layers = 24,
          .heads = 16,
          .feed_forward = 4096,
          .positions = Index{1} << 16,
          .padding_id = 5};
}

/// Memories of earlier texts are never passed, so the settings for them do not matter.
inline void refuse_xlnet_variants(ConfigFile& file, const BertConfig& config) {
  const std::pair<const char*, const char*> usual[] = {{"attn_type", "\"bi\""},
                                                       {"bi_data", "false"},
                                                       {"summary_type", "\"last\""},
                                                       {"summary_use_proj", "true"},
                                                       {"summary_activation", "\"tanh\""},
                                                       {"summary_proj_to_labels", "false"},
                                                       {"summary_first_dropout", "0"}};
  for (const auto& [key, value] : usual) {
    if (file.json(key) == "null") file.refuse(key, message("null is not supported, only ", value));
    file.only(key, value);
  }
  file.only("d_head", message(config.width / config.heads));
  double clamp = 0;
  file("clamp_len", clamp);
  if (clamp > 0) file.refuse("clamp_len", "is not supported");
}

/// Some of a relative's settings follow from others.
inline void finish_reading(ConfigFile& file, BertConfig& config) {
  file.only("is_decoder", "false");
  file.only("add_cross_attention", "false");
  file.only("position_embedding_type", "\"absolute\"");
  file.only("pruned_heads", "{}");
  if (config.architecture == Architecture::xlnet) {
    refuse_xlnet_variants(file, config);
    config.attention_dropout = config.dropout;
  } else if (config.architecture != Architecture::distilbert && !file.has("classifier_dropout")) {
    config.classifier_dropout = config.dropout;
  }
  if (config.max_tokens() <= 0)
    file.refuse("pad_token_id", message("leaves none of the ", config.positions, " positions for tokens"));
}

}  // namespace detail

HALFSTEP_TEXT_INLINE void BertConfig::visit_settings(ConfigFile& file) {
  if (file.reading()) {
    std::string type;
    file("model_type", type);
    for (const detail::Family& family : detail::families) {
      if (type == model_types[static_cast<int>(family.architecture)]) *this = detail::default_bert_config(family);
    }
  } else {
    detail::require(architecture != Architecture::distilbert || layer_norm_epsilon == BertConfig{}.layer_norm_epsilon,
                    "DistilBERT's config.json cannot hold the layer_norm_epsilon ", layer_norm_epsilon);
    detail::require(architecture != Architecture::xlnet || attention_dropout == dropout,
                    "XLNet's config.json cannot hold an attention_dropout that differs from the dropout");
  }
  const auto own = [&](const char* bert, const char* distilbert, const char* xlnet) {
    return architecture == Architecture::distilbert ? distilbert : architecture == Architecture::xlnet ? xlnet : bert;
  };
  const auto setting = [&](const char* key, auto& field) {
    if (key != nullptr) file(key, field);
  };
  setting("vocab_size", vocabulary);
  setting("initializer_range", initializer_range);
  setting(own("max_position_embeddings", "max_position_embeddings", nullptr), positions);
  setting(own("hidden_size", "dim", "d_model"), width);
  file.layer_count(own("num_hidden_layers", "n_layers", "n_layer"), layers);
  setting(own("num_attention_heads", "n_heads", "n_head"), heads);
  setting(own("intermediate_size", "hidden_dim", "d_inner"), feed_forward);
  setting(own("hidden_act", "activation", "ff_activation"), activation);
  setting(own("hidden_dropout_prob", "dropout", "dropout"), dropout);
  setting(own("attention_probs_dropout_prob", "attention_dropout", nullptr), attention_dropout);
  setting(own("classifier_dropout", "seq_classif_dropout", "summary_last_dropout"), classifier_dropout);
  setting(own("type_vocab_size", nullptr, nullptr), token_types);
  setting(own("layer_norm_eps", nullptr, "layer_norm_eps"), layer_norm_epsilon);
  std::optional<Index> padding = padding_id;
  file.token_id("pad_token_id", padding);
  if (!padding) file.refuse("pad_token_id", "must not be negative");
  padding_id = padding.value_or(0);
  if (file.reading()) detail::finish_reading(file, *this);
}

HALFSTEP_TEXT_INLINE TextModelInfo BertConfig::describe() const {
  using detail::message;
  const detail::Family& family = detail::family_of(*this);
  TextModelInfo info{.model_type = model_types[static_cast<int>(architecture)],
                     .class_name = family.class_name,
                     .answerer_class = family.answerer,
                     .prefix = family.prefix,
                     .layers_path = family.names.layers,
                     .word_tables = {message(family.names.words, ".weight")},
                     .classifier = family.head.output,
                     .head_layers = {"pooler", message(family.prefix, ".pooler")},
                     .shapeless_settings = {{"heads", message(heads)},
                                            {"activation", detail::activation_name(activation)},
                                            {"layer_norm_epsilon", message(layer_norm_epsilon)}},
                     .layers = layers,
                     .width = width,
                     .max_tokens = max_tokens(),
                     .token_types = family.token_types ? token_types : 0,
                     .padding_id = padding_id,
                     .class_token_last = family.relative,
                     .span_dropout = architecture == Architecture::distilbert ? 0.1 : 0,
                     .tag_dropout = family.relative ? 0 : dropout};
  // A head with a hidden layer is stored without the pooler.
  if (family.head.hidden != nullptr) info.optional_layers = std::exchange(info.head_layers, {family.head.hidden});
  if (family.positions_follow_padding) info.shapeless_settings["padding id"] = message(padding_id);
  // XLNet's attention has biases with two axes.
  if (architecture == Architecture::xlnet) info.undecayed = {"*_bias"};
  return info;
}

}  // namespace halfstep
