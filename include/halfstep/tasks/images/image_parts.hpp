#pragma once

#include <halfstep/models/image_models.hpp>
#include <halfstep/ops/pixels.hpp>
#include <halfstep/tasks/labels/classifier_loss.hpp>
#include <halfstep/tasks/network.hpp>

#include <optional>

namespace halfstep::detail::tasks::image_task {

/// A convolutional net or a vision transformer, as the configuration says.
template <class P, class D, class Wide>
struct AnyClassifier {
  explicit AnyClassifier(const AnyImageConfig& config) {
    if (const auto* settings = std::get_if<VitConfig>(&config)) {
      vit.emplace(*settings);
    } else {
      conv_net.emplace(std::get<ImageConfig>(config));
    }
  }

  Activation<P, D> operator()(const Context<D>& context, const Batch& batch) const {
    const ImagePreprocessing& input = vit ? vit->config().preprocessing : conv_net->config().preprocessing;
    const auto images = normalize_pixels<P>(context, batch.pixels, input.mean, input.deviation);
    return vit ? (*vit)(images) : (*conv_net)(images);
  }

  void visit(auto&& f) {
    f("", conv_net);
    f("", vit);
  }

  std::optional<ImageClassifier<P, D, Wide>> conv_net;
  std::optional<VitClassifier<P, D, Wide>> vit;
};

struct Parts {
  struct Spec {
    AnyImageConfig config;
    Problem problem;
    CrossEntropyOptions loss;
    Index lora;  ///< The adapters' rank, for a vision transformer.
  };

  template <class P, class D, class Wide>
  using Model = AnyClassifier<P, D, Wide>;

  template <class D>
  static Loss<D> loss(const Context<D>& context, const auto& model, const Spec& spec, const Batch& batch) {
    return classifier_loss(model(context, batch), spec.problem, spec.loss, batch);
  }

  template <class D>
  static Outputs outputs(const Context<D>& context, const auto& model, const Batch& batch) {
    return {.logits = on_host(model(context, batch))};
  }

  static void adapt(auto& model, const Spec& spec) {
    if (spec.lora == 0) return;
    const VitNames& names = names_of(model.vit->config());
    freeze(*model.vit, {names.model_type});
    add_lora(*model.vit, {.match = {names.model_type}, .rank = spec.lora, .alpha = 2 * static_cast<double>(spec.lora)});
  }

  static void save_and_merge_adapters(const AnyContext& context, auto& model, const AdapterFolder& folder) {
    context.replicas().on_first([&] {
      write_adapter(parameters_of<Use::values>(*model.vit), linear_layers(*model.vit), folder.card, folder.path);
    });
    merge_lora(*model.vit);
  }
};

}  // namespace halfstep::detail::tasks::image_task
