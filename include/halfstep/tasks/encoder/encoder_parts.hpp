#pragma once

#include <halfstep/models/bert/pretrained.hpp>
#include <halfstep/nn/lora.hpp>
#include <halfstep/ops/losses.hpp>
#include <halfstep/tasks/network.hpp>

namespace halfstep::detail::tasks {

/// What the networks of all tasks on text share.
struct EncoderParts {
  struct Spec {
    BertConfig config;
    Index lora = 0;  ///< The adapters' rank.
    CrossEntropyOptions loss{};
  };

  template <class Model>
  static void adapt(Model& model, const Spec& spec) {
    if (spec.lora == 0) return;
    const std::string layers = family_of(spec.config).names.layers;
    freeze(model.encoder, {"*embedding*", layers});
    add_lora(model.encoder, {.match = {layers}, .rank = spec.lora, .alpha = 2 * static_cast<double>(spec.lora)});
  }

  template <class Model>
  static void save_and_merge_adapters(const AnyContext& context, Model& model, const AdapterFolder& folder) {
    context.replicas().on_first(
        [&] { write_adapter(parameters_of<Use::values>(model), linear_layers(model), folder.card, folder.path); });
    merge_lora(model);
  }
};

}  // namespace halfstep::detail::tasks
