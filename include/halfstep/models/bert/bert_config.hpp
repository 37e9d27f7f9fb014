#pragma once

#include <halfstep/backend/kernels/functions.hpp>
#include <halfstep/models/scores.hpp>

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace halfstep {

enum class Architecture { bert, distilbert, roberta, xlm_roberta, xlnet };

/// A head that finds the span of a passage that answers a question.
struct SpanHead {
  /// Whether it has learnt to point at the pooled token when there is no answer, as for SQuAD 2.0.
  bool may_abstain = false;
  /// If any, a second head picks one of these for each sequence.
  std::vector<std::string> answer_types{};
  double dropout = 0;

  bool operator==(const SpanHead&) const = default;
};

/// The defaults are BERT-base's.
struct BertConfig {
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
  /// The outputs' names, for a model with a classification head.
  std::vector<std::string> labels{};
  Problem problem = Problem::single_label;
  /// For a model that answers questions.
  std::optional<SpanHead> span_head{};
  /// The layers, from 0, to keep in the model's second policy. This is not saved.
  std::vector<Index> wide_layers{};
  /// The tokens that texts were cut to in training, so that inference cuts them alike. 0 if that is not known.
  Index max_length = 0;
  /// Whether it was trained on pairs of texts, and so cannot score a single one.
  bool pairs = false;
  /// Whatever else shapes the model's input or output. It is only saved and read back.
  std::map<std::string, std::string> task_settings{};
  /// The release of `transformers` whose conventions the model's files follow, if it came from there.
  std::string transformers_version{};

  /// The longest sequence that the model takes.
  Index max_tokens() const;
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
  const char *model_type, *prefix, *class_name;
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

constexpr Family like_roberta(Architecture architecture, const char* model_type, const char* class_name) {
  return {.architecture = architecture,
          .model_type = model_type,
          .prefix = "roberta",
          .class_name = class_name,
          .names = bert_names,
          .head = {"classifier.out_proj", "classifier.dense", Nonlinearity::tanh, true},
          .positions_follow_padding = true};
}

inline constexpr Family families[] = {{Architecture::bert, "bert", "bert", "Bert", bert_names, {"classifier"}},
                                      {.architecture = Architecture::distilbert,
                                       .model_type = "distilbert",
                                       .prefix = "distilbert",
                                       .class_name = "DistilBert",
                                       .names = distilbert_names,
                                       .head = {"classifier", "pre_classifier", Nonlinearity::relu},
                                       .token_types = false,
                                       .pooler = false,
                                       .dropout_after_attention = false},
                                      like_roberta(Architecture::roberta, "roberta", "Roberta"),
                                      like_roberta(Architecture::xlm_roberta, "xlm-roberta", "XLMRoberta"),
                                      {.architecture = Architecture::xlnet,
                                       .model_type = "xlnet",
                                       .prefix = "transformer",
                                       .class_name = "XLNet",
                                       .names = xlnet_names,
                                       .head = {"logits_proj", "sequence_summary.summary", Nonlinearity::tanh},
                                       .token_types = false,
                                       .pooler = false,
                                       .relative = true,
                                       .answerer = "ForQuestionAnsweringSimple"}};

inline constexpr const char *span_layer = "qa_outputs", *answer_type_layer = "answer_type";

inline const Family& family_of(const BertConfig& config) { return families[static_cast<int>(config.architecture)]; }

inline bool is_word_table(const std::string& path, const BertConfig& config) {
  return path.ends_with(message(family_of(config).names.words, ".weight"));
}

}  // namespace detail

inline Index BertConfig::max_tokens() const {
  return detail::family_of(*this).positions_follow_padding ? positions - padding_id - 1 : positions;
}

}  // namespace halfstep
