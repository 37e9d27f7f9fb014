#pragma once

#include <halfstep/hub/hub.hpp>
#include <halfstep/io/model_files.hpp>
#include <halfstep/models/text/any_config.hpp>
#include <halfstep/models/text/json_config_file.hpp>
#include <halfstep/version.hpp>

#include <algorithm>

namespace halfstep::detail {

inline std::string class_with(HeadKind head, const TextModelInfo& info) {
  if (head == HeadKind::classifier) return info.class_name + "ForSequenceClassification";
  if (head == HeadKind::tags) return info.class_name + "ForTokenClassification";
  if (head == HeadKind::span) return info.class_name + info.answerer_class;
  return info.class_name + (head == HeadKind::next_token ? "ForCausalLM" : "Model");
}

inline SpanHead read_span_head(const JsonView& file, const TextModelInfo& info) {
  SpanHead head{.may_abstain = file["may_abstain"].boolean_or(false),
                .dropout = setting(file["qa_dropout"], info.span_dropout)};
  if (const JsonView types = file["answer_types"]) {
    for (const JsonView& type : types.elements()) head.answer_types.push_back(type.string());
  }
  return head;
}

/// A model keeps the version that it came with, and one that came with none gets none. But without a version,
/// `transformers` takes a vocabulary of over 100,000 tokens for a faulty one of Mistral's, and warns.
inline std::string version_to_record(const AnyTextConfig& config) {
  const bool would_warn = config.transformers_version.empty() && config.vocabulary > 100'000;
  return would_warn ? "5.0.0" : config.transformers_version;
}

[[gnu::cold]] HALFSTEP_TEXT_INLINE std::string config_text(const AnyTextConfig& config, HeadKind head) {
  Json json{{"model_type", config.info.model_type}, {"architectures", Json::array({class_with(head, config.info)})}};
  for (const auto& [key, text] : config.passed_on) json[key] = parse_json(text, "the setting " + key);
  JsonConfigFile file(json, config_file_name, JsonConfigFile::Mode::write);
  config.format->write(config, file);
  if (const std::string version = version_to_record(config); !version.empty()) json["transformers_version"] = version;
  json[own_key]["version"] = message(HALFSTEP_VERSION_MAJOR, ".", HALFSTEP_VERSION_MINOR, ".", HALFSTEP_VERSION_PATCH);
  if (head == HeadKind::span) {
    json["may_abstain"] = config.span_head->may_abstain;
    json["answer_types"] = config.span_head->answer_types;
    json["qa_dropout"] = config.span_head->dropout;
  }
  if (head == HeadKind::classifier) {
    json["problem_type"] = problem_names[static_cast<int>(config.problem)];
    write_labels(json, config.labels);
  }
  if (head == HeadKind::tags) write_labels(json, config.tags);
  require(config.max_length >= 0 && config.max_length <= config.info.max_tokens, "the max_length ", config.max_length,
          " is not between 0 and the model's ", config.info.max_tokens, " tokens");
  if (config.max_length > 0) json[own_key]["max_length"] = config.max_length;
  if (config.pairs) json[own_key]["pairs"] = true;
  write_task_settings(json, config.task_settings);
  return json_text(json);
}

/// Whether a stored layer with a head's name may be that head. Classes for other tasks use the same names. A class
/// without any head may be named only because fine-tuning did not update it.
inline bool class_allows(const JsonView& file, std::string_view task) {
  const JsonView classes = file["architectures"];
  if (!classes || classes.elements().empty()) return true;
  const std::string name = classes.elements()[0].string();
  return name.find(task) != std::string::npos || name.ends_with("Model") || name.ends_with("ForMaskedLM") ||
         name.ends_with("ForCausalLM") || name.ends_with("ForPreTraining");
}

/// The usual classes say which head a model has. For any other, and under an adapter, the tensors do.
inline void read_heads(const JsonView& file, const ModelPlaces& places, AnyTextConfig& config) {
  const TextModelInfo& info = config.info;
  if (names_class(file, class_with(HeadKind::classifier, info))) config.labels = read_labels(file);
  if (names_class(file, class_with(HeadKind::span, info))) config.span_head = read_span_head(file, info);
  if (names_class(file, class_with(HeadKind::tags, info))) config.tags = read_labels(file);
  if ((!config.labels.empty() || config.span_head || !config.tags.empty()) && places.adapter.empty()) return;
  if (!is_file(places.weights / weights_file_name) && !is_file(places.weights / shard_index_file_name)) {
    if (!file["architectures"] && file["id2label"]) config.labels = read_labels(file);
    return;
  }
  const StoredWeights weights(places.weights, places.adapter);
  const std::string adapted_task = weights.adapter() ? weights.adapter()->task_type : "";
  const auto may_be_head = [&](const std::string& layer, std::string_view task) {
    return weights.is_adapted(layer + ".weight") || class_allows(file, task);
  };
  // ModernBERT's heads end in layers of one name, so a folder has only one of them.
  const bool one_name = info.classifier == info.span_layer;
  const bool answers = adapted_task == "QUESTION_ANS" || (config.span_head && adapted_task != "SEQ_CLS");
  if (adapted_task == "TOKEN_CLS") {
    config.tags = read_labels(file);
    const Index outputs = stored_outputs(weights, info.tag_layer);
    if (std::ssize(config.tags) != outputs) config.tags = numbered_labels(outputs);
  } else if (weights.is_adapted(info.tag_layer + ".weight")) {
    config.tags.clear();
  }
  if (adapted_task == "TOKEN_CLS" || (one_name && answers)) {
    config.labels.clear();
  } else if (const Index outputs = stored_outputs(weights, info.classifier);
             outputs > 0 && may_be_head(info.classifier, "SequenceClassification")) {
    config.labels = read_labels(file);
    if (std::ssize(config.labels) != outputs) config.labels = numbered_labels(outputs);
  }
  if (one_name && !answers) {
    config.span_head.reset();
  } else if (stored_outputs(weights, info.span_layer) == 2 && may_be_head(info.span_layer, "QuestionAnswering")) {
    config.span_head = read_span_head(file, info);
  }
}

inline const TextFormat& format_named_in(const JsonView& file, TextFormats formats) {
  const std::string& type = file["model_type"].string();
  std::vector<std::string> known;
  for (const TextFormat* format : formats) {
    if (std::count(format->model_types.begin(), format->model_types.end(), type) > 0) return *format;
    known.insert(known.end(), format->model_types.begin(), format->model_types.end());
  }
  fail(file.place(), ": the architecture '", type, "' is not supported",
       formats.size() == 1 ? " by this type of config" : "", ", only ", quoted_list(known));
}

inline AnyTextConfig read_encoder(Json& json, const std::string& source, TextFormats formats) {
  const JsonView view(json, source);
  const TextFormat& format = format_named_in(view, formats);
  JsonConfigFile file(json, source, JsonConfigFile::Mode::read);
  if (file.has("quantization_config")) file.refuse("quantization_config", "is not supported");
  AnyTextConfig config = format.read(file);
  for (const char* key : {"bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id"}) {
    if (json.contains(key)) config.passed_on[key] = file.json(key);
  }
  if (view["transformers_version"].json().is_string())
    config.transformers_version = view["transformers_version"].string();
  return config;
}

HALFSTEP_TEXT_INLINE void check_text_config(const std::filesystem::path& file, TextFormats formats) {
  Json json = read_json(file);
  read_encoder(json, file.string(), formats);
}

[[gnu::cold]] HALFSTEP_TEXT_INLINE AnyTextConfig read_text_config(const std::filesystem::path& folder,
                                                                  TextFormats formats) {
  const ModelPlaces places = locate_model(folder);
  Json json = read_json(places.config);
  AnyTextConfig config = read_encoder(json, places.config.string(), formats);
  const JsonView file(json, places.config.string());
  read_heads(file, places, config);
  config.problem = read_problem(file, config.labels.size());
  const JsonView own = file[own_key];
  if (own["max_length"]) config.max_length = own["max_length"].natural(most(0, config.info.max_tokens));
  config.pairs = own["pairs"].boolean_or(false);
  config.task_settings = read_task_settings(file);
  return config;
}

}  // namespace halfstep::detail
