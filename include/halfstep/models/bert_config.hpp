#pragma once

#include <halfstep/backend/kernels/functions.hpp>
#include <halfstep/tensor/error.hpp>

#include <optional>
#include <string>
#include <vector>

namespace halfstep {

enum class Architecture { bert, distilbert };

/// The defaults are BERT-base's.
struct BertConfig {
  Architecture architecture = Architecture::bert;
  Index vocabulary = 30522;
  Index width = 768;
  Index layers = 12;
  Index heads = 12;
  Index feed_forward = 3072;
  Index positions = 512;
  /// DistilBERT has none, whatever this says.
  Index token_types = 2;
  Nonlinearity activation = Nonlinearity::gelu;
  double layer_norm_epsilon = 1e-12;
  double dropout = 0.1;
  double attention_dropout = 0.1;
  double classifier_dropout = 0.1;
  double initializer_range = 0.02;
  /// The classes' names, for a model with a classification head.
  std::vector<std::string> labels{};
};

namespace detail {

/// All that sets an architecture apart from its relatives, down to the names in its files.
struct Family {
  Architecture architecture;
  const char *model_type, *encoder_class, *classifier_class;
  bool token_types, pooler, dropout_after_attention;
  const char *layers, *query, *key, *value, *attention_output, *attention_norm, *expand, *contract, *output_norm;
};

inline constexpr Family families[] = {
    {Architecture::bert, "bert", "BertModel", "BertForSequenceClassification", true, true, true, "encoder.layer",
     "attention.self.query", "attention.self.key", "attention.self.value", "attention.output.dense",
     "attention.output.LayerNorm", "intermediate.dense", "output.dense", "output.LayerNorm"},
    {Architecture::distilbert, "distilbert", "DistilBertModel", "DistilBertForSequenceClassification", false, false,
     false, "transformer.layer", "attention.q_lin", "attention.k_lin", "attention.v_lin", "attention.out_lin",
     "sa_layer_norm", "ffn.lin1", "ffn.lin2", "output_layer_norm"}};

inline const Family& family_of(const BertConfig& config) { return families[static_cast<int>(config.architecture)]; }

}  // namespace detail
}  // namespace halfstep
