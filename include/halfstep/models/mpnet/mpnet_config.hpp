#pragma once

#include <halfstep/models/text/text_config.hpp>

namespace halfstep {

template <class P, class D, class Wide>
class Mpnet;
template <class P, class D, class Wide>
class MpnetClassifier;
template <class P, class D, class Wide>
class MpnetAnswerer;

/// The defaults are all-mpnet-base-v2's.
struct MpnetConfig : TextConfig {
  static constexpr std::array model_types{"mpnet"};
  template <class P, class D, class Wide>
  using Encoder = Mpnet<P, D, Wide>;
  template <class P, class D, class Wide>
  using Classifier = MpnetClassifier<P, D, Wide>;
  template <class P, class D, class Wide>
  using Answerer = MpnetAnswerer<P, D, Wide>;

  /// `transformers` computes with these two, whatever a file says.
  static constexpr std::int32_t padding_id = 1;
  static constexpr Index buckets = 32;

  Index vocabulary = 30527;
  Index width = 768;
  Index layers = 12;
  Index heads = 12;
  Index feed_forward = 3072;
  /// Tokens take those after `padding_id`.
  Index positions = 514;
  Nonlinearity activation = Nonlinearity::gelu;
  double layer_norm_epsilon = 1e-5;
  double dropout = 0.1;
  double attention_dropout = 0.1;
  double initializer_range = 0.02;

  /// The longest sequence that the model takes.
  Index max_tokens() const { return positions - padding_id - 1; }
  void visit_settings(ConfigFile& file);
  TextModelInfo describe() const;
};

}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_TEXT
#include <halfstep/models/mpnet/mpnet_config.ipp>
#endif
