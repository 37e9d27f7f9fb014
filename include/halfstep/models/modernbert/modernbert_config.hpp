#pragma once

#include <halfstep/models/text/text_config.hpp>

namespace halfstep {

template <class P, class D, class Wide>
class ModernBert;
template <class P, class D, class Wide>
class ModernBertClassifier;
template <class P, class D, class Wide>
class ModernBertAnswerer;
namespace detail::modernbert {
template <class P, class D>
class Head;
}

/// The defaults are ModernBERT-base's.
struct ModernBertConfig : TextConfig {
  static constexpr std::array model_types{"modernbert"};
  template <class P, class D, class Wide>
  using Encoder = ModernBert<P, D, Wide>;
  template <class P, class D, class Wide>
  using Classifier = ModernBertClassifier<P, D, Wide>;
  template <class P, class D, class Wide>
  using Answerer = ModernBertAnswerer<P, D, Wide>;
  /// What a TokenClassifier has between the encoder and its last layer.
  template <class P, class D>
  using TokenHead = detail::modernbert::Head<P, D>;

  Index vocabulary = 50368;
  Index width = 768;
  Index layers = 22;
  Index heads = 12;
  Index feed_forward = 1152;
  /// The longest sequence.
  Index positions = 8192;
  /// The first of every so many layers attends to all tokens. The others see `window` tokens to either side.
  Index global_every = 3;
  Index window = 64;
  double global_rope_base = 160000;
  double local_rope_base = 10000;
  std::optional<Index> padding_id = 50283;
  Nonlinearity activation = Nonlinearity::gelu;
  Nonlinearity classifier_activation = Nonlinearity::gelu;
  /// Whether a classifier reads the mean of the tokens, or else the first.
  bool mean_pooling = true;
  bool norm_bias = false;
  bool attention_bias = false;
  bool feed_forward_bias = false;
  /// Of the head's hidden layer. Its last one always has a bias.
  bool classifier_bias = false;
  double layer_norm_epsilon = 1e-5;
  double embedding_dropout = 0;
  double attention_dropout = 0;
  double feed_forward_dropout = 0;
  double classifier_dropout = 0;
  double initializer_range = 0.02;
  /// A power of two that the residual stream is kept multiplied by. It is not saved. 0 takes 1/8 in fp16, and else 1.
  double residual_scale = 0;

  void visit_settings(ConfigFile& file);
  TextModelInfo describe() const;
};

}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_TEXT
#include <halfstep/models/modernbert/modernbert_config.ipp>
#endif
