#pragma once

#include <halfstep/models/layer_stack.hpp>
#include <halfstep/models/llama/llama_config.hpp>
#include <halfstep/models/text/heads.hpp>
#include <halfstep/models/text/residual_scale.hpp>
#include <halfstep/nn/attention.hpp>
#include <halfstep/nn/embedding.hpp>
#include <halfstep/nn/rms_norm.hpp>
#include <halfstep/ops/gated.hpp>
#include <halfstep/ops/linear_cross_entropy.hpp>
#include <halfstep/ops/token_batch.hpp>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace halfstep {
namespace detail::llama {

inline Initializer initializer(const LlamaConfig& config) { return init::normal(config.initializer_range); }

/// The last norm's outputs are large, so a head at the layers' deviation would start out sure of its noise.
inline Initializer head_initializer(const LlamaConfig& config) {
  return init::normal(1 / static_cast<double>(config.width));
}

inline RotaryOptions rotary_options(const LlamaConfig& config) {
  RotaryOptions options{.base = config.rope_base};
  if (!config.rope_scaling) return options;
  const RopeScaling& scaling = *config.rope_scaling;
  const Index size = head_size(config);
  for (Index i = 0; i < size; i += 2) {
    const double frequency = std::pow(config.rope_base, -static_cast<double>(i) / static_cast<double>(size));
    const double turns = static_cast<double>(scaling.original_positions) * frequency / (2 * std::numbers::pi);
    const double kept = std::clamp((turns - scaling.low) / (scaling.high - scaling.low), 0.0, 1.0);
    options.frequencies.push_back(frequency * (kept + (1 - kept) / scaling.factor));
  }
  return options;
}

inline MultiHeadAttentionOptions attention_options(const LlamaConfig& config) {
  return {.dropout = config.attention_dropout,
          .initializer = initializer(config),
          .key_heads = config.key_heads,
          .head_size = config.head_size,
          .bias = config.attention_bias,
          .causal = true,
          .rotary = rotary_options(config)};
}

inline LinearOptions feed_forward_options(const LlamaConfig& config) {
  return {.bias = config.feed_forward_bias, .initializer = initializer(config)};
}

inline RmsNormOptions norm_options(const LlamaConfig& config) {
  return {.epsilon = scaled_epsilon(config.norm_epsilon, config.residual_scale)};
}

/// Each sequence's last token that is not padding, or else its first, as rows of the batch.
inline std::vector<Index> last_real_tokens(const std::vector<std::int32_t>& ids,
                                           const std::vector<std::int32_t>& lengths, std::optional<Index> padding_id) {
  std::vector<Index> rows;
  Index first = 0;
  for (const std::int32_t length : lengths) {
    require(length > 0, "LlamaClassifier: sequence ", rows.size(), " is empty");
    Index last = first + length - 1;
    while (last > first && ids[last] == padding_id) --last;
    rows.push_back(last);
    first += length;
  }
  return rows;
}

/// What each token is to predict: the next one's label, or nothing at a sequence's end.
inline std::vector<Index> next_labels(const std::vector<std::int32_t>& labels,
                                      const std::vector<std::int32_t>& lengths) {
  std::vector<Index> next;
  auto first = labels.begin();
  for (const std::int32_t length : lengths) {
    if (length == 0) continue;
    next.insert(next.end(), first + 1, first + length);
    next.push_back(CrossEntropyOptions().ignore_label);
    first += length;
  }
  return next;
}

template <class P, class D>
class Layer {
 public:
  Layer(const LlamaConfig& config, Index /*number*/)
      : attention_norm_(config.width, norm_options(config)),
        attention_(config.width, config.heads, attention_options(config)),
        feed_forward_norm_(config.width, norm_options(config)),
        gate_(config.width, config.feed_forward, feed_forward_options(config)),
        expand_(config.width, config.feed_forward, feed_forward_options(config)),
        contract_(config.feed_forward, config.width, feed_forward_options(config)),
        activation_(config.activation),
        scale_(config.residual_scale) {}

  Activation<P, D> operator()(const Activation<P, D>& x) const {
    const auto stream = x + scaled(attention_(attention_norm_(x)), scale_);
    const auto normal = feed_forward_norm_(stream);
    const auto gate = gate_(normal);
    return stream + scaled_projection(contract_, gated(gate, expand_(normal), activation_), scale_);
  }

  void visit(auto&& f) {
    f("input_layernorm", attention_norm_);
    f("self_attn.q_proj", attention_.query);
    f("self_attn.k_proj", attention_.key);
    f("self_attn.v_proj", attention_.value);
    f("self_attn.o_proj", attention_.output);
    f("post_attention_layernorm", feed_forward_norm_);
    f("mlp.gate_proj", gate_);
    f("mlp.up_proj", expand_);
    f("mlp.down_proj", contract_);
  }

 private:
  RmsNorm<P, D> attention_norm_;
  MultiHeadAttention<P, D> attention_;
  RmsNorm<P, D> feed_forward_norm_;
  Linear<P, D> gate_;
  Linear<P, D> expand_;
  Linear<P, D> contract_;
  Nonlinearity activation_;
  double scale_;
};

}  // namespace detail::llama

