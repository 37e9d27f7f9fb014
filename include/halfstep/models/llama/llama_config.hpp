#pragma once

#include <halfstep/models/text/text_config.hpp>

namespace halfstep {

template <class P, class D, class Wide>
class Llama;
template <class P, class D, class Wide>
class LlamaClassifier;
template <class P, class D, class Wide>
class LlamaAnswerer;

/// How Llama 3.1 reaches beyond the `original_positions` that it first learnt. A rotation that turns fewer than `low`
/// times in them slows by `factor`, one that turns more than `high` times stays, and those between are blended.
struct RopeScaling {
  double factor = 8;
  double low = 1;
  double high = 4;
  Index original_positions = 8192;
};

/// The defaults are SmolLM2-135M's.
struct LlamaConfig : TextConfig {
  static constexpr std::array model_types{"llama"};
  template <class P, class D, class Wide>
  using Encoder = Llama<P, D, Wide>;
  template <class P, class D, class Wide>
  using Classifier = LlamaClassifier<P, D, Wide>;
  template <class P, class D, class Wide>
  using Answerer = LlamaAnswerer<P, D, Wide>;

  Index vocabulary = 49152;
  Index width = 576;
  Index layers = 30;
  Index heads = 9;
  /// Each serves `heads / key_heads` query heads.
  Index key_heads = 3;
  /// 0 takes `width / heads`.
  Index head_size = 0;
  Index feed_forward = 1536;
  /// The longest sequence.
  Index positions = 8192;
  double rope_base = 100000;
  std::optional<RopeScaling> rope_scaling{};
  /// Whether the next token's logits come from the table of embeddings.
  bool tied_head = true;
  /// A classifier reads the last token that is not this one.
  std::optional<Index> padding_id{};
  Nonlinearity activation = Nonlinearity::silu;
  bool attention_bias = false;
  bool feed_forward_bias = false;
  double norm_epsilon = 1e-5;
  double attention_dropout = 0;
  double initializer_range = 1.0 / 24;
  /// A power of two that the residual stream is kept multiplied by. It is not saved. 0 takes 1/8 in fp16, and else 1.
  double residual_scale = 0;

  void visit_settings(ConfigFile& file);
  TextModelInfo describe() const;
};

namespace detail::llama {

inline Index head_size(const LlamaConfig& config) {
  return config.head_size > 0 ? config.head_size : config.width / most(1, config.heads);
}

}  // namespace detail::llama
}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_TEXT
#include <halfstep/models/llama/llama_config.ipp>
#endif
