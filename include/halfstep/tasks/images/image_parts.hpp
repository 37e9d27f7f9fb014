#pragma once

#include <halfstep/models/image_models.hpp>
#include <halfstep/ops/arcface.hpp>
#include <halfstep/ops/pixels.hpp>
#include <halfstep/ops/statistics.hpp>
#include <halfstep/tasks/averaging.hpp>
#include <halfstep/tasks/labels/classifier_loss.hpp>
#include <halfstep/tasks/network.hpp>

#include <optional>

namespace halfstep::detail::tasks::image_task {

struct ImageSpec {
  AnyImageConfig config;
  Problem problem;
  CrossEntropyOptions loss;
  Index lora;  ///< The adapters' rank, for a vision transformer.
  std::optional<ArcFaceOptions> arcface;
  bool embeddings;
};

/// A convolutional net or a vision transformer, as the configuration says. Without labels, it is the encoder alone.
template <class P, class D, class Wide>
struct AnyClassifier {
  explicit AnyClassifier(const AnyImageConfig& config) {
    const auto make = [&](const auto& settings, auto& classifier, auto& encoder) {
      input = settings.preprocessing;
      if (settings.labels.empty()) {
        encoder.emplace(settings);
      } else {
        classifier.emplace(settings);
      }
    };
    if (const auto* settings = std::get_if<VitConfig>(&config)) {
      make(*settings, vit, bare_vit);
    } else {
      make(std::get<ImageConfig>(config), conv_net, bare_conv_net);
    }
  }

  bool has_head() const { return vit || conv_net; }

  /// The head's input.
  Activation<P, D> features(const Context<D>& context, const HostTensor<std::uint8_t>& pixels) const {
    const auto images = normalize_pixels<P>(context, pixels, input.mean, input.deviation);
    if (has_head()) return vit ? vit->features(images) : conv_net->features(images);
    return bare_vit ? bare_vit->pooled(images) : bare_conv_net->pooled(images);
  }

  const Linear<P, D>& head() const { return vit ? vit->output() : conv_net->output(); }

  /// [images, classes], between the features and the rows of the head's weight.
  Activation<P, D> cosines(const Activation<P, D>& x) const {
    return transpose(matmul(normalize(head().weight.use(x.context())), transpose(normalize(x))));
  }

  void visit(auto&& f) {
    f("", conv_net);
    f("", vit);
    f("", bare_conv_net);
    f("", bare_vit);
  }

  ImagePreprocessing input;
  std::optional<ImageClassifier<P, D, Wide>> conv_net;
  std::optional<VitClassifier<P, D, Wide>> vit;
  std::optional<ImageEncoder<P, D, Wide>> bare_conv_net;
  std::optional<Vit<P, D, Wide>> bare_vit;
};

struct Parts {
  using Spec = ImageSpec;

  template <class P, class D, class Wide>
  using Model = AnyClassifier<P, D, Wide>;

  template <class D>
  static Loss<D> loss(const Context<D>& context, const auto& model, const Spec& spec, const Batch& batch) {
    const auto features = model.features(context, batch.pixels);
    if (!spec.arcface) return classifier_loss(model.head()(features), spec.problem, spec.loss, batch);
    const auto cosines = model.cosines(features);
    Loss<D> sum = weighted_arcface_loss(cosines, batch.classes, *spec.arcface, batch.weights);
    if (!batch.partner_classes.empty())
      sum += weighted_arcface_loss(cosines, batch.partner_classes, *spec.arcface, batch.partner_weights);
    return sum;
  }

  template <class D>
  static Outputs outputs(const Context<D>& context, const auto& model, const Spec& spec, const Batch& batch) {
    std::vector<Outputs> views;
    for (std::size_t view = 0; view <= batch.more_views.size(); ++view) {
      const auto features = model.features(context, view == 0 ? batch.pixels : batch.more_views[view - 1]);
      Outputs& own = views.emplace_back(Outputs{.averaging = averaging_for(spec.problem)});
      if (spec.embeddings) own.embeddings = on_host(features);
      if (model.has_head()) own.logits = on_host(spec.arcface ? model.cosines(features) : model.head()(features));
      for (std::size_t i = 0; spec.arcface && i < own.logits.size(); ++i)
        own.logits[i] *= static_cast<float>(spec.arcface->scale);
    }
    const Index width = std::ssize(views[0].logits) / batch.pixels.shape[0];
    return average_outputs(std::move(views), width);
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
