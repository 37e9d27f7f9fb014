#pragma once

#include <halfstep/hub/hub.hpp>
#include <halfstep/io/model_files.hpp>
#include <halfstep/models/bert/pretrained.hpp>
#include <halfstep/models/stored_head.hpp>
#include <halfstep/text/tokenizer_folder.hpp>

namespace halfstep {
namespace detail {

/// With and without the architecture's prefix, and with the norms' names from TensorFlow.
inline std::vector<std::string> stored_names(const std::string& path, const std::string& prefix) {
  std::vector<std::string> names = with_and_without(prefix, path);
  for (const auto& [ours, theirs] : {std::pair<std::string, std::string>{"weight", "gamma"}, {"bias", "beta"}}) {
    if (!path.ends_with(".LayerNorm." + ours)) continue;
    for (int i = 0; i < 2; ++i) names.push_back(names[i].substr(0, names[i].size() - ours.size()) + theirs);
  }
  return names;
}

inline bool lies_in(const std::string& path, const char* layer) {
  return layer != nullptr && path.starts_with(message(layer, "."));
}

inline void require_same_encoder(const BertConfig& stored, const BertConfig& config, const std::string& folder) {
  require(stored.architecture == config.architecture, folder, " holds a '", family_of(stored).model_type,
          "' model, not a '", family_of(config).model_type, "'");
  // These have no shape, so the tensors would fit and compute something else.
  require(stored.heads == config.heads && stored.activation == config.activation &&
              stored.layer_norm_epsilon == config.layer_norm_epsilon,
          folder,
          ": the model's heads, activation or layer_norm_epsilon are not those of config.json; start from "
          "read_bert_config");
  require(!family_of(stored).positions_follow_padding || stored.padding_id == config.padding_id, folder,
          ": the positions follow the padding id ", stored.padding_id, ", but the model's is ", config.padding_id);
}

[[gnu::cold]] HALFSTEP_TEXT_INLINE LoadReport load_bert(Runtime& runtime, const ParameterList& parameters,
                                                        const BertConfig& config, const std::filesystem::path& folder,
                                                        const LoadOptions& options) {
  const BertConfig stored = read_bert_config(folder);
  require_same_encoder(stored, config, folder.string());
  const ModelPlaces places = locate_model(folder);
  const StoredWeights weights(places.weights, places.adapter);
  const Family& family = family_of(stored);
  const std::string prefix = message(family.prefix, ".");
  LoadRules rules{.head = family.head.output};
  const bool same_head = keep_head({stored.labels, stored.problem}, {config.labels, config.problem}, options, rules);
  const bool same_types =
      stored.span_head && config.span_head && stored.span_head->answer_types == config.span_head->answer_types;
  const auto outdated = [&](const std::string& path) {
    return (!same_head && lies_in(path, family.head.output)) || (!same_types && lies_in(path, answer_type_layer));
  };
  rules.names = [&](const std::string& path) {
    return outdated(path) ? std::vector<std::string>{} : stored_names(path, prefix);
  };
  const Index added_tokens = most(0, config.vocabulary - stored.vocabulary);
  rules.added_rows = [&](const std::string& path) { return is_word_table(path, stored) ? added_tokens : 0; };
  rules.may_be_fresh = [&](const std::string& path) {
    if (is_adapter_weight(path)) return true;
    // A head with a hidden layer is stored without the pooler.
    if (path.starts_with("pooler.") || path.starts_with(prefix + "pooler."))
      return !same_head || family.head.hidden != nullptr;
    return outdated(path) || (!same_head && lies_in(path, family.head.hidden)) ||
           (!stored.span_head && lies_in(path, span_layer));
  };
  LoadReport report = load_values(runtime, parameters, weights, rules);
  initialize(runtime, parameters);
  std::erase_if(report.unused, [](const std::string& name) { return name.ends_with(".position_ids"); });
  if (added_tokens > 0)
    runtime.log(message("New, and so untrained: the embeddings of ", added_tokens, " added tokens"));
  log_report(runtime, report);
  return report;
}

/// What makes the tokenizer of `transformers` give the model the input that we give it.
inline Json input_settings(const BertConfig& config) {
  const Family& family = family_of(config);
  Json inputs = Json::array({"input_ids", "token_type_ids", "attention_mask"});
  if (!family.relative && !(family.token_types && config.token_types > 1)) inputs.erase(1);
  return {{"model_input_names", inputs},
          {"model_max_length", config.max_length > 0 ? config.max_length : config.max_tokens()}};
}

HALFSTEP_TEXT_INLINE void write_model_tokenizer(const BertConfig& config, const Tokenizer& tokenizer,
                                                const std::filesystem::path& folder) {
  write_tokenizer(*Access::state(tokenizer), folder, input_settings(config));
}

HALFSTEP_TEXT_INLINE AdapterCard adapter_card(const BertConfig& config, HeadKind head, const std::string& base_model) {
  if (head == HeadKind::none) return {.base_model = base_model, .task_type = "FEATURE_EXTRACTION"};
  return {.base_model = base_model,
          .task_type = head == HeadKind::classifier ? "SEQ_CLS" : "QUESTION_ANS",
          .config = config_text(config, head)};
}

[[gnu::cold]] HALFSTEP_TEXT_INLINE void save_bert(const ParameterList& parameters, const BertConfig& config,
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

HALFSTEP_TEXT_INLINE OutputLayer read_output_layer(const BertConfig& config, const std::filesystem::path& folder) {
  const ModelPlaces places = locate_model(folder);
  return read_output_layer(StoredWeights(places.weights, places.adapter), family_of(config).head.output);
}

}  // namespace detail

HALFSTEP_TEXT_INLINE std::filesystem::path fetch_text_model(const std::string& name_or_folder,
                                                            const HubOptions& options) {
  return detail::fetch_with({.check_config = detail::check_bert_config, .check_inputs = Tokenizer::load},
                            name_or_folder, options);
}

}  // namespace halfstep
