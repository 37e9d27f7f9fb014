#pragma once

#include <halfstep/io/json.hpp>
#include <halfstep/io/weights.hpp>
#include <halfstep/nn/lora.hpp>

#include <map>
#include <set>

// LoRA adapters in the folder format of PEFT.
namespace halfstep {
namespace detail {

inline constexpr const char *adapter_weights = "adapter_model.safetensors", *adapter_settings = "adapter_config.json";
inline const std::string adapter_prefix = "base_model.model.";

inline std::string layer_of(const std::string& path) { return path.substr(0, path.rfind('.')); }

/// Shows only the chosen parameters of a model, under PEFT's names.
template <class Model>
struct AdapterView {
  Model& model;
  std::function<bool(const std::string& path)> chosen;

  void visit(auto&& f) {
    for_each_parameter(model, [&](const std::string& path, auto& parameter) {
      if (chosen(path)) f(adapter_prefix + path, parameter);
    });
  }
};

/// PEFT has many variants of LoRA, and gains more. Each is turned on by a key of one of these forms.
inline void refuse_adapter_variants(const JsonView& file) {
  require(file["peft_type"].string() == "LORA", file["peft_type"].place(), ": only LORA is supported");
  const std::set<std::string> others{"fan_in_fan_out", "lora_bias", "layer_replication", "alora_invocation_tokens"};
  for (const auto& [key, value] : file.object()) {
    const bool variant =
        key.starts_with("use_") || key.ends_with("_config") || key.ends_with("_pattern") || others.contains(key);
    require(!variant || key == "layers_pattern" || value.empty() || value == false, file[key].place(),
            ": is not supported");
  }
  // Other ways to start change the base model's weights too.
  const JsonView start = file["init_lora_weights"];
  require(!start.json().is_string() || start.string() == "gaussian", start.place(), ": ", start.json().dump(),
          " is not supported");
}

}  // namespace detail

/// Writes a model's adapters and its layers that differ from the base model, such as a head, as a folder that PEFT and
/// load_adapter open. `base_model` is the name or folder of the model that they belong on.
template <class Model>
void save_adapter(Model& model, const std::string& base_model, const std::filesystem::path& folder) {
  detail::Json settings;
  std::vector<std::string> targets;
  bool has_base = false;
  for_each_parameter(model, [&](const std::string& /*path*/, auto& parameter) {
    has_base |= detail::Access::state(parameter)->is_as_loaded();
  });
  // A frozen head that is new, or was trained, is not in the base model either.
  const auto in_base = [&](const auto& parameter) {
    return parameter.frozen() && (!has_base || detail::Access::state(parameter)->is_as_loaded());
  };
  detail::for_each_linear(model, [&](const std::string& path, auto& linear) {
    const auto& adapter = detail::Access::state(linear);
    if (!adapter) return;
    const detail::Json own{
        {"r", adapter->down.shape()[0]}, {"lora_alpha", adapter->alpha}, {"lora_dropout", adapter->dropout}};
    detail::require(settings.is_null() || settings == own, "save_adapter: '", path, "' has ", own.dump(),
                    ", but one folder holds one setting, here ", settings.dump());
    detail::require(in_base(linear.weight) && (!linear.bias || in_base(*linear.bias)), "save_adapter: '", path,
                    "' is new or trained beside its adapter, which PEFT cannot hold; use merge_lora");
    settings = own;
    targets.push_back(path);
  });
  detail::require(!targets.empty(), "save_adapter: the model has no adapters");
  std::set<std::string> whole;
  for_each_parameter(model, [&](const std::string& path, auto& parameter) {
    if (!in_base(parameter) && !detail::is_adapter_weight(path)) whole.insert(detail::layer_of(path));
  });
  settings.update({{"peft_type", "LORA"},
                   {"base_model_name_or_path", base_model},
                   {"target_modules", targets},
                   {"modules_to_save", whole}});
  detail::AdapterView<Model> view{model, [&](const std::string& path) {
                                    return detail::is_adapter_weight(path) || whole.contains(detail::layer_of(path));
                                  }};
  save_weights(view, folder / detail::adapter_weights);
  detail::write_file(folder / detail::adapter_settings, settings.dump(2) + "\n");
}

/// Gives a model that has its own weights the adapters and layers of such a folder, from save_adapter or from PEFT.
template <class D, class Model>
void load_adapter(const Context<D>& context, Model& model, const std::filesystem::path& folder) {
  const detail::Json json = detail::read_json(folder / detail::adapter_settings);
  const detail::JsonView file(json, (folder / detail::adapter_settings).string());
  detail::refuse_adapter_variants(file);
  const auto number = [&](const char* key) {
    detail::require(file[key].json().is_number(), file[key].place(), ": must be a number");
    return file[key].json().template get<double>();
  };
  LoraOptions options{
      {}, file["r"].natural(1 << 24), number("lora_alpha"), file["lora_dropout"] ? number("lora_dropout") : 0};

  // Everything is checked before the model changes.
  const detail::TensorArchive archive(folder / detail::adapter_weights);
  std::map<std::string, Shape> shapes;
  for_each_parameter(model, [&](const std::string& path, auto& parameter) { shapes[path] = parameter.shape(); });
  detail::for_each_linear(model, [&](const std::string& path, auto& linear) {
    const std::string down = detail::join_path(path, "lora_A.weight"), up = detail::join_path(path, "lora_B.weight");
    const bool adapted = archive.contains(detail::adapter_prefix + down);
    detail::require(adapted == archive.contains(detail::adapter_prefix + up), archive.path().string(), ": '", path,
                    "' has half an adapter");
    if (!adapted) return;
    options.match.push_back(path);
    shapes[down] = linear.weight.shape().with(0, options.rank);
    shapes[up] = linear.weight.shape().with(1, options.rank);
  });
  for (const std::string& name : archive.names()) {
    const auto shape =
        shapes.find(name.starts_with(detail::adapter_prefix) ? name.substr(detail::adapter_prefix.size()) : "");
    detail::require(shape != shapes.end(), archive.path().string(), ": the model has no place for '", name, "'");
    const auto& stored = archive.shape(name);
    detail::require(std::equal(stored.begin(), stored.end(), shape->second.begin(), shape->second.end()),
                    archive.path().string(), ": '", name, "' does not have the model's shape ", shape->second);
  }
  add_lora(model, options);
  detail::AdapterView<Model> view{
      model, [&](const std::string& path) { return archive.contains(detail::adapter_prefix + path); }};
  detail::LoadRules rules = detail::exact_names();
  rules.whole_model = false;
  detail::load_values(context, view, archive, rules);
  context.initialize(model);
}

}  // namespace halfstep
