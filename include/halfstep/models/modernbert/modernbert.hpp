#pragma once

#include <halfstep/models/layer_stack.hpp>
#include <halfstep/models/modernbert/modernbert_config.hpp>
#include <halfstep/models/text/heads.hpp>
#include <halfstep/models/text/residual_scale.hpp>
#include <halfstep/nn/embedding.hpp>
#include <halfstep/nn/layer_norm.hpp>
#include <halfstep/ops/attention.hpp>
#include <halfstep/ops/gated.hpp>
#include <halfstep/ops/sequence.hpp>
#include <halfstep/ops/split.hpp>
#include <halfstep/ops/token_batch.hpp>

#include <cmath>

namespace halfstep {
namespace detail::modernbert {

inline LinearOptions inward(const ModernBertConfig& config, bool bias) {
  return {.bias = bias, .initializer = init::truncated_normal(config.initializer_range)};
}

/// What adds to the residual stream starts smaller in a deeper model.
inline LinearOptions outward(const ModernBertConfig& config, bool bias, Nonlinearity activation = Nonlinearity::none) {
  const double deviation = config.initializer_range / std::sqrt(2 * static_cast<double>(config.layers));
  return {.bias = bias, .activation = activation, .initializer = init::truncated_normal(deviation)};
}

inline Initializer last_initializer(const ModernBertConfig& config) {
  return init::truncated_normal(1 / std::sqrt(static_cast<double>(config.width)));
}

inline LayerNormOptions norm_options(const ModernBertConfig& config, double input_scale = 1) {
  return {.epsilon = scaled_epsilon(config.layer_norm_epsilon, input_scale), .bias = config.norm_bias};
}

inline AttentionOptions attention_options(const ModernBertConfig& config, Index layer) {
  require(config.global_every > 0, "ModernBert: global_every must be positive, but is ", config.global_every);
  const bool global = layer % config.global_every == 0;
  return {.heads = config.heads,
          .dropout = config.attention_dropout,
          .window = global ? std::nullopt : std::optional(config.window),
          .rotary = RotaryOptions{.base = global ? config.global_rope_base : config.local_rope_base}};
}

template <class P, class D>
class Layer {
 public:
  Layer(const ModernBertConfig& config, Index number)
      : qkv_(config.width, 3 * config.width, inward(config, config.attention_bias)),
        mix_(config.width, config.width, outward(config, config.attention_bias)),
        feed_forward_norm_(config.width, norm_options(config, config.residual_scale)),
        expand_(config.width, 2 * config.feed_forward, inward(config, config.feed_forward_bias)),
        contract_(config.feed_forward, config.width, outward(config, config.feed_forward_bias)),
        attention_(attention_options(config, number)),
        activation_(config.activation),
        dropout_(config.feed_forward_dropout),
        scale_(config.residual_scale) {
    if (number > 0) attention_norm_.emplace(config.width, norm_options(config, scale_));
  }

  /// The first layer takes the embeddings, which have had their norm, and starts the residual stream.
  Activation<P, D> operator()(const Activation<P, D>& x) const {
    const auto qkv = split(qkv_(attention_norm_ ? (*attention_norm_)(x) : x), 3, -1);
    const auto mixed =
        dropout(scaled_projection(mix_, attention(qkv[0], qkv[1], qkv[2], attention_), scale_), attention_.dropout);
    const auto stream = (attention_norm_ ? x : scaled(x, scale_)) + mixed;
    const auto hidden = dropout_(gated(expand_(feed_forward_norm_(stream)), activation_));
    return stream + scaled_projection(contract_, hidden, scale_);
  }

  void visit(auto&& f) {
    f("attn_norm", attention_norm_);
    f("attn.Wqkv", qkv_);
    f("attn.Wo", mix_);
    f("mlp_norm", feed_forward_norm_);
    f("mlp.Wi", expand_);
    f("mlp.Wo", contract_);
  }

 private:
  std::optional<LayerNorm<P, D>> attention_norm_;
  Linear<P, D> qkv_;
  Linear<P, D> mix_;
  LayerNorm<P, D> feed_forward_norm_;
  Linear<P, D> expand_;
  Linear<P, D> contract_;
  AttentionOptions attention_;
  Nonlinearity activation_;
  Dropout dropout_;
  double scale_;
};

/// What each head starts with. Pre-training has trained it too.
template <class P, class D>
class Head {
 public:
  explicit Head(const ModernBertConfig& config)
      : dense_(config.width, config.width, outward(config, config.classifier_bias, config.classifier_activation)),
        norm_(config.width, norm_options(config)) {}

