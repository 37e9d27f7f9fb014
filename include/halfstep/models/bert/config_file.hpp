#pragma once

#include <halfstep/io/safetensors.hpp>
#include <halfstep/models/bert/bert_config.hpp>
#include <halfstep/models/settings.hpp>

#include <algorithm>
#include <filesystem>
#include <string>
#include <utility>

// BertConfig to and from the config.json of `transformers`.
namespace halfstep {
namespace detail {

inline constexpr const char* problem_names[] = {"single_label_classification", "multi_label_classification",
                                                "regression"};

inline std::string classifier_class(const Family& family) {
  return message(family.class_name, "ForSequenceClassification");
}

inline std::string answerer_class(const Family& family) { return message(family.class_name, family.answerer); }

/// What lies on a model's encoder.
enum class HeadKind { none, classifier, span };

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
  if (family.architecture == Architecture::distilbert) config.layers = 6, config.classifier_dropout = 0.2;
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

inline SpanHead default_span_head(Architecture architecture) {
  return {.dropout = architecture == Architecture::distilbert ? 0.1 : 0};
}

inline std::optional<SpanHead> read_span_head(const JsonView& file, const Family& family) {
  if (file["architectures"].json() != Json::array({answerer_class(family)})) return std::nullopt;
  SpanHead head = default_span_head(family.architecture);
  head.may_abstain = file["may_abstain"].boolean_or(false);
  if (const JsonView types = file["answer_types"]) {
    for (const JsonView& type : types.elements()) head.answer_types.push_back(type.string());
  }
  if (file["qa_dropout"]) read_setting(file["qa_dropout"], head.dropout);
  return head;
}

inline Problem read_problem(const JsonView& name, std::size_t labels) {
  if (!name) return labels == 1 ? Problem::regression : Problem::single_label;
  const auto* found = std::find(std::begin(problem_names), std::end(problem_names), name.string());
  require(found != std::end(problem_names), name.place(), ": '", name.string(), "' is not supported");
  return static_cast<Problem>(found - std::begin(problem_names));
}

inline std::string config_text(const BertConfig& config, HeadKind head) {
  const bool classifier = head == HeadKind::classifier;
  const Family& family = family_of(config);
  require(
      config.architecture != Architecture::distilbert || config.layer_norm_epsilon == BertConfig{}.layer_norm_epsilon,
      "DistilBERT's config.json cannot hold the layer_norm_epsilon ", config.layer_norm_epsilon);
  require(config.architecture != Architecture::xlnet || config.attention_dropout == config.dropout,
          "XLNet's config.json cannot hold an attention_dropout that differs from the dropout");
  // Without a version, transformers takes any large vocabulary for a faulty one of Mistral's, and warns.
  Json json{{"model_type", family.model_type}, {"pad_token_id", config.padding_id}, {"transformers_version", "5.0.0"}};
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
  if (classifier) write_labels(json, config.labels);
  return json_text(json);
}

}  // namespace detail

/// Reads a model folder's config.json. `labels` and `span_head` are empty unless the model has such a head.
inline BertConfig read_bert_config(const std::filesystem::path& folder) {
  const detail::Json json = detail::read_json(folder / "config.json");
  const detail::JsonView file(json, (folder / "config.json").string());
  const std::string type = file["model_type"].string();
  const auto* family = std::find_if(std::begin(detail::families), std::end(detail::families),
                                    [&](const auto& known) { return type == known.model_type; });
  detail::require(family != std::end(detail::families), file.place(), ": the architecture '", type,
                  "' is not supported; 'bert', 'distilbert', 'roberta', 'xlm-roberta' and 'xlnet' are");
  detail::refuse_variants(file);

  BertConfig config = detail::default_config(*family);
  detail::visit_settings(config, [&](const char* key, auto& field) {
    if (file[key]) detail::read_setting(file[key], field);
  });
  if (config.architecture == Architecture::xlnet) {
    detail::refuse_xlnet_variants(file, config);
    config.attention_dropout = config.dropout;
  } else if (config.architecture != Architecture::distilbert && !file["classifier_dropout"]) {
    config.classifier_dropout = config.dropout;
  }
  config.span_head = detail::read_span_head(file, *family);
  if (file["pad_token_id"]) config.padding_id = file["pad_token_id"].natural(Index{1} << 24);
  config.labels = detail::read_labels(file, detail::classifier_class(*family));
  // Older files list default labels without naming a class, head or no head.
  if (!file["architectures"] && std::filesystem::exists(folder / "model.safetensors") &&
      !detail::TensorArchive(folder).contains(detail::message(family->head.output, ".weight"))) {
    config.labels.clear();
  }
  config.problem = detail::read_problem(file["problem_type"], config.labels.size());
  if (config.labels.empty()) config.problem = Problem::single_label;
  return config;
}

}  // namespace halfstep
