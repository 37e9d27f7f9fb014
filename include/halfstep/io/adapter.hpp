#pragma once

#include <halfstep/io/weights.hpp>
#include <halfstep/nn/lora.hpp>

#include <filesystem>
#include <string>
#include <vector>

// LoRA adapters in the folder format of PEFT.
namespace halfstep {

namespace detail {

/// A Linear, and its adapter if the rank is positive.
struct LinearLayer {
  std::string path;
  Shape shape;
  Index rank = 0;
  double alpha = 0;
  double dropout = 0;
};

template <class Model>
std::vector<LinearLayer> linear_layers(Model& model) {
  std::vector<LinearLayer> layers;
  for_each_linear(model, [&](const std::string& path, auto& linear) {
    LinearLayer& layer = layers.emplace_back(LinearLayer{.path = path, .shape = linear.weight.shape()});
    if (const auto& adapter = Access::state(linear)) {
      layer.rank = adapter->down.shape()[0];
      layer.alpha = adapter->alpha;
      layer.dropout = adapter->dropout;
    }
  });
  return layers;
}

/// What an adapter's folder says beside its weights.
struct AdapterCard {
  std::string base_model;
  std::string revision{};   ///< Of the base model on the hub; empty for the main branch.
  std::string task_type{};  ///< PEFT's name for it, by which AutoPeftModel picks a class.
  std::string config{};     ///< The text of the adapted model's config.json.
};

void write_adapter(const ParameterList& parameters, const std::vector<LinearLayer>& layers, const AdapterCard& card,
                   const std::filesystem::path& folder);

/// Checks that the folder's adapter fits the model, and says what to add to it.
LoraOptions plan_adapter(const ParameterList& parameters, const std::vector<LinearLayer>& layers,
                         const std::filesystem::path& folder);

void read_adapter(Runtime& runtime, const ParameterList& parameters, const std::filesystem::path& folder);

}  // namespace detail

/// Writes a model's adapters and its layers that differ from the base model, such as a head, as a folder that PEFT and
/// load_adapter open. `base_model` is the name or folder of the model that they belong on.
///
/// All adapters must have the same options. The folder names its `task_type`, so PEFT's auto classes open it. If the
/// head has adapters itself, it names none, since PEFT cannot load that under a task; open it with
/// `PeftModel.from_pretrained`.
///
/// A base model cannot have an adapter of its own. So after `load_pretrained` of a folder with an adapter, this and
/// `load_adapter` are refused; `merge_lora` and `save_pretrained` work.
template <class Model>
void save_adapter(Model& model, const std::string& base_model, const std::filesystem::path& folder) {
  detail::write_adapter(detail::parameters_of<detail::Use::values>(model), detail::linear_layers(model),
                        {.base_model = base_model}, folder);
}

/// Gives a model that has its own weights the adapters and layers of such a folder, from save_adapter or from PEFT.
template <class D, class Model>
void load_adapter(const Context<D>& context, Model& model, const std::filesystem::path& folder) {
  add_lora(model, detail::plan_adapter(detail::parameters_of<detail::Use::values>(model), detail::linear_layers(model),
                                       folder));
  detail::read_adapter(detail::runtime_of(context), detail::parameters_of<detail::Use::values, D>(model), folder);
}

}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_FILES
#include <halfstep/io/adapter.ipp>
#endif
