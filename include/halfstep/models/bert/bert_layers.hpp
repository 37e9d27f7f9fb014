#pragma once

#include <halfstep/models/bert/bert_config.hpp>
#include <halfstep/models/text/positions.hpp>
#include <halfstep/nn/embedding.hpp>
#include <halfstep/nn/layer_norm.hpp>
#include <halfstep/nn/relative_attention.hpp>
#include <halfstep/ops/arithmetic.hpp>
#include <halfstep/ops/token_batch.hpp>

#include <optional>
#include <vector>

// The parts of the one encoder that all families share.
namespace halfstep::detail {

inline LinearOptions dense_options(const BertConfig& config, Nonlinearity activation = Nonlinearity::none) {
  return {.activation = activation, .initializer = init::truncated_normal(config.initializer_range)};
}

template <class P, class D>
class BertEmbeddings {
 public:
  explicit BertEmbeddings(const BertConfig& config)
      : names_(&family_of(config).names), words_(table(config, config.vocabulary)), dropout_(config.dropout) {
    const Family& family = family_of(config);
    if (family.relative) {
      mask_.emplace(Shape{1, 1, config.width}, init::truncated_normal(config.initializer_range)).set_frozen(true);
      return;
    }
    positions_ = table(config, config.positions);
    norm_.emplace(config.width, LayerNormOptions{config.layer_norm_epsilon});
    if (family.token_types) types_ = table(config, config.token_types);
    if (!family.positions_follow_padding) return;
    require(config.padding_id >= 0 && config.max_tokens() > 0, "Bert: the padding id ", config.padding_id,
            " leaves none of the ", config.positions, " positions");
    padding_id_ = static_cast<std::int32_t>(config.padding_id);
  }

  Activation<P, D> operator()(const TokenBatch<D>& batch) const {
    if (!positions_) return dropout_(words_(batch.ids()));
    auto place = (*positions_)(positions_of(batch));
    if (types_) place = place + (*types_)(batch.type_ids());
    return dropout_((*norm_)(words_(batch.ids()), place));
  }

  void visit(auto&& f) {
    f(names_->words, words_), f("position_embeddings", positions_), f("token_type_embeddings", types_);
    f("LayerNorm", norm_), f("mask_emb", mask_);
  }

 private:
  static Embedding<P, D> table(const BertConfig& config, Index rows) {
    return {rows, config.width, {init::truncated_normal(config.initializer_range)}};
  }

  Indices<D> positions_of(const TokenBatch<D>& batch) const {
    return padding_id_ ? positions_after_padding(batch, *padding_id_) : batch.positions();
  }

  const LayerNames* names_;
  Embedding<P, D> words_;
  std::optional<Embedding<P, D>> positions_, types_;
  std::optional<LayerNorm<P, D>> norm_;
  std::optional<Parameter<P, D>> mask_;  // Only XLNet's pre-training uses it, but its files must have it.
  Dropout dropout_;
  std::optional<std::int32_t> padding_id_;  // If the positions depend on it.
};

/// What relative attention knows about a batch, the same for each layer.
template <class P, class D>
struct TokenRelations {
  Activation<P, D> distances;
  Indices<D> segments;
};

template <class Q, class P, class D>
std::optional<TokenRelations<Q, D>> in_policy(const std::optional<TokenRelations<P, D>>& relations) {
  if (!relations) return std::nullopt;
  return {{cast<Q>(relations->distances), relations->segments}};
}

template <class P, class D>
class BertLayer {
 public:
  explicit BertLayer(const BertConfig& config)
      : names_(&family_of(config).names),
        attention_norm_(config.width, {config.layer_norm_epsilon}),
        output_norm_(config.width, {config.layer_norm_epsilon}),
        expand_(config.width, config.feed_forward, dense_options(config, config.activation)),
        contract_(config.feed_forward, config.width, dense_options(config)),
        after_attention_(family_of(config).dropout_after_attention ? config.dropout : 0),
        after_expanding_(family_of(config).relative ? config.dropout : 0),
        dropout_(config.dropout) {
    const MultiHeadAttentionOptions options{config.attention_dropout, dense_options(config).initializer};
    if (family_of(config).relative) {
      relative_.emplace(config.width, config.heads, options);
    } else {
      plain_.emplace(config.width, config.heads, options);
    }
  }

  /// The outputs for `tokens`, which are all of `source` or the pooled ones.
  Activation<P, D> operator()(const Activation<P, D>& tokens, const Activation<P, D>& source,
                              const std::optional<TokenRelations<P, D>>& relations) const {
    const auto mixed = attention_norm_(
        plain_ ? (*plain_)(tokens, source) : (*relative_)(tokens, source, relations->distances, relations->segments),
        tokens, after_attention_);
    return output_norm_(contract_(after_expanding_(expand_(mixed))), mixed, dropout_);
  }

  void visit(auto&& f) {
    if (plain_) {
      f(names_->query, plain_->query), f(names_->key, plain_->key), f(names_->value, plain_->value);
      f(names_->attention_output, plain_->output);
    }
    f("rel_attn", relative_), f(names_->attention_norm, attention_norm_);
    f(names_->expand, expand_), f(names_->contract, contract_), f(names_->output_norm, output_norm_);
  }

 private:
  const LayerNames* names_;
  std::optional<MultiHeadAttention<P, D>> plain_;
  std::optional<RelativeAttention<P, D>> relative_;
  LayerNorm<P, D> attention_norm_, output_norm_;
  Linear<P, D> expand_, contract_;
  Dropout after_attention_, after_expanding_, dropout_;
};

}  // namespace halfstep::detail
