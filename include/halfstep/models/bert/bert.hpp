#pragma once

#include <halfstep/autograd/recompute.hpp>
#include <halfstep/autograd/walk.hpp>
#include <halfstep/models/bert/bert_layers.hpp>
#include <halfstep/models/either_policy.hpp>
#include <halfstep/models/text/heads.hpp>

#include <optional>
#include <utility>
#include <vector>

namespace halfstep {

/// For `Bert`. RoBERTa's head uses an encoder without the pooler.
struct BertOptions {
  /// Whether to have the dense layer that `pool` applies. DistilBERT and XLNet never have it.
  bool pooler = true;
};

/// The encoder of BERT, DistilBERT, RoBERTa, XLM-R or XLNet, with the parameter names of `transformers`.
/// The layers in `config.wide_layers` work in the policy Wide.
///
/// Batches are never padded, so if a text spells out the padding token, that is trained like any other; `transformers`
/// would leave its rows alone. XLNet's dropout on the encoding of distances draws one mask for a whole batch, so that
/// each layer projects it once. Its `mask_emb` is kept, frozen.
template <class P, class D = Cpu, class Wide = P>
class Bert {
 public:
  explicit Bert(const BertConfig& config, const BertOptions& options = {}) : config_(config), embeddings_(config) {
    detail::require(config.layers > 0, "Bert: needs at least one layer, but has ", config.layers);
    for (const bool wide : detail::wide_among<P, Wide>(config.wide_layers, config.layers))
      layers_.emplace_back(wide, config);
    if (options.pooler && detail::family_of(config).pooler)
      pooler_.emplace(config.width, config.width, detail::dense_options(config, Nonlinearity::tanh));
  }

  /// The last layer's output for each token: [tokens, width], as sequences.
  Activation<P, D> operator()(const TokenBatch<D>& batch) const {
    const auto relations = relations_in(batch);
    return finish(lowest_layers(batch, relations, layers_.size()));
  }

  /// The embeddings, then each layer's output.
  std::vector<Activation<P, D>> hidden_states(const TokenBatch<D>& batch) const {
    const auto relations = relations_in(batch);
    std::vector<Activation<P, D>> states{embeddings_(batch)};
    for (const auto& layer : layers_) states.push_back(through(layer, states.back(), relations));
    return states;
  }

  /// Each sequence's first token, or XLNet's last, through the pooler if there is one.
  Activation<P, D> pool(const Activation<P, D>& tokens) const {
    return pooler_ ? (*pooler_)(summary_token(tokens)) : summary_token(tokens);
  }

  /// pool((*this)(batch)), but the last layer computes only the tokens that are pooled.
  Activation<P, D> pooled(const TokenBatch<D>& batch) const {
    const auto relations = relations_in(batch);
    const auto source = lowest_layers(batch, relations, layers_.size() - 1);
    const auto tokens = as_sequences(summary_token(source), std::vector<int>(batch.size(), 1));
    return pool(finish(layers_.back()(tokens, source, relations)));
  }

  const BertConfig& config() const { return config_; }

  void visit(auto&& f) {
    const detail::LayerNames& names = detail::family_of(config_).names;
    f(names.embeddings, embeddings_), f(names.layers, layers_), f("pooler.dense", pooler_);
  }

 private:
  using Layer = detail::EitherPolicy<detail::BertLayer, P, D, Wide>;
  using Relations = std::optional<detail::TokenRelations<P, D>>;

  bool relative() const { return detail::family_of(config_).relative; }

  Relations relations_in(const TokenBatch<D>& batch) const {
    detail::require_length(batch.longest(), config_.max_tokens());
    if (!relative()) return std::nullopt;
    return {{distance_encoding<P>(batch.context(), batch.longest(), config_.width, config_.dropout), batch.type_ids()}};
  }

