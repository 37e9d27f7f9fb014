#pragma once

#include <halfstep/hub/hub.hpp>
#include <halfstep/io/model_files.hpp>
#include <halfstep/models/bert/config_file.hpp>
#include <halfstep/models/settings.hpp>
#include <halfstep/version.hpp>

#include <algorithm>

namespace halfstep {

namespace detail {

inline std::string classifier_class(const Family& family) {
  return message(family.class_name, "ForSequenceClassification");
}

inline std::string answerer_class(const Family& family) { return message(family.class_name, family.answerer); }

/// Calls f(key, field) for each setting that the architecture's file has.
template <class Config, class F>
void visit_settings(Config& config, const F& f) {
  const auto key = [&](const char* bert, const char* distilbert, const char* xlnet, auto& field) {
    const char* name = config.architecture == Architecture::distilbert ? distilbert
                       : config.architecture == Architecture::xlnet    ? xlnet
                                                                       : bert;
    if (name != nullptr) f(name, field);
  };
  f("vocab_size", config.vocabulary);
  f("initializer_range", config.initializer_range);
  key("max_position_embeddings", "max_position_embeddings", nullptr, config.positions);
  key("hidden_size", "dim", "d_model", config.width);
  key("num_hidden_layers", "n_layers", "n_layer", config.layers);
  key("num_attention_heads", "n_heads", "n_head", config.heads);
  key("intermediate_size", "hidden_dim", "d_inner", config.feed_forward);
  key("hidden_act", "activation", "ff_activation", config.activation);
  key("hidden_dropout_prob", "dropout", "dropout", config.dropout);
  key("attention_probs_dropout_prob", "attention_dropout", nullptr, config.attention_dropout);
  key("classifier_dropout", "seq_classif_dropout", "summary_last_dropout", config.classifier_dropout);
  key("type_vocab_size", nullptr, nullptr, config.token_types);
  key("layer_norm_eps", nullptr, "layer_norm_eps", config.layer_norm_epsilon);
}

/// What `transformers` takes for the settings that a file leaves out.
inline BertConfig default_config(const Family& family) {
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

inline void refuse_variants(const JsonView& file) {
  for (const char* key : {"is_decoder", "add_cross_attention"})
    require(!file[key].boolean_or(false), file[key].place(), ": is not supported");
  const JsonView positions = file["position_embedding_type"], pruned = file["pruned_heads"];
  if (positions)
    require(positions.string() == "absolute", positions.place(), ": '", positions.string(), "' is not supported");
  require(!pruned || pruned.object().empty(), pruned.place(), ": is not supported");
}

/// Memories of earlier texts are never passed, so the settings for them do not matter.
inline void refuse_xlnet_variants(const JsonView& file, const BertConfig& config) {
  const Json usual{{"attn_type", "bi"},
                   {"bi_data", false},
                   {"summary_type", "last"},
                   {"summary_use_proj", true},
                   {"summary_activation", "tanh"},
                   {"summary_proj_to_labels", false},
                   {"summary_first_dropout", 0},
                   {"d_head", config.width / config.heads}};
  for (const auto& [key, value] : usual.items()) {
    require(!file.object().contains(key) || file[key].json() == value || (key == "d_head" && !file[key]),
            file[key].place(), ": only ", value.dump(), " is supported");
  }
  const JsonView clamp = file["clamp_len"];
  require(!clamp || clamp.json() <= 0, clamp.place(), ": is not supported");
}

inline SpanHead read_span_head(const JsonView& file, const Family& family) {
  SpanHead head = default_span_head(family.architecture);
  head.may_abstain = file["may_abstain"].boolean_or(false);
  if (const JsonView types = file["answer_types"]) {
    for (const JsonView& type : types.elements()) head.answer_types.push_back(type.string());
  }
  if (file["qa_dropout"]) read_setting(file["qa_dropout"], head.dropout);
  return head;
}

/// A model keeps the version that it came with, and one that came with none gets none. But without a version,
/// `transformers` takes a vocabulary of over 100,000 tokens for a faulty one of Mistral's, and warns.
inline std::string version_to_record(const BertConfig& config) {
  const bool would_warn = config.transformers_version.empty() && config.vocabulary > 100'000;
  return would_warn ? "5.0.0" : config.transformers_version;
}

[[gnu::cold]] HALFSTEP_TEXT_INLINE std::string config_text(const BertConfig& config, HeadKind head) {
  const bool classifier = head == HeadKind::classifier;
  const Family& family = family_of(config);
  require(
      config.architecture != Architecture::distilbert || config.layer_norm_epsilon == BertConfig{}.layer_norm_epsilon,
      "DistilBERT's config.json cannot hold the layer_norm_epsilon ", config.layer_norm_epsilon);
  require(config.architecture != Architecture::xlnet || config.attention_dropout == config.dropout,
          "XLNet's config.json cannot hold an attention_dropout that differs from the dropout");
  Json json{{"model_type", family.model_type}, {"pad_token_id", config.padding_id}};
  if (const std::string version = version_to_record(config); !version.empty()) json["transformers_version"] = version;
  json[own_key]["version"] = message(HALFSTEP_VERSION_MAJOR, ".", HALFSTEP_VERSION_MINOR, ".", HALFSTEP_VERSION_PATCH);
  json["architectures"] = Json::array({classifier               ? classifier_class(family)
                                       : head == HeadKind::span ? answerer_class(family)
                                                                : message(family.class_name, "Model")});
  if (head == HeadKind::span) {
    json["may_abstain"] = config.span_head->may_abstain;
    json["answer_types"] = config.span_head->answer_types;
    json["qa_dropout"] = config.span_head->dropout;
  }
  if (classifier) json["problem_type"] = problem_names[static_cast<int>(config.problem)];
  visit_settings(config, [&]<class Field>(const char* key, const Field& field) {
    if constexpr (std::is_same_v<Field, Nonlinearity>) {
      json[key] = std::find_if(std::begin(activation_names), std::end(activation_names), [&](const auto& entry) {
                    return entry.second == field;
                  })->first;
    } else {
      json[key] = field;
    }
  });
  require(config.max_length >= 0 && config.max_length <= config.max_tokens(), "the max_length ", config.max_length,
          " is not between 0 and the model's ", config.max_tokens(), " tokens");
  if (config.max_length > 0) json[own_key]["max_length"] = config.max_length;
  if (config.pairs) json[own_key]["pairs"] = true;
  write_task_settings(json, config.task_settings);
  if (classifier) write_labels(json, config.labels);
  return json_text(json);
}

/// Whether a stored layer with a head's name may be that head. Classes for other tasks use the same names. A class
/// without any head may be named only because fine-tuning did not update it.
inline bool class_allows(const JsonView& file, std::string_view task) {
  const JsonView classes = file["architectures"];
  if (!classes || classes.elements().empty()) return true;
  const std::string name = classes.elements()[0].string();
  return name.find(task) != std::string::npos || name.ends_with("Model") || name.ends_with("ForMaskedLM") ||
         name.ends_with("ForPreTraining");
}

/// The usual classes say which head a model has. For any other, and under an adapter, the tensors do.
inline void read_heads(const JsonView& file, const ModelPlaces& places, BertConfig& config) {
  const Family& family = family_of(config);
  if (names_class(file, classifier_class(family))) config.labels = read_labels(file);
  if (names_class(file, answerer_class(family))) config.span_head = read_span_head(file, family);
  if ((!config.labels.empty() || config.span_head) && places.adapter.empty()) return;
  if (!is_file(places.weights / weights_file_name) && !is_file(places.weights / shard_index_file_name)) {
    if (!file["architectures"] && file["id2label"]) config.labels = read_labels(file);
    return;
  }
  const StoredWeights weights(places.weights, places.adapter);
  const auto from_adapter = [&](const char* layer) { return weights.is_adapted(message(layer, ".weight")); };
  const bool tags_tokens = weights.adapter() && weights.adapter()->task_type == "TOKEN_CLS";
  if (tags_tokens) config.labels.clear();
  if (const Index outputs = stored_outputs(weights, family.head.output);
      outputs > 0 && !tags_tokens &&
      (from_adapter(family.head.output) || class_allows(file, "SequenceClassification"))) {
    config.labels = read_labels(file);
    if (std::ssize(config.labels) != outputs) config.labels = numbered_labels(outputs);
  }
  if (stored_outputs(weights, span_layer) == 2 && (from_adapter(span_layer) || class_allows(file, "QuestionAnswering")))
    config.span_head = read_span_head(file, family);
}

inline BertConfig read_encoder(const JsonView& file) {
  const std::string type = file["model_type"].string();
  const auto* family = std::find_if(std::begin(families), std::end(families),
                                    [&](const auto& known) { return type == known.model_type; });
  require(family != std::end(families), file.place(), ": the architecture '", type,
          "' is not supported; 'bert', 'distilbert', 'roberta', 'xlm-roberta' and 'xlnet' are");
  refuse_variants(file);

  BertConfig config = default_config(*family);
  visit_settings(config, [&](const char* key, auto& field) {
    if (file[key]) read_setting(file[key], field);
    if (static_cast<const void*>(&field) == &config.layers) check_layer_count(file[key], config.layers);
  });
  if (config.architecture == Architecture::xlnet) {
    refuse_xlnet_variants(file, config);
    config.attention_dropout = config.dropout;
  } else if (config.architecture != Architecture::distilbert && !file["classifier_dropout"]) {
    config.classifier_dropout = config.dropout;
  }
  if (file["pad_token_id"]) config.padding_id = file["pad_token_id"].natural(Index{1} << 24);
  require(config.max_tokens() > 0, file["pad_token_id"].place(), ": leaves none of the ", config.positions,
          " positions for tokens");
  if (file["transformers_version"].json().is_string())
    config.transformers_version = file["transformers_version"].string();
  return config;
}

HALFSTEP_TEXT_INLINE void check_bert_config(const std::filesystem::path& file) {
  const Json json = read_json(file);
  read_encoder({json, file.string()});
}

}  // namespace detail

[[gnu::cold]] HALFSTEP_TEXT_INLINE BertConfig read_bert_config(const std::filesystem::path& folder) {
  const detail::ModelPlaces places = detail::locate_model(folder);
  const detail::Json json = detail::read_json(places.config);
  const detail::JsonView file(json, places.config.string());
  BertConfig config = detail::read_encoder(file);
  detail::read_heads(file, places, config);
  config.problem = detail::read_problem(file, config.labels.size());
  const detail::JsonView own = file[detail::own_key];
  if (own["max_length"]) config.max_length = own["max_length"].natural(detail::most(0, config.max_tokens()));
  config.pairs = own["pairs"].boolean_or(false);
  config.task_settings = detail::read_task_settings(file);
  return config;
}

}  // namespace halfstep
