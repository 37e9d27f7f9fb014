#pragma once

#include <halfstep/models/text/text_config.hpp>

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace halfstep {

/// The models that `Bert` can be.
enum class Architecture { bert, distilbert, roberta, xlm_roberta, xlnet };

template <class P, class D, class Wide>
class Bert;
template <class P, class D, class Wide>
class BertClassifier;
template <class P, class D, class Wide>
class BertAnswerer;

/// The defaults are BERT-base's.
struct BertConfig {
  /// In the order of Architecture.
  static constexpr std::array model_types{"bert", "distilbert", "roberta", "xlm-roberta", "xlnet"};
  template <class P, class D, class Wide>
  using Encoder = Bert<P, D, Wide>;
  template <class P, class D, class Wide>
  using Classifier = BertClassifier<P, D, Wide>;
  template <class P, class D, class Wide>
  using Answerer = BertAnswerer<P, D, Wide>;

  Architecture architecture = Architecture::bert;
  Index vocabulary = 30522;
  Index width = 768;
  Index layers = 12;
  Index heads = 12;
  Index feed_forward = 3072;
  /// XLNet has no table of them; for it, this only limits the length, and is not saved.
  Index positions = 512;
  /// DistilBERT and XLNet have no table of them, whatever this says.
  Index token_types = 2;
  /// RoBERTa and XLM-R number their positions from the one after this.
  Index padding_id = 0;
  Nonlinearity activation = Nonlinearity::gelu;
  double layer_norm_epsilon = 1e-12;
  double dropout = 0.1;
  double attention_dropout = 0.1;
  double classifier_dropout = 0.1;
  double initializer_range = 0.02;
  /// The rest are as in TextConfig.
  std::vector<std::string> labels{};
  Problem problem = Problem::single_label;
  std::optional<SpanHead> span_head{};
  std::vector<Index> wide_layers{};
  Index max_length = 0;
  bool pairs = false;
  std::map<std::string, std::string> task_settings{};
  std::string transformers_version{};
  std::vector<std::string> tags{};

  /// The longest sequence that the model takes; a longer one is an error. RoBERTa's 514 positions hold 512 tokens.
  Index max_tokens() const;
  void visit_settings(ConfigFile& file);
  TextModelInfo describe() const;
};

namespace detail {

struct LayerNames {
  const char *layers, *query, *key, *value, *attention_output, *attention_norm, *expand, *contract, *output_norm;
  const char *embeddings = "embeddings", *words = "word_embeddings";
};

/// A classification head starts from the encoder's pooler, or else from a hidden layer of its own.
struct HeadLayout {
  const char *output, *hidden = nullptr;
  Nonlinearity activation = Nonlinearity::none;
  bool dropout_before_hidden = false;
};

/// All that sets an architecture apart from its relatives, down to the names in its files.
struct Family {
  Architecture architecture;
  const char *prefix, *class_name;
  LayerNames names;
  HeadLayout head;
  bool token_types = true, pooler = true, dropout_after_attention = true, positions_follow_padding = false;
  /// XLNet: attention, not the embeddings, knows positions and segments, and the last token is the one to pool.
  bool relative = false;
  const char* answerer = "ForQuestionAnswering";
};

inline constexpr LayerNames bert_names{"encoder.layer",        "attention.self.query",   "attention.self.key",
                                       "attention.self.value", "attention.output.dense", "attention.output.LayerNorm",
                                       "intermediate.dense",   "output.dense",           "output.LayerNorm"};
inline constexpr LayerNames distilbert_names{"transformer.layer", "attention.q_lin",   "attention.k_lin",
                                             "attention.v_lin",   "attention.out_lin", "sa_layer_norm",
                                             "ffn.lin1",          "ffn.lin2",          "output_layer_norm"};

inline constexpr LayerNames xlnet_names{
    "layer",      nullptr,      nullptr,         nullptr, nullptr,         "rel_attn.layer_norm",
    "ff.layer_1", "ff.layer_2", "ff.layer_norm", "",      "word_embedding"};

constexpr Family like_roberta(Architecture architecture, const char* class_name) {
  return {.architecture = architecture,
          .prefix = "roberta",
          .class_name = class_name,
          .names = bert_names,
          .head = {"classifier.out_proj", "classifier.dense", Nonlinearity::tanh, true},
          .positions_follow_padding = true};
}

inline constexpr Family families[] = {{Architecture::bert, "bert", "Bert", bert_names, {"classifier"}},
                                      {.architecture = Architecture::distilbert,
                                       .prefix = "distilbert",
                                       .class_name = "DistilBert",
                                       .names = distilbert_names,
                                       .head = {"classifier", "pre_classifier", Nonlinearity::relu},
                                       .token_types = false,
                                       .pooler = false,
                                       .dropout_after_attention = false},
                                      like_roberta(Architecture::roberta, "Roberta"),
                                      like_roberta(Architecture::xlm_roberta, "XLMRoberta"),
                                      {.architecture = Architecture::xlnet,
                                       .prefix = "transformer",
                                       .class_name = "XLNet",
                                       .names = xlnet_names,
                                       .head = {"logits_proj", "sequence_summary.summary", Nonlinearity::tanh},
                                       .token_types = false,
                                       .pooler = false,
                                       .relative = true,
                                       .answerer = "ForQuestionAnsweringSimple"}};

inline const Family& family_of(const BertConfig& config) { return families[static_cast<int>(config.architecture)]; }

}  // namespace detail

inline Index BertConfig::max_tokens() const {
  return detail::family_of(*this).positions_follow_padding ? positions - padding_id - 1 : positions;
}

}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_TEXT
#include <halfstep/models/bert/bert_config.ipp>
#endif