  Activation<P, D> through(const Layer& layer, const Activation<P, D>& x, const Relations& relations) const {
    const auto block = [&layer](const Activation<P, D>& tokens, const Relations& known) {
      return layer(tokens, tokens, known);
    };
    return recompute_if_needed(block, x, relations);
  }

  Activation<P, D> lowest_layers(const TokenBatch<D>& batch, const Relations& relations, std::size_t count) const {
    auto x = embeddings_(batch);
    for (std::size_t i = 0; i < count; ++i) x = through(layers_[i], x, relations);
    return x;
  }

  Activation<P, D> finish(const Activation<P, D>& x) const { return relative() ? dropout(x, config_.dropout) : x; }
  Activation<P, D> summary_token(const Activation<P, D>& x) const {
    return relative() ? last_token(x) : first_token(x);
  }

  BertConfig config_;
  detail::BertEmbeddings<P, D> embeddings_;
  std::vector<Layer> layers_;
  std::optional<Linear<P, D>> pooler_;
};

template <class P, class D, class Q>
struct detail::VisitorFor<Bert<P, D, Q>> : std::type_identity<detail::TwoPolicyVisitor<P, Q, D>> {};

/// The encoder under the sequence classification head of `transformers`, with an output for each of `config.labels`.
template <class P, class D = Cpu, class Wide = P>
class BertClassifier {
 public:
  explicit BertClassifier(const BertConfig& config)
      : encoder(config, {.pooler = detail::family_of(config).head.hidden == nullptr}),
        dropout_(config.classifier_dropout),
        classifier_(config.width, detail::label_count("BertClassifier", config.labels, config.problem),
                    detail::dense_options(config)) {
    if (head().hidden) hidden_.emplace(config.width, config.width, detail::dense_options(config, head().activation));
  }

  /// Logits [sequences, labels].
  Activation<P, D> operator()(const TokenBatch<D>& batch) const { return classifier_(features(batch)); }

  /// The last layer, and its input [sequences, width].
  const Linear<P, D>& output() const { return classifier_; }
  Activation<P, D> features(const TokenBatch<D>& batch) const {
    auto x = encoder.pooled(batch);
    if (hidden_) x = (*hidden_)(head().dropout_before_hidden ? dropout_(x) : x);
    return dropout_(x);
  }

  const BertConfig& config() const { return encoder.config(); }

  void visit(auto&& f) {
    f(detail::family_of(config()).prefix, encoder);
    if (hidden_) f(head().hidden, hidden_);
    f(head().output, classifier_);
  }

  Bert<P, D, Wide> encoder;

 private:
  const detail::HeadLayout& head() const { return detail::family_of(config()).head; }

  std::optional<Linear<P, D>> hidden_;
  Dropout dropout_;
  Linear<P, D> classifier_;
};

/// The encoder under the question answering head of `transformers`, and under a second one if `config.span_head` names
/// answer types.
///
/// Train it with `position_cross_entropy`. `answer_types` and `may_abstain` are saved in config.json under those names,
/// and `transformers` ignores the head for types. XLNet's span head is that of `XLNetForQuestionAnsweringSimple`.
template <class P, class D = Cpu, class Wide = P>
class BertAnswerer {
 public:
  using Logits = SpanLogits<P, D>;

  explicit BertAnswerer(const BertConfig& config)
      : encoder(config, {.pooler = false}),
        head_(detail::span_head_of("BertAnswerer", config.span_head), config.width,
              detail::dense_options(config).initializer) {}

  Logits operator()(const TokenBatch<D>& batch) const {
    return head_(encoder(batch), [&](const Activation<P, D>& tokens) { return encoder.pool(tokens); });
  }

  const BertConfig& config() const { return encoder.config(); }

  void visit(auto&& f) {
    f(detail::family_of(config()).prefix, encoder);
    f("", head_);
  }

  Bert<P, D, Wide> encoder;

 private:
  detail::SpanLayers<P, D> head_;
};

}  // namespace halfstep