/// The decoder of Llama and of the models that share its architecture, with the parameter names of `transformers`.
/// The layers in `config.wide_layers` work in the policy Wide.
///
/// A few features of SmolLM2-135M's residual stream reach 20,000, and fp16 ends at 65,504. So in fp16 the stream is
/// kept divided by 8, which the norms undo; see `LlamaConfig::residual_scale`.
template <class P, class D = Cpu, class Wide = P>
class Llama {
 public:
  explicit Llama(const LlamaConfig& config)
      : config_(detail::with_residual_scale<P>(config)),
        words_(config.vocabulary, config.width, {.initializer = detail::llama::initializer(config)}),
        layers_(config.layers, config.wide_layers, config_),
        norm_(config.width, detail::llama::norm_options(config_)) {}

  /// The output for each token: [tokens, width], as sequences.
  Activation<P, D> operator()(const TokenBatch<D>& batch) const {
    detail::require_length(batch.longest(), config_.positions);
    return norm_(layers_(detail::scaled(words_(batch.ids()), config_.residual_scale)));
  }

  /// The table of embeddings, [vocabulary, width].
  const Parameter<P, D>& table() const { return words_.weight; }

  const LlamaConfig& config() const { return config_; }

  void visit(auto&& f) {
    f("embed_tokens", words_);
    f("layers", layers_);
    f("norm", norm_);
  }

 private:
  LlamaConfig config_;
  Embedding<P, D> words_;
  LayerStack<detail::llama::Layer, P, D, Wide> layers_;
  RmsNorm<P, D> norm_;
};

/// The decoder under the sequence classification head of `transformers`, with an output for each of `config.labels`.
///
/// It reads each sequence's last token that is not `config.padding_id`. A model without a padding token takes its
/// `eos_token_id` and saves that, so that `transformers` can classify batches. SmolLM2's tokenizer adds no tokens, so a
/// pair's texts follow each other directly, and the task and `TextClassifier` give an empty text one token of padding.
///
/// The head has no bias, as in `transformers`. So a regression learns its targets' mean from the features; subtract a
/// mean that is large beside their spread.
template <class P, class D = Cpu, class Wide = P>
class LlamaClassifier {
 public:
  explicit LlamaClassifier(const LlamaConfig& config)
      : decoder(config),
        score_(config.width, detail::label_count("LlamaClassifier", config.labels, config.problem),
               {.bias = false, .initializer = detail::llama::head_initializer(config)}) {}

  /// Logits [sequences, labels].
  Activation<P, D> operator()(const TokenBatch<D>& batch) const { return score_(features(batch)); }

  /// The last layer, and its input [sequences, width].
  const Linear<P, D>& output() const { return score_; }
  Activation<P, D> features(const TokenBatch<D>& batch) const {
    const auto tokens = decoder(batch);
    const auto rows = detail::llama::last_real_tokens(batch.ids().values(), tokens.lengths(), config().padding_id);
    return gather(tokens, Indices<D>(batch.context(), rows));
  }

  const LlamaConfig& config() const { return decoder.config(); }

  void visit(auto&& f) {
    f("model", decoder);
    f("score", score_);
  }

  Llama<P, D, Wide> decoder;

 private:
  Linear<P, D> score_;
};

/// The decoder under the question answering head of `transformers`.
template <class P, class D = Cpu, class Wide = P>
class LlamaAnswerer {
 public:
  using Logits = SpanLogits<P, D>;

  explicit LlamaAnswerer(const LlamaConfig& config)
      : decoder(config),
        spans_(detail::span_head_of("LlamaAnswerer", config.span_head), config.width,
               detail::llama::head_initializer(config)) {}

  Logits operator()(const TokenBatch<D>& batch) const { return spans_(decoder(batch), &last_token<P, D>); }

  const LlamaConfig& config() const { return decoder.config(); }

  void visit(auto&& f) {
    f("transformer", decoder);
    f("", spans_);
  }

  Llama<P, D, Wide> decoder;

 private:
  detail::SpanLayers<P, D> spans_;
};

/// The decoder under its head for the next token.
template <class P, class D = Cpu, class Wide = P>
class LlamaLanguageModel {
 public:
  explicit LlamaLanguageModel(const LlamaConfig& config) : decoder(config) {
    if (!config.tied_head) head_.emplace(Shape{config.vocabulary, config.width}, detail::llama::initializer(config));
  }

  /// Logits [tokens, vocabulary] for what follows each token, as sequences.
  Activation<P, D> operator()(const TokenBatch<D>& batch) const { return linear(decoder(batch), head()); }

  /// The cross-entropy of every token but each sequence's first, without ever holding all logits. `labels`, if given,
  /// has an entry for each token of the batch, end to end: its id, or -100 for one that is not to be learnt, such as a
  /// prompt's.
  Loss<D> next_token_loss(const TokenBatch<D>& batch, const std::vector<std::int32_t>& labels = {}) const {
    detail::require(labels.empty() || std::ssize(labels) == batch.tokens(), "next_token_loss: the batch has ",
                    batch.tokens(), " tokens, but there are ", labels.size(), " labels");
    const auto tokens = decoder(batch);
    const Indices<D> ids = batch.ids();
    return linear_cross_entropy(tokens, head(),
                                detail::llama::next_labels(labels.empty() ? ids.values() : labels, tokens.lengths()));
  }

  const LlamaConfig& config() const { return decoder.config(); }

  void visit(auto&& f) {
    f("model", decoder);
    f("lm_head.weight", head_);
  }

  Llama<P, D, Wide> decoder;

 private:
  const Parameter<P, D>& head() const { return head_ ? *head_ : decoder.table(); }

  std::optional<Parameter<P, D>> head_;
};

}  // namespace halfstep
