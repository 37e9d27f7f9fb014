#pragma once

#include <halfstep/io/adapter.hpp>
#include <halfstep/io/json.hpp>
#include <halfstep/io/model_files.hpp>
#include <halfstep/io/parameter_files.hpp>

#include <algorithm>
#include <map>
#include <set>

namespace halfstep::detail {

inline std::string layer_of(const std::string& path) { return path.substr(0, path.rfind('.')); }

inline std::string name_in_adapter(const std::string& path) { return message(adapter_prefix, path); }

inline NamedParameter under_adapter_name(const NamedParameter& parameter) {
  return {.path = name_in_adapter(parameter.path), .state = parameter.state};
}

/// The layers that an adapter must hold whole. A frozen head that is new, or was trained, is not in the base model
/// either.
inline std::set<std::string> layers_beyond_base(const ParameterList& parameters) {
  const bool has_base = std::any_of(parameters.begin(), parameters.end(),
                                    [](const NamedParameter& parameter) { return parameter.state->is_as_loaded(); });
  std::set<std::string> layers;
  for (const NamedParameter& parameter : parameters) {
    const bool in_base = parameter.frozen() && (!has_base || parameter.state->is_as_loaded());
    if (!in_base && !is_adapter_weight(parameter.path)) layers.insert(layer_of(parameter.path));
  }
  return layers;
}

/// For a task, PEFT wraps each module with one of these endings whole, and expects all its tensors in the adapter.
inline std::string head_module_of(const std::string& path, const std::string& task_type) {
  const std::string top = path.substr(0, path.find('.'));
  const bool wrapped = (task_type == "SEQ_CLS" && (top.ends_with("classifier") || top == "score")) ||
                       (task_type == "QUESTION_ANS" && top == "qa_outputs");
  return wrapped ? top : "";
}

inline void refuse_second_adapter(const ParameterList& parameters, const char* op) {
  for (const NamedParameter& parameter : parameters) {
    require(!parameter.state->is_as_merged(), op, ": '", parameter.path,
            "' was loaded from a folder with an adapter, which has been merged into it. An adapter's base model must "
            "have none");
  }
}

[[gnu::cold]] HALFSTEP_FILES_INLINE void write_adapter(const ParameterList& parameters,
                                                       const std::vector<LinearLayer>& layers, const AdapterCard& card,
                                                       const std::filesystem::path& folder) {
  refuse_second_adapter(parameters, "save_adapter");
  std::set<std::string> whole = layers_beyond_base(parameters);
  std::set<std::string> modules = whole;
  // PEFT cannot wrap a head that has adapters, so such a folder names no task.
  const bool adapted_head = std::any_of(layers.begin(), layers.end(), [&](const LinearLayer& layer) {
    return layer.rank > 0 && !head_module_of(layer.path, card.task_type).empty();
  });
  const std::string task_type = adapted_head ? "" : card.task_type;
  for (const NamedParameter& parameter : parameters) {
    const std::string head = head_module_of(parameter.path, task_type);
    if (head.empty()) continue;
    whole.insert(layer_of(parameter.path));
    modules.erase(layer_of(parameter.path));
    modules.insert(head);
  }
  Json settings;
  std::vector<std::string> targets;
  for (const LinearLayer& layer : layers) {
    if (layer.rank == 0) continue;
    const Json own{{"r", layer.rank}, {"lora_alpha", layer.alpha}, {"lora_dropout", layer.dropout}};
    require(settings.is_null() || settings == own, "save_adapter: '", layer.path, "' has ", own.dump(),
            ", but one folder holds one setting, here ", settings.dump());
    require(!whole.contains(layer.path), "save_adapter: '", layer.path,
            "' is new or trained beside its adapter, which PEFT cannot hold; use merge_lora");
    settings = own;
    targets.push_back(layer.path);
  }
  require(!targets.empty(), "save_adapter: the model has no adapters");
  settings.update({{"peft_type", "LORA"},
                   {"base_model_name_or_path", card.base_model},
                   {"target_modules", targets},
                   {"modules_to_save", modules}});
  if (!task_type.empty()) settings["task_type"] = task_type;
  if (!card.revision.empty()) settings["revision"] = card.revision;
  ParameterList saved;
  for (const NamedParameter& parameter : parameters) {
    if (is_adapter_weight(parameter.path) || whole.contains(layer_of(parameter.path)))
      saved.push_back(under_adapter_name(parameter));
  }
  const std::vector<TensorToWrite> tensors = tensors_of(saved);
  StagedFolder staged(folder);
  write_safetensors(staged.path() / adapter_weights, tensors);
  write_file(staged.path() / adapter_settings, settings.dump(2) + "\n");
  if (!card.config.empty()) write_file(staged.path() / adapted_config_file_name, card.config);
  drop_model_files(staged, ModelPart::adapter);
  staged.commit();
}

[[gnu::cold]] HALFSTEP_FILES_INLINE LoraOptions plan_adapter(const ParameterList& parameters,
                                                             const std::vector<LinearLayer>& layers,
                                                             const std::filesystem::path& folder) {
  refuse_second_adapter(parameters, "load_adapter");
  finish_saving(folder);
  const AdapterSettings settings = read_adapter_settings(folder);
  LoraOptions options{.rank = settings.rank, .alpha = settings.alpha, .dropout = settings.dropout};
  const TensorArchive archive(folder / adapter_weights);
  const std::string source = archive.path().string();
  std::map<std::string, Shape> shapes;
  for (const NamedParameter& parameter : parameters) shapes[name_in_adapter(parameter.path)] = parameter.shape();
  for (const LinearLayer& layer : layers) {
    const std::string down = name_in_adapter(join_path(layer.path, "lora_A.weight"));
    const std::string up = name_in_adapter(join_path(layer.path, "lora_B.weight"));
    require(archive.contains(down) == archive.contains(up), source, ": '", layer.path, "' has half an adapter");
    if (!archive.contains(down)) continue;
    options.match.push_back(layer.path);
    shapes[down] = layer.shape.with(0, options.rank);
    shapes[up] = layer.shape.with(1, options.rank);
  }
  for (const std::string& name : archive.names()) {
    const auto shape = shapes.find(name);
    require(shape != shapes.end(), source, ": the model has no place for '", name, "'");
    const auto& stored = archive.shape(name);
    require(std::equal(stored.begin(), stored.end(), shape->second.begin(), shape->second.end()), source, ": '", name,
            "' does not have the model's shape ", shape->second);
  }
  return options;
}

HALFSTEP_FILES_INLINE void read_adapter(Runtime& runtime, const ParameterList& parameters,
                                        const std::filesystem::path& folder) {
  const StoredWeights weights(folder / adapter_weights);
  ParameterList stored;
  for (const NamedParameter& parameter : parameters) {
    if (weights.contains(name_in_adapter(parameter.path))) stored.push_back(under_adapter_name(parameter));
  }
  load_values(runtime, stored, weights, {.whole_model = false});
  initialize(runtime, parameters);
}

}  // namespace halfstep::detail
