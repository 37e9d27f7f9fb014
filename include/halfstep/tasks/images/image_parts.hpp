#pragma once

#include <halfstep/models/conv_net/conv_net.hpp>
#include <halfstep/ops/pixels.hpp>
#include <halfstep/tasks/labels/classifier_loss.hpp>
#include <halfstep/tasks/network.hpp>

namespace halfstep::detail::tasks::image_task {

struct Parts {
  struct Spec {
    ImageConfig config;
    CrossEntropyOptions loss;
  };

  template <class P, class D, class Wide>
  using Model = ImageClassifier<P, D, Wide>;

  template <class P, class D, class Wide>
  static Activation<P, D> logits(const Context<D>& context, const Model<P, D, Wide>& model, const Batch& batch) {
    const ImagePreprocessing& input = model.config().preprocessing;
    return model(normalize_pixels<P>(context, batch.pixels, input.mean, input.deviation));
  }

  template <class D>
  static Loss<D> loss(const Context<D>& context, const auto& model, const Spec& spec, const Batch& batch) {
    return classifier_loss(logits(context, model, batch), spec.config.problem, spec.loss, batch);
  }

  template <class D>
  static Outputs outputs(const Context<D>& context, const auto& model, const Batch& batch) {
    return {.logits = on_host(logits(context, model, batch))};
  }
};

}  // namespace halfstep::detail::tasks::image_task
