#pragma once

#include <halfstep/hub/hub.hpp>
#include <halfstep/io/model_files.hpp>
#include <halfstep/models/stored_head.hpp>
#include <halfstep/models/text/pretrained.hpp>
#include <halfstep/text/tokenizer_folder.hpp>

namespace halfstep::detail {

HALFSTEP_TEXT_INLINE bool lies_in(const std::string& path, const std::vector<std::string>& layers) {
  return std::any_of(layers.begin(), layers.end(),
                     [&](const std::string& layer) { return path.starts_with(layer + "."); });
}

HALFSTEP_TEXT_INLINE bool is_word_table(const std::string& path, const TextModelInfo& info) {
  return std::any_of(info.word_tables.begin(), info.word_tables.end(),
                     [&](const std::string& ending) { return path.ends_with(ending); });
}

HALFSTEP_TEXT_INLINE void fill_empty(std::vector<Encoding>& texts, const TextModelInfo& info) {
  for (Encoding& text : texts) {
    if (!text.ids.empty()) continue;
    text.ids = {static_cast<std::int32_t>(info.padding_id.value_or(0))};
    text.type_ids = {0};
  }
}

/// With each of the architecture's prefixes and without, and with the norms' names from TensorFlow.
inline std::vector<std::string> stored_names(const std::string& path, const TextModelInfo& info) {
  std::string bare = path;
  for (const std::string& prefix : {info.prefix, info.answerer_prefix}) {
    if (lies_in(path, {prefix})) bare = path.substr(prefix.size() + 1);
  }
  std::vector<std::string> names{path};
  for (const std::string& name : {bare, join_path(info.prefix, bare), join_path(info.answerer_prefix, bare)}) {
    if (std::count(names.begin(), names.end(), name) == 0) names.push_back(name);
  }
  const std::size_t count = names.size();
  for (const auto& [ours, theirs] : {std::pair<std::string, std::string>{"weight", "gamma"}, {"bias", "beta"}}) {
    if (!path.ends_with(".LayerNorm." + ours)) continue;
    for (std::size_t i = 0; i < count; ++i) names.push_back(names[i].substr(0, names[i].size() - ours.size()) + theirs);
  }
  return names;
}

/// Tensors may fit a model that computes something else.
inline void require_same_encoder(const TextModelInfo& stored, const TextModelInfo& own, const std::string& folder) {
  require(stored.model_type == own.model_type, folder, " holds a '", stored.model_type, "' model, not a '",
          own.model_type, "'");
  for (const auto& [name, value] : stored.shapeless_settings) {
    const auto found = own.shapeless_settings.find(name);
    require(found != own.shapeless_settings.end() && found->second == value, folder, ": config.json gives the ", name,
            " ", value, ", which the model does not have; start from read_config");
  }
}

[[gnu::cold]] HALFSTEP_TEXT_INLINE LoadReport load_text_model(Runtime& runtime, const ParameterList& parameters,
                                                              const AnyTextConfig& config, HeadKind head,
                                                              const std::filesystem::path& folder,
                                                              const LoadOptions& options) {
  const AnyTextConfig stored = read_text_config(folder, {&config.format, 1});
  const TextModelInfo& info = config.info;
  require_same_encoder(stored.info, info, folder.string());
  const ModelPlaces places = locate_model(folder);
  const StoredWeights weights(places.weights, places.adapter);
  const bool tags = head == HeadKind::tags;
  LoadRules rules{.head = tags ? info.tag_layer : info.classifier};
  const bool same_head =
      tags ? keep_head({stored.tags, Problem::single_label}, {config.tags, Problem::single_label}, options, rules)
           : keep_head({stored.labels, stored.problem}, {config.labels, config.problem}, options, rules);
  const bool same_types =
      stored.span_head && config.span_head && stored.span_head->answer_types == config.span_head->answer_types;
  const bool classifier_is_span = head == HeadKind::span && info.classifier == info.span_layer;
  std::vector<std::string> outdated;
  if (classifier_is_span ? !stored.span_head : !same_head) outdated.push_back(rules.head);
  if (!same_types) outdated.emplace_back(answer_type_layer);
  rules.names = [&](const std::string& path) {
    return lies_in(path, outdated) ? std::vector<std::string>{} : stored_names(path, info);
  };
  const Index added_tokens = most(0, config.vocabulary - stored.vocabulary);
  rules.added_rows = [&](const std::string& path) { return is_word_table(path, info) ? added_tokens : 0; };
  rules.may_be_fresh = [&](const std::string& path) {
    return is_adapter_weight(path) || lies_in(path, outdated) || lies_in(path, info.optional_layers) ||
           (!same_head && lies_in(path, info.head_layers)) ||
           (!stored.span_head && info.classifier != info.span_layer && lies_in(path, {info.span_layer}));
  };
  LoadReport report = load_values(runtime, parameters, weights, rules);
  initialize(runtime, parameters);
  std::erase_if(report.unused, [](const std::string& name) {
    return name.ends_with(".position_ids") || name.ends_with(".rotary_emb.inv_freq");
  });
  if (added_tokens > 0)
    runtime.log(message("New, and so untrained: the embeddings of ", added_tokens, " added tokens"));
  log_report(runtime, report);
  return report;
}

HALFSTEP_TEXT_INLINE void write_model_tokenizer(const AnyTextConfig& config, const Tokenizer& tokenizer,
                                                const std::filesystem::path& folder) {
  const TextModelInfo& info = config.info;
  Json inputs = Json::array({"input_ids", "token_type_ids", "attention_mask"});
  if (!info.class_token_last && info.token_types <= 1) inputs.erase(1);
  Json settings{{"model_input_names", inputs},
                {"model_max_length", config.max_length > 0 ? config.max_length : info.max_tokens}};
  // In a padded batch, a decoder's classifier finds each text's end by this token.
  if (info.causal && info.padding_id && *info.padding_id < tokenizer.size())
    settings["pad_token"] = tokenizer.token(static_cast<std::int32_t>(*info.padding_id));
  write_tokenizer(*Access::state(tokenizer), folder, settings);
}

HALFSTEP_TEXT_INLINE AdapterCard adapter_card(const AnyTextConfig& config, HeadKind head,
                                              const std::string& base_model) {
  constexpr const char* task_types[] = {"FEATURE_EXTRACTION", "SEQ_CLS", "QUESTION_ANS", "CAUSAL_LM", "TOKEN_CLS"};
  return {.base_model = base_model,
          .task_type = task_types[static_cast<int>(head)],
          .config = head == HeadKind::none ? "" : config_text(config, head)};
}

[[gnu::cold]] HALFSTEP_TEXT_INLINE void save_text_model(const ParameterList& parameters, const AnyTextConfig& config,
                                                        HeadKind head, const Tokenizer& tokenizer,
                                                        const std::filesystem::path& folder) {
  for (const NamedParameter& parameter : parameters) {
    require(!is_adapter_weight(parameter.path), "save_pretrained: transformers would ignore '", parameter.path,
            "'; call merge_lora first, or save_adapter");
  }
  const std::string settings = config_text(config, head);
  const std::vector<TensorToWrite> tensors = tensors_of(parameters);
  StagedFolder staged(folder);
  write_safetensors(staged.path() / weights_file_name, tensors);
  write_file(staged.path() / config_file_name, settings);
  write_model_tokenizer(config, tokenizer, staged.path());
  drop_model_files(staged);
  staged.commit();
}

HALFSTEP_TEXT_INLINE OutputLayer read_output_layer(const AnyTextConfig& config, const std::filesystem::path& folder) {
  const ModelPlaces places = locate_model(folder);
  return read_output_layer(StoredWeights(places.weights, places.adapter), config.info.classifier);
}

HALFSTEP_TEXT_INLINE std::filesystem::path fetch_one_of(TextFormats formats, const std::string& name_or_folder,
                                                        const HubOptions& options,
                                                        const std::vector<std::string>& further_files) {
  const auto check_config = [formats](const std::filesystem::path& file) { check_text_config(file, formats); };
  return fetch_with({.check_config = check_config, .check_inputs = Tokenizer::load, .further_files = further_files},
                    name_or_folder, options);
}

}  // namespace halfstep::detail
