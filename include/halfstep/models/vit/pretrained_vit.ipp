#pragma once

#include <halfstep/autograd/parameter_values.hpp>
#include <halfstep/hub/hub.hpp>
#include <halfstep/io/model_files.hpp>
#include <halfstep/models/stored_head.hpp>
#include <halfstep/models/vit/config_json.hpp>
#include <halfstep/models/vit/pretrained_vit.hpp>

namespace halfstep {
namespace detail {

/// `transformers` 5 renamed the modules of ViT's layers. Adapters have the new names, but weights' files keep the old.
inline std::string vit_name_in_file(std::string path) {
  constexpr std::pair<std::string_view, std::string_view> renamed[] = {
      {"layers.", "encoder.layer."},     {".q_proj.", ".attention.query."}, {".k_proj.", ".attention.key."},
      {".v_proj.", ".attention.value."}, {".o_proj.", ".output.dense."},    {".mlp.fc1.", ".intermediate.dense."},
      {".mlp.fc2.", ".output.dense."}};
  if (!path.starts_with("layers.") && !path.starts_with("vit.layers.")) return path;
  for (const auto& [module, stored] : renamed) {
    if (const auto at = path.find(module); at != std::string::npos) path.replace(at, module.size(), stored);
  }
  return path;
}

inline StoredWeights vit_weights(const std::filesystem::path& folder) {
  const ModelPlaces places = locate_model(folder);
  return StoredWeights(places.weights, places.adapter, vit_name_in_file);
}

inline void require_same_vit(const VitConfig& stored, const VitConfig& config, const std::string& folder) {
  require(stored.architecture == config.architecture, folder, " holds a '", names_of(stored).model_type,
          "' model, not a '", names_of(config).model_type, "'");
  // With any of these changed, the tensors would fit and compute something else.
  require(stored.heads == config.heads && stored.activation == config.activation &&
              stored.layer_norm_epsilon == config.layer_norm_epsilon && stored.attention_bias == config.attention_bias,
          folder,
          ": the model's heads, activation, layer_norm_epsilon or attention_bias are not those of config.json; start "
          "from read_vit_config");
}

[[gnu::cold]] HALFSTEP_VISION_INLINE LoadReport load_vit(Runtime& runtime, const ParameterList& parameters,
                                                         const VitConfig& config, const std::filesystem::path& folder,
                                                         const LoadOptions& options) {
  const VitConfig stored = read_vit_config(folder);
  require_same_vit(stored, config, folder.string());
  LoadRules rules{.head = vit_classifier};
  const bool same_head = keep_head({stored.labels, stored.problem}, {config.labels, config.problem}, options, rules);
  const auto outdated = [&](const std::string& path) { return !same_head && path.starts_with(rules.head + "."); };
  rules.may_be_fresh = [&](const std::string& path) {
    return outdated(path) || is_adapter_weight(path) || path.ends_with(".mask_token");
  };
  rules.names = [&](const std::string& path) {
    std::vector<std::string> names;
    if (outdated(path)) return names;
    for (const std::string& name : with_and_without(message(names_of(config).model_type, "."), path))
      names.insert(names.end(), {name, vit_name_in_file(name)});
    return names;
  };
  LoadReport report = load_values(runtime, parameters, vit_weights(folder), rules);
  initialize(runtime, parameters);
  log_report(runtime, report);
  return report;
}

/// The table of positions as the model interpolates it for `to` patches a side.
inline TensorToWrite resized_positions(const NamedParameter& table, Index from, Index to) {
  const Index width = table.shape()[2];
  const std::vector<double> matrix = bicubic_matrix(to, from);
  const std::vector<double> old = read_values<double>(*table.state);
  std::vector<float> values(old.begin(), old.begin() + width);
  for (Index patch = 0; patch < to * to; ++patch) {
    std::vector<double> sums(width);
    for (Index source = 0; source < from * from; ++source) {
      const double weight = matrix[patch / to * from + source / from] * matrix[patch % to * from + source % from];
      for (Index i = 0; weight != 0 && i < width; ++i) sums[i] += weight * old[(1 + source) * width + i];
    }
    values.insert(values.end(), sums.begin(), sums.end());
  }
  return {.name = table.path,
          .shape = {1, 1 + to * to, width},
          .dtype = "F32",
          .contents = [values](const WriteBytes& write) { write(std::as_bytes(std::span(values))); }};
}

[[gnu::cold]] HALFSTEP_VISION_INLINE void save_vit(const ParameterList& parameters, const VitConfig& config,
                                                   const std::vector<std::string>& labels, Index image_size,
                                                   const std::filesystem::path& folder) {
  Json json = vit_json(config, labels);
  json["image_size"] = image_size;
  const std::string settings = json_text(json);
  const Index own_grid = config.image_size / config.patch_size;
  const Index grid = image_size / config.patch_size;
  std::vector<TensorToWrite> tensors = tensors_of(parameters);
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const std::string& path = parameters[i].path;
    require(!is_adapter_weight(path), "save_pretrained: transformers would ignore '", path,
            "'; call merge_lora first, or save_adapter");
    if (grid != own_grid && path.ends_with(".position_embeddings"))
      tensors[i] = resized_positions(parameters[i], own_grid, grid);
    tensors[i].name = vit_name_in_file(path);
  }
  StagedFolder staged(folder);
  write_safetensors(staged.path() / weights_file_name, tensors);
  write_file(staged.path() / preprocessor_file_name, json_text(vit_processor_json(config.preprocessing)));
  write_file(staged.path() / config_file_name, settings);
  drop_model_files(staged);
  staged.commit();
}

HALFSTEP_VISION_INLINE OutputLayer read_vit_classifier(const std::filesystem::path& folder) {
  return read_output_layer(vit_weights(folder), vit_classifier);
}

}  // namespace detail

[[gnu::cold]] HALFSTEP_VISION_INLINE VitConfig read_vit_config(const std::filesystem::path& folder) {
  const detail::ModelPlaces places = detail::locate_model(folder);
  const detail::Json json = detail::read_json(places.config);
  const detail::JsonView file(json, places.config.string());
  VitConfig config = detail::read_vit_settings(file);
  const std::filesystem::path processor = detail::find_preprocessor(folder, places);
  const detail::Json processor_json = detail::read_json(processor);
  detail::read_vit_preprocessing({processor_json, processor.string()}, config);
  if (!places.adapter.empty()) {
    const Index outputs = detail::stored_outputs(detail::vit_weights(folder), detail::vit_classifier);
    if (outputs != std::ssize(config.labels)) config.labels = detail::numbered_labels(outputs);
    config.problem = detail::read_problem(file, config.labels.size());
  }
  return config;
}

}  // namespace halfstep
