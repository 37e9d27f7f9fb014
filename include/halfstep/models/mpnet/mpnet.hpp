#pragma once

#include <halfstep/models/layer_stack.hpp>
#include <halfstep/models/mpnet/mpnet_config.hpp>
#include <halfstep/models/text/heads.hpp>
#include <halfstep/models/text/positions.hpp>
#include <halfstep/nn/attention.hpp>
#include <halfstep/nn/embedding.hpp>
#include <halfstep/nn/layer_norm.hpp>
#include <halfstep/ops/sequence.hpp>

namespace halfstep {
namespace detail::mpnet {

inline Initializer initializer(const MpnetConfig& config) { return init::truncated_normal(config.initializer_range); }

/// The bucket of each distance from a query to a key, from the farthest before it to the farthest after. As in T5,
/// either side has one for each distance below 8, and then two for each doubling. The last one starts at 91.
inline std::vector<Index> distance_buckets() {
  constexpr Index reach = 91;
  constexpr Index exact = 8;
  std::vector<Index> buckets;
  for (Index distance = -reach; distance <= reach; ++distance) {
    Index bucket = least(std::abs(distance), exact);
    for (Index square = 2 * exact * exact; square <= distance * distance; square *= 2) ++bucket;
    buckets.push_back(distance > 0 ? bucket + MpnetConfig::buckets / 2 : bucket);
  }
  return buckets;
}

template <class P, class D>
class Layer {
 public:
  Layer(const MpnetConfig& config, Index /*number*/)
      : attention_(config.width, config.heads,
                   {.dropout = config.attention_dropout, .initializer = initializer(config)}),
        attention_norm_(config.width, {.epsilon = config.layer_norm_epsilon}),
        expand_(config.width, config.feed_forward,
                {.activation = config.activation, .initializer = initializer(config)}),
        contract_(config.feed_forward, config.width, {.initializer = initializer(config)}),
        output_norm_(config.width, {.epsilon = config.layer_norm_epsilon}),
        dropout_(config.dropout) {}

  Activation<P, D> operator()(const Activation<P, D>& x, const Activation<P, D>& bias) const {
    const auto mixed = attention_norm_(attention_.with_bias(x, bias), x, dropout_);
    return output_norm_(contract_(expand_(mixed)), mixed, dropout_);
  }

  void visit(auto&& f) {
    f("attention.attn.q", attention_.query);
    f("attention.attn.k", attention_.key);
    f("attention.attn.v", attention_.value);
    f("attention.attn.o", attention_.output);
    f("attention.LayerNorm", attention_norm_);
    f("intermediate.dense", expand_);
    f("output.dense", contract_);
    f("output.LayerNorm", output_norm_);
  }

 private:
  MultiHeadAttention<P, D> attention_;
  LayerNorm<P, D> attention_norm_;
  Linear<P, D> expand_;
  Linear<P, D> contract_;
  LayerNorm<P, D> output_norm_;
  Dropout dropout_;
};

}  // namespace detail::mpnet

/// The encoder of MPNet (Song and others, 2020), with the parameter names of `transformers`. It has no pooler, which
/// no head uses. The layers in `config.wide_layers` work in the policy Wide.
///
/// For the embedding that all-mpnet-base-v2 was trained to give, take `normalize(mean_pool(model(batch)))`.
template <class P, class D = Cpu, class Wide = P>
class Mpnet {
 public:
  explicit Mpnet(const MpnetConfig& config)
      : config_(config),
        words_(config.vocabulary, config.width, {.initializer = detail::mpnet::initializer(config)}),
        positions_(config.positions, config.width, {.initializer = detail::mpnet::initializer(config)}),
        norm_(config.width, {.epsilon = config.layer_norm_epsilon}),
        biases_(MpnetConfig::buckets, config.heads, {.initializer = detail::mpnet::initializer(config)}),
        layers_(config.layers, config.wide_layers, config) {}

  /// The output for each token: [tokens, width], as sequences.
  Activation<P, D> operator()(const TokenBatch<D>& batch) const {
    detail::require_length(batch.longest(), config_.max_tokens());
    const auto places = positions_(detail::positions_after_padding(batch, MpnetConfig::padding_id));
    const auto tokens = dropout(norm_(words_(batch.ids()), places), config_.dropout);
    return layers_(tokens, biases_(Indices<D>(batch.context(), detail::mpnet::distance_buckets())));
  }

  const MpnetConfig& config() const { return config_; }

  void visit(auto&& f) {
    f("embeddings.word_embeddings", words_);
    f("embeddings.position_embeddings", positions_);
    f("embeddings.LayerNorm", norm_);
    f("encoder.relative_attention_bias", biases_);
    f("encoder.layer", layers_);
  }

 private:
  MpnetConfig config_;
  Embedding<P, D> words_;
  Embedding<P, D> positions_;
  LayerNorm<P, D> norm_;
  Embedding<P, D> biases_;
  LayerStack<detail::mpnet::Layer, P, D, Wide> layers_;
};

/// The encoder under the sequence classification head of `transformers`, with an output for each of `config.labels`.
template <class P, class D = Cpu, class Wide = P>
class MpnetClassifier {
 public:
  explicit MpnetClassifier(const MpnetConfig& config)
      : encoder(config),
        hidden_(config.width, config.width,
                {.activation = Nonlinearity::tanh, .initializer = detail::mpnet::initializer(config)}),
        classifier_(config.width, detail::label_count("MpnetClassifier", config.labels, config.problem),
                    {.initializer = detail::mpnet::initializer(config)}) {}

  /// Logits [sequences, labels].
  Activation<P, D> operator()(const TokenBatch<D>& batch) const { return classifier_(features(batch)); }

  /// The last layer, and its input [sequences, width].
  const Linear<P, D>& output() const { return classifier_; }
  Activation<P, D> features(const TokenBatch<D>& batch) const {
    return dropout(hidden_(dropout(first_token(encoder(batch)), config().dropout)), config().dropout);
  }

  const MpnetConfig& config() const { return encoder.config(); }

  void visit(auto&& f) {
    f("mpnet", encoder);
    f("classifier.dense", hidden_);
    f("classifier.out_proj", classifier_);
  }

  Mpnet<P, D, Wide> encoder;

 private:
  Linear<P, D> hidden_;
  Linear<P, D> classifier_;
};

/// The encoder under the question answering head of `transformers`.
template <class P, class D = Cpu, class Wide = P>
class MpnetAnswerer {
 public:
  using Logits = SpanLogits<P, D>;

  explicit MpnetAnswerer(const MpnetConfig& config)
      : encoder(config),
        spans_(detail::span_head_of("MpnetAnswerer", config.span_head), config.width,
               detail::mpnet::initializer(config)) {}

  Logits operator()(const TokenBatch<D>& batch) const { return spans_(encoder(batch), &first_token<P, D>); }

  const MpnetConfig& config() const { return encoder.config(); }

  void visit(auto&& f) {
    f("mpnet", encoder);
    f("", spans_);
  }

  Mpnet<P, D, Wide> encoder;

 private:
  detail::SpanLayers<P, D> spans_;
};

}  // namespace halfstep
