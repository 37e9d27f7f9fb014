#pragma once

#include <halfstep/models/bert_config.hpp>
#include <halfstep/nn/attention.hpp>
#include <halfstep/nn/embedding.hpp>
#include <halfstep/nn/layer_norm.hpp>
#include <halfstep/ops/arithmetic.hpp>
#include <halfstep/ops/token_batch.hpp>

#include <optional>
#include <utility>
#include <vector>

namespace halfstep {
namespace detail {

inline LinearOptions dense_options(const BertConfig& config, Nonlinearity activation = Nonlinearity::none) {
  return {.activation = activation, .initializer = init::truncated_normal(config.initializer_range)};
}

template <class P, class D>
class BertEmbeddings {
 public:
  explicit BertEmbeddings(const BertConfig& config)
      : words_(table(config, config.vocabulary)),
        positions_(table(config, config.positions)),
        norm_(config.width, {config.layer_norm_epsilon}),
        dropout_(config.dropout) {
    if (family_of(config).token_types) types_ = table(config, config.token_types);
  }

  Activation<P, D> operator()(const TokenBatch<D>& batch) const {
    const Index limit = positions_.weight.shape()[0];
    require(batch.longest() <= limit, "the model has ", limit, " positions, but a sequence has ", batch.longest(),
            " tokens");
    auto place = positions_(batch.positions());
    if (types_) place = place + (*types_)(batch.type_ids());
    return dropout_(norm_(words_(batch.ids()), place));
  }

  void visit(auto&& f) {
    f("word_embeddings", words_), f("position_embeddings", positions_), f("token_type_embeddings", types_),
        f("LayerNorm", norm_);
  }

 private:
  static Embedding<P, D> table(const BertConfig& config, Index rows) {
    return {rows, config.width, {init::truncated_normal(config.initializer_range)}};
  }

  Embedding<P, D> words_, positions_;
  std::optional<Embedding<P, D>> types_;
  LayerNorm<P, D> norm_;
  Dropout dropout_;
};

template <class P, class D>
class BertLayer {
 public:
  explicit BertLayer(const BertConfig& config)
      : family_(&family_of(config)),
        attention_(config.width, config.heads, {config.attention_dropout, dense_options(config).initializer}),
        attention_norm_(config.width, {config.layer_norm_epsilon}),
        output_norm_(config.width, {config.layer_norm_epsilon}),
        expand_(config.width, config.feed_forward, dense_options(config, config.activation)),
        contract_(config.feed_forward, config.width, dense_options(config)),
        after_attention_(family_->dropout_after_attention ? config.dropout : 0),
        dropout_(config.dropout) {}

  /// The outputs for `tokens`, which are all or some of `source`.
  Activation<P, D> operator()(const Activation<P, D>& tokens, const Activation<P, D>& source) const {
    const auto mixed = attention_norm_(attention_(tokens, source), tokens, after_attention_);
    return output_norm_(contract_(expand_(mixed)), mixed, dropout_);
  }

  void visit(auto&& f) {
    f(family_->query, attention_.query), f(family_->key, attention_.key), f(family_->value, attention_.value);
    f(family_->attention_output, attention_.output), f(family_->attention_norm, attention_norm_);
    f(family_->expand, expand_), f(family_->contract, contract_), f(family_->output_norm, output_norm_);
  }

 private:
  const Family* family_;
  MultiHeadAttention<P, D> attention_;
  LayerNorm<P, D> attention_norm_, output_norm_;
  Linear<P, D> expand_, contract_;
  Dropout after_attention_, dropout_;
};

}  // namespace detail

/// The encoder of BERT or DistilBERT, with the parameter names of `transformers`.
template <class P, class D = Cpu>
class Bert {
 public:
  explicit Bert(const BertConfig& config) : config_(config), embeddings_(config) {
    detail::require(config.layers > 0, "Bert: needs at least one layer, but has ", config.layers);
    for (Index i = 0; i < config.layers; ++i) layers_.emplace_back(config);
    if (detail::family_of(config).pooler)
      pooler_.emplace(config.width, config.width, detail::dense_options(config, Nonlinearity::tanh));
  }

  /// The last layer's output for each token: [tokens, width], as sequences.
  Activation<P, D> operator()(const TokenBatch<D>& batch) const { return lowest_layers(batch, layers_.size()); }

  /// The embeddings, then each layer's output.
  std::vector<Activation<P, D>> hidden_states(const TokenBatch<D>& batch) const {
    std::vector<Activation<P, D>> states{embeddings_(batch)};
    for (const auto& layer : layers_) states.push_back(layer(states.back(), states.back()));
    return states;
  }

  /// Each sequence's first token, through BERT's pooler; DistilBERT has none.
  Activation<P, D> pool(const Activation<P, D>& tokens) const {
    return pooler_ ? (*pooler_)(first_token(tokens)) : first_token(tokens);
  }

  /// The same as pool((*this)(batch)), but the last layer computes only the tokens that are pooled.
  Activation<P, D> pooled(const TokenBatch<D>& batch) const {
    const auto source = lowest_layers(batch, layers_.size() - 1);
    return pool(layers_.back()(as_sequences(first_token(source), std::vector<int>(batch.size(), 1)), source));
  }

  const BertConfig& config() const { return config_; }

  void visit(auto&& f) {
    f("embeddings", embeddings_), f(detail::family_of(config_).layers, layers_), f("pooler.dense", pooler_);
  }

 private:
  Activation<P, D> lowest_layers(const TokenBatch<D>& batch, std::size_t count) const {
    auto x = embeddings_(batch);
    for (std::size_t i = 0; i < count; ++i) x = layers_[i](x, x);
    return x;
  }

  BertConfig config_;
  detail::BertEmbeddings<P, D> embeddings_;
  std::vector<detail::BertLayer<P, D>> layers_;
  std::optional<Linear<P, D>> pooler_;
};

/// The encoder under the sequence classification head of `transformers`, with a class for each of `config.labels`.
template <class P, class D = Cpu>
class BertClassifier {
 public:
  explicit BertClassifier(const BertConfig& config)
      : encoder(config),
        dropout_(config.classifier_dropout),
        classifier_(config.width, std::ssize(config.labels), detail::dense_options(config)) {
    detail::require(!config.labels.empty(), "BertClassifier: the configuration names no labels");
    if (!detail::family_of(config).pooler)
      hidden_.emplace(config.width, config.width, detail::dense_options(config, Nonlinearity::relu));
  }

  /// Logits [sequences, classes].
  Activation<P, D> operator()(const TokenBatch<D>& batch) const {
    const auto pooled = encoder.pooled(batch);
    return classifier_(dropout_(hidden_ ? (*hidden_)(pooled) : pooled));
  }

  const BertConfig& config() const { return encoder.config(); }

  void visit(auto&& f) {
    f(detail::family_of(config()).model_type, encoder), f("pre_classifier", hidden_), f("classifier", classifier_);
  }

  Bert<P, D> encoder;

 private:
  std::optional<Linear<P, D>> hidden_;
  Dropout dropout_;
  Linear<P, D> classifier_;
};

}  // namespace halfstep
