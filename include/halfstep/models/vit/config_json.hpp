#pragma once

#include <halfstep/models/image_processor.hpp>
#include <halfstep/models/vit/vit_config.hpp>

#include <optional>

// VitConfig to and from the config.json and preprocessor_config.json of `transformers`.
namespace halfstep::detail {

/// Empty for another kind of model.
inline std::optional<VitArchitecture> vit_architecture(const JsonView& file) {
  for (const VitNames& names : vit_names) {
    if (file["model_type"].json() == names.model_type) return static_cast<VitArchitecture>(&names - vit_names);
  }
  return std::nullopt;
}

/// A number, or a pair of equal ones.
inline Index read_square(const JsonView& value, Index usual) {
  constexpr Index largest = 8192;
  if (!value.json().is_array()) return value ? value.natural(largest) : usual;
  const std::vector<Index> sides = sizes(value, {}, 2, largest);
  require(sides[0] == sides[1], value.place(), ": only squares are supported");
  return sides[0];
}

inline void read_dinov2_settings(const JsonView& file, VitConfig& config) {
  const double units = static_cast<double>(config.width) * setting(file["mlp_ratio"], 4.0);
  require(units >= 2 && units <= 0x1p24, file["mlp_ratio"].place(), ": gives ", units, " feed-forward units");
  config.feed_forward = static_cast<Index>(units);
  config.swiglu = file["use_swiglu_ffn"].boolean_or(false);
  config.layer_scale = setting(file["layerscale_value"], 1.0);
  config.drop_connect = setting(file["drop_path_rate"], 0.0);
}

/// All but the preprocessing.
inline VitConfig read_vit_settings(const JsonView& file) {
  const auto architecture = vit_architecture(file);
  require(architecture.has_value(), file.place(), ": the model_type is not 'vit' or 'dinov2'");
  VitConfig config{.architecture = *architecture};
  config.image_size = read_square(file["image_size"], config.image_size);
  config.patch_size = read_square(file["patch_size"], is_dinov2(config) ? 14 : 16);
  config.width = setting(file["hidden_size"], config.width);
  config.layers = setting(file["num_hidden_layers"], config.layers);
  check_layer_count(file["num_hidden_layers"], config.layers);
  config.heads = setting(file["num_attention_heads"], config.heads);
  config.activation = setting(file["hidden_act"], config.activation);
  config.attention_bias = file["qkv_bias"].boolean_or(true);
  config.layer_norm_epsilon = setting(file["layer_norm_eps"], is_dinov2(config) ? 1e-6 : 1e-12);
  config.initializer_range = setting(file["initializer_range"], config.initializer_range);
  config.dropout = setting(file["hidden_dropout_prob"], 0.0);
  config.attention_dropout = setting(file["attention_probs_dropout_prob"], 0.0);
  if (is_dinov2(config)) {
    read_dinov2_settings(file, config);
  } else {
    config.feed_forward = setting(file["intermediate_size"], config.feed_forward);
  }
  checked(config, file.place());

  require_rgb(file);
  require(config.layer_norm_epsilon >= 0, file["layer_norm_eps"].place(), ": must not be negative");
  const Index head_size = config.width / config.heads;
  require(setting(file["head_dim"], head_size) == head_size, file["head_dim"].place(),
          ": only hidden_size / num_attention_heads is supported");
  for (const char* key : {"pruned_heads", "quantization_config"})
    require(file[key].json().empty(), file[key].place(), ": is not supported");

  if (names_class(file, message(names_of(config).class_name, "ForImageClassification")) ||
      (!file["architectures"] && file["id2label"])) {
    config.labels = read_labels(file);
  }
  config.problem = read_problem(file, config.labels.size());
  config.task_settings = read_task_settings(file);
  return config;
}

inline void require_a_patch(const VitConfig& config, const std::string& source) {
  require(config.preprocessing.size >= config.patch_size, source, ": images of ", config.preprocessing.size,
          " pixels a side are smaller than the model's patches of ", config.patch_size);
}

inline void read_vit_preprocessing(const JsonView& file, VitConfig& config) {
  config.preprocessing = transformers_preprocessing(file, is_dinov2(config) ? general_processor : vit_processor);
  require_a_patch(config, file.place());
}

/// Readers multiply it by the width and round down. `transformers` 5 takes only a whole number.
inline Json mlp_ratio(const VitConfig& config) {
  if (config.feed_forward % config.width == 0) return config.feed_forward / config.width;
  return (static_cast<double>(config.feed_forward) + 0.5) / static_cast<double>(config.width);
}

/// `labels` is empty for an encoder.
inline Json vit_json(const VitConfig& config, const std::vector<std::string>& labels) {
  const auto* activation = std::find_if(std::begin(activation_names), std::end(activation_names),
                                        [&](const auto& entry) { return entry.second == config.activation; });
  require(activation != std::end(activation_names), "config.json has no name for the model's activation");
  const std::string class_name =
      message(names_of(config).class_name, labels.empty() ? "Model" : "ForImageClassification");
  Json json{{"model_type", names_of(config).model_type},
            {"architectures", Json::array({class_name})},
            {"image_size", config.image_size},
            {"patch_size", config.patch_size},
            {"num_channels", 3},
            {"hidden_size", config.width},
            {"num_hidden_layers", config.layers},
            {"num_attention_heads", config.heads},
            {"hidden_act", activation->first},
            {"qkv_bias", config.attention_bias},
            {"layer_norm_eps", config.layer_norm_epsilon},
            {"initializer_range", config.initializer_range},
            {"hidden_dropout_prob", config.dropout},
            {"attention_probs_dropout_prob", config.attention_dropout}};
  if (is_dinov2(config)) {
    json["mlp_ratio"] = mlp_ratio(config);
    json["use_swiglu_ffn"] = config.swiglu;
    json["layerscale_value"] = config.layer_scale;
    json["drop_path_rate"] = config.drop_connect;
  } else {
    json["intermediate_size"] = config.feed_forward;
  }
  write_labels(json, labels);
  if (!labels.empty() && config.problem != Problem::single_label)
    json["problem_type"] = problem_names[static_cast<int>(config.problem)];
  write_task_settings(json, config.task_settings);
  return json;
}

/// For ViT's own processor, unless there is a crop.
inline Json vit_processor_json(const ImagePreprocessing& input) {
  Json json = general_processor_json(input);
  if (input.keep_aspect || input.resized() != input.size) return json;
  json["image_processor_type"] = vit_processor;
  json.erase("crop_size");
  return json;
}

}  // namespace halfstep::detail