  Activation<P, D> operator()(const Activation<P, D>& x) const { return norm_(dense_(x)); }

  void visit(auto&& f) {
    f("dense", dense_);
    f("norm", norm_);
  }

 private:
  Linear<P, D> dense_;
  LayerNorm<P, D> norm_;
};

}  // namespace detail::modernbert

/// The encoder of ModernBERT (Warner and others, 2024), with the parameter names of `transformers`.
/// The layers in `config.wide_layers` work in the policy Wide.
///
/// A few features of ModernBERT-base's residual stream reach 37,000, and fp16 ends at 65,504. So in fp16 the stream is
/// kept divided by 8, which the norms undo; see `ModernBertConfig::residual_scale`.
template <class P, class D = Cpu, class Wide = P>
class ModernBert {
 public:
  explicit ModernBert(const ModernBertConfig& config)
      : config_(detail::with_residual_scale<P>(config)),
        words_(config.vocabulary, config.width, {.initializer = init::truncated_normal(config.initializer_range)}),
        first_norm_(config.width, detail::modernbert::norm_options(config)),
        layers_(config.layers, config.wide_layers, config_),
        last_norm_(config.width, detail::modernbert::norm_options(config, config_.residual_scale)) {}

  /// The output for each token: [tokens, width], as sequences.
  Activation<P, D> operator()(const TokenBatch<D>& batch) const {
    detail::require_length(batch.longest(), config_.positions);
    return last_norm_(layers_(dropout(first_norm_(words_(batch.ids())), config_.embedding_dropout)));
  }

  const ModernBertConfig& config() const { return config_; }

  void visit(auto&& f) {
    f("embeddings.tok_embeddings", words_);
    f("embeddings.norm", first_norm_);
    f("layers", layers_);
    f("final_norm", last_norm_);
  }

 private:
  ModernBertConfig config_;
  Embedding<P, D> words_;
  LayerNorm<P, D> first_norm_;
  LayerStack<detail::modernbert::Layer, P, D, Wide> layers_;
  LayerNorm<P, D> last_norm_;
};

/// The encoder under the sequence classification head of `transformers`, with an output for each of `config.labels`. It
/// pools as `classifier_pooling` says, and starts from the hidden layer that pre-training left.
template <class P, class D = Cpu, class Wide = P>
class ModernBertClassifier {
 public:
  explicit ModernBertClassifier(const ModernBertConfig& config)
      : encoder(config),
        head_(config),
        classifier_(config.width, detail::label_count("ModernBertClassifier", config.labels, config.problem),
                    {.initializer = detail::modernbert::last_initializer(config)}) {}

  /// Logits [sequences, labels].
  Activation<P, D> operator()(const TokenBatch<D>& batch) const { return classifier_(features(batch)); }

  /// The last layer, and its input [sequences, width].
  const Linear<P, D>& output() const { return classifier_; }
  Activation<P, D> features(const TokenBatch<D>& batch) const {
    const auto tokens = encoder(batch);
    return dropout(head_(config().mean_pooling ? mean_pool(tokens) : first_token(tokens)), config().classifier_dropout);
  }

  const ModernBertConfig& config() const { return encoder.config(); }

  void visit(auto&& f) {
    f("model", encoder);
    f("head", head_);
    f("classifier", classifier_);
  }

  ModernBert<P, D, Wide> encoder;

 private:
  detail::modernbert::Head<P, D> head_;
  Linear<P, D> classifier_;
};

/// The encoder under the question answering head of `transformers`.
template <class P, class D = Cpu, class Wide = P>
class ModernBertAnswerer {
 public:
  using Logits = SpanLogits<P, D>;

  explicit ModernBertAnswerer(const ModernBertConfig& config)
      : encoder(config),
        head_(config),
        spans_(detail::span_head_of("ModernBertAnswerer", config.span_head), config.width,
               detail::modernbert::last_initializer(config), "classifier") {}

  Logits operator()(const TokenBatch<D>& batch) const { return spans_(head_(encoder(batch)), &first_token<P, D>); }

  const ModernBertConfig& config() const { return encoder.config(); }

  void visit(auto&& f) {
    f("model", encoder);
    f("head", head_);
    f("", spans_);
  }

  ModernBert<P, D, Wide> encoder;

 private:
  detail::modernbert::Head<P, D> head_;
  detail::SpanLayers<P, D> spans_;
};

}  // namespace halfstep
