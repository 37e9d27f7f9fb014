#pragma once

#include <halfstep/hub/hub.hpp>
#include <halfstep/io/model_files.hpp>
#include <halfstep/models/conv_net/pretrained_images.hpp>
#include <halfstep/models/conv_net/transformers_image_config.hpp>
#include <halfstep/models/stored_head.hpp>
#include <halfstep/nn/lora.hpp>

#include <array>

namespace halfstep {

namespace detail {

inline constexpr std::string_view batch_counter = ".num_batches_tracked";

inline ImageConfig read_image_architecture(const JsonView& file, const std::filesystem::path& preprocessor) {
  if (file["architecture"]) return read_timm_config(file);
  transformers_plan(file);  // Another kind of model has no such file, and should be told why.
  const Json settings = read_json(preprocessor);
  return read_transformers_config(file, {settings, preprocessor.string()});
}

HALFSTEP_VISION_INLINE LoadReport load_conv_net(Runtime& runtime, const ParameterList& parameters,
                                                const ImageConfig& config, const std::filesystem::path& folder,
                                                const LoadOptions& options) {
  const ImageConfig stored = read_image_config(folder);
  const ConvNetPlan& plan = plan_of(stored);
  // Padding has no shape, so the tensors of a tf_ model would fit a plain one and compute something else.
  require(stored.architecture() == config.architecture(), folder.string(), " holds a '", stored.architecture(),
          "' model, not a '", config.architecture(), "'");
  LoadRules rules{.head = plan.classifier};
  const bool same_head = keep_head({stored.labels, stored.problem}, {config.labels, config.problem}, options, rules);
  rules.may_be_fresh = [&](const std::string& path) { return !same_head && path.starts_with(plan.classifier + "."); };
  rules.names = [&](const std::string& path) {
    return rules.may_be_fresh(path) ? std::vector<std::string>{} : with_and_without(plan.prefix + ".", path);
  };
  const ModelPlaces places = locate_model(folder);
  LoadReport report = load_values(runtime, parameters, StoredWeights(places.weights, places.adapter), rules);
  initialize(runtime, parameters);
  std::erase_if(report.unused, [](const std::string& name) { return name.ends_with(batch_counter); });
  log_report(runtime, report);
  return report;
}

HALFSTEP_VISION_INLINE void save_conv_net(const ParameterList& parameters, const ImageConfig& config,
                                          const std::vector<std::string>& labels, const std::filesystem::path& folder) {
  const bool timm = plan_of(config).from_timm;
  Json json = timm ? timm_json(config, labels) : transformers_json(config, labels);
  if (!labels.empty() && config.problem != Problem::single_label)
    json["problem_type"] = problem_names[static_cast<int>(config.problem)];
  write_task_settings(json, config.task_settings);
  const std::string settings = json_text(json);
  std::vector<TensorToWrite> tensors = tensors_of(parameters);
  for (auto parameter = parameters.rbegin(); parameter != parameters.rend(); ++parameter) {
    const std::string& path = parameter->path;
    require(!is_adapter_weight(path), "save_pretrained: other libraries would ignore '", path,
            "'; call merge_lora first, or save_adapter");
    // PyTorch keeps this count beside each BatchNorm, and with a fixed momentum never uses it.
    if (!path.ends_with(".running_var")) continue;
    tensors.push_back({.name = path.substr(0, path.rfind('.')).append(batch_counter),
                       .shape = {},
                       .dtype = "I64",
                       .contents = [](const WriteBytes& write) { write(std::array<std::byte, 8>{}); }});
  }
  StagedFolder staged(folder);
  write_safetensors(staged.path() / weights_file_name, tensors);
  if (!timm) write_file(staged.path() / preprocessor_file_name, preprocessor_text(config));
  write_file(staged.path() / config_file_name, settings);
  drop_model_files(staged);
  staged.commit();
}

}  // namespace detail

HALFSTEP_VISION_INLINE ImageConfig read_image_config(const std::filesystem::path& folder) {
  const detail::ModelPlaces places = detail::locate_model(folder);
  const detail::Json json = detail::read_json(places.config);
  const detail::JsonView file(json, places.config.string());
  ImageConfig config = detail::read_image_architecture(file, detail::find_preprocessor(folder, places));
  if (!places.adapter.empty()) {
    const Index outputs = detail::stored_outputs(detail::StoredWeights(places.weights, places.adapter),
                                                 detail::plan_of(config).classifier);
    if (outputs != std::ssize(config.labels)) config.labels = detail::numbered_labels(outputs);
  }
  config.problem = detail::read_problem(file, config.labels.size());
  config.task_settings = detail::read_task_settings(file);
  return config;
}

HALFSTEP_VISION_INLINE ImageConfig image_config(const std::string& architecture) {
  const detail::Json json{{"architecture", architecture}, {"num_classes", 0U}};
  return detail::read_timm_config({json, "image_config"});
}

}  // namespace halfstep
