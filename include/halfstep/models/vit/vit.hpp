#pragma once

#include <halfstep/autograd/recompute.hpp>
#include <halfstep/autograd/walk.hpp>
#include <halfstep/models/either_policy.hpp>
#include <halfstep/models/vit/vit_layers.hpp>
#include <halfstep/ops/reduce.hpp>

#include <functional>
#include <vector>

namespace halfstep {

/// The encoder of ViT or DINOv2, with the parameter names of `transformers`. It takes [images, height, width, 3] of any
/// size. The layers in `config.wide_layers` work in the policy Wide.
///
/// For another size than `config.image_size`, the positions are interpolated bicubically, as `transformers` does for
/// DINOv2, and for ViT with `interpolate_pos_encoding`. ViT's dense pooler is not loaded. Parameters and LoRA adapters
/// have the names of the modules of `transformers` 5, such as `vit.layers.0.attention.q_proj`. Saved weights have the
/// names that its files have always had.
template <class P, class D = Cpu, class Wide = P>
class Vit {
 public:
  explicit Vit(const VitConfig& config)
      : config_(detail::checked(config, "Vit")),
        embeddings_(config),
        norm_(config.width, {.epsilon = config.layer_norm_epsilon}) {
    for (const bool wide : detail::wide_among<P, Wide>(config.wide_layers, config.layers))
      layers_.emplace_back(wide, config);
  }

  /// [images, 1 + patches, width]: the class token, and then the patches row by row.
  Activation<P, D> operator()(const Activation<P, D>& images) const {
    const auto tokens = norm_(lowest_layers(images, layers_.size()));
    const Index patches = (images.shape()[1] / config_.patch_size) * (images.shape()[2] / config_.patch_size);
    return reshape(tokens, {images.shape()[0], 1 + patches, config_.width});
  }

  /// The class tokens, [images, width]. The last layer computes no others.
  Activation<P, D> pooled(const Activation<P, D>& images) const {
    const auto source = lowest_layers(images, layers_.size() - 1);
    const auto tokens = as_sequences(first_token(source), std::vector<int>(images.shape()[0], 1));
    return norm_(first_token(layers_.back()(tokens, source)));
  }

  const VitConfig& config() const { return config_; }

  void visit(auto&& f) {
    f("embeddings", embeddings_);
    f(detail::names_of(config_).layers, layers_);
    f("layernorm", norm_);
  }

 private:
  Activation<P, D> lowest_layers(const Activation<P, D>& images, std::size_t count) const {
    auto x = embeddings_(images);
    for (std::size_t i = 0; i < count; ++i) x = recompute_if_needed(std::cref(layers_[i]), x);
    return x;
  }

  VitConfig config_;
  detail::VitEmbeddings<P, D> embeddings_;
  std::vector<detail::EitherPolicy<detail::VitLayer, P, D, Wide>> layers_;
  LayerNorm<P, D> norm_;
};

template <class P, class D, class Q>
struct detail::VisitorFor<Vit<P, D, Q>> : std::type_identity<detail::TwoPolicyVisitor<P, Q, D>> {};

/// The encoder under the image classification head of `transformers`, with an output for each of `config.labels`.
template <class P, class D = Cpu, class Wide = P>
class VitClassifier {
 public:
  // The features are large, so at the encoder's range a new classifier would start with confident guesses.
  explicit VitClassifier(const VitConfig& config)
      : encoder(config),
        classifier_((detail::is_dinov2(config) ? 2 : 1) * config.width, std::ssize(config.labels),
                    {.initializer = init::truncated_normal(config.initializer_range / 10)}) {
    detail::require(!config.labels.empty(), "VitClassifier: the configuration names no labels");
  }

  /// Logits [images, labels].
  Activation<P, D> operator()(const Activation<P, D>& images) const { return classifier_(features(images)); }

  /// The last layer, and its input [images, features].
  const Linear<P, D>& output() const { return classifier_; }
  Activation<P, D> features(const Activation<P, D>& images) const {
    if (!detail::is_dinov2(config())) return encoder.pooled(images);
    const auto tokens = encoder(images);
    const auto class_tokens = reshape(slice(tokens, 1, 0, 1), {tokens.shape()[0], config().width});
    return concatenate({class_tokens, mean(slice(tokens, 1, 1, tokens.shape()[1]), 1)}, 1);
  }

  const VitConfig& config() const { return encoder.config(); }

  void visit(auto&& f) {
    f(detail::names_of(config()).model_type, encoder);
    f(detail::vit_classifier, classifier_);
  }

  Vit<P, D, Wide> encoder;

 private:
  Linear<P, D> classifier_;
};

}  // namespace halfstep
