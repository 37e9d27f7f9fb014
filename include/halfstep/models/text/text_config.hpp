#pragma once

#include <halfstep/models/activation_names.hpp>
#include <halfstep/models/scores.hpp>
#include <halfstep/models/text/config_file.hpp>

#include <array>
#include <concepts>
#include <map>
#include <optional>
#include <string>
#include <vector>

// A config's type describes an architecture to all that loads, saves or fine-tunes it.
namespace halfstep {

/// A head that finds the span of a passage that answers a question.
struct SpanHead {
  /// Whether it has learnt to point at the first token, or XLNet's last, when there is no answer, as for SQuAD 2.0.
  bool may_abstain = false;
  /// If any, a second head picks one of these for each sequence.
  std::vector<std::string> answer_types{};
  double dropout = 0;

  bool operator==(const SpanHead&) const = default;
};

/// What a config has beside its architecture's own settings.
///
/// Set these before you make the model. `read_config` gives back what a folder records, so set them anew for a new
/// task. In config.json, `labels` and `problem` are `id2label` and `problem_type`, and `max_length`, `pairs` and
/// `task_settings` are under the key `halfstep`, with halfstep's version. For the pipelines of `transformers`,
/// `max_length` is also saved as `model_max_length`, which they apply with `truncation=True`, and `model_input_names`
/// has `token_type_ids` whenever the model uses them.
struct TextConfig {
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
  /// Settings that only `transformers` uses, such as eos_token_id, as JSON. They are saved again.
  std::map<std::string, std::string> passed_on{};
  /// The outputs' names, for a model that tags tokens.
  std::vector<std::string> tags{};
};

/// What the library must know of a model that it did not write. Paths are those that the model's `visit` gives.
struct TextModelInfo {
  /// In config.json; by default the first of the config's `model_types`.
  std::string model_type{};
  /// What the names of the classes of `transformers` start with, and how the one for questions ends.
  std::string class_name{};
  std::string answerer_class = "ForQuestionAnswering";

  /// The encoder's path under a head, and under the one for questions if that differs. A file may leave it out.
  std::string prefix{};
  std::string answerer_prefix{};
  /// Within the encoder: the list of its layers, which LoRA adapts and `fp32_layers` numbers.
  std::string layers_path{};
  /// How the paths of the tensors with a row for each token end. They grow when tokens are added.
  std::vector<std::string> word_tables{};
  /// The last Linear of each head.
  std::string classifier = "classifier";
  std::string span_layer = "qa_outputs";
  std::string tag_layer = "classifier";
  bool classifier_has_bias = true;
  /// A head's layers before that one. They are new if a folder has neither them nor the classifier.
  std::vector<std::string> head_layers{};
  /// Layers that any folder may lack.
  std::vector<std::string> optional_layers{};
  /// The settings that no tensor's shape shows, by name. Loading refuses a folder in which they differ.
  std::map<std::string, std::string> shapeless_settings{};

  Index layers = 0;
  Index width = 0;
  /// The longest sequence.
  Index max_tokens = 0;
  /// The rows of the table for token types, or 0 without one.
  Index token_types = 0;
  std::optional<Index> padding_id{};
  /// A decoder's classifier reads the last token that is not padding.
  bool causal = false;
  /// As in XLNet, whose passage also comes before the question, and which compares token types.
  bool class_token_last = false;

  /// AdamW's rate and the epochs for fine-tuning. 0 takes what suits a BERT of this width.
  double learning_rate = 0;
  Index epochs = 0;
  /// Patterns of matrices without weight decay.
  std::vector<std::string> undecayed{};
  /// That of a new head for questions.
  double span_dropout = 0;
  /// Ahead of the layer that tags tokens.
  double tag_dropout = 0;
};

/// A config that describes its architecture. It derives from `TextConfig`, and has:
/// - `model_types`, and `vocabulary`, which the library raises for added tokens.
/// - `visit_settings(file)`, for both reading and writing config.json. It runs before the weights are downloaded, so
///   refuse there what you do not compute, with `file.only` or `file.refuse`.
/// - `describe()`, which gives a `TextModelInfo`.
///
/// For the tasks, it also names those of these models that they need:
/// - `Classifier` is made from the config. It has `config()`, `visit`, `operator()` from a `TokenBatch` to logits, its
///   last `Linear` as `output()`, and that layer's input as `features(batch)`.
/// - `Answerer`, for `QuestionAnsweringOf`, has an `operator()` that gives `SpanLogits`, which it also names `Logits`.
/// - `Encoder`, for `TokenTaggingOf` and `TextEmbeddingOf`, has one that gives each token's features.
///
/// `LayerStack` gives a model activation checkpointing and `wide_layers`. A task or a `TextClassifier` takes several
/// configs, and opens the one whose `model_types` has the folder's.
template <class Config>
concept TextArchitecture = requires(Config config, ConfigFile& file) {
  { Config::model_types[0] } -> std::convertible_to<const char*>;
  { config.vocabulary } -> std::convertible_to<Index>;
  { config.labels } -> std::convertible_to<std::vector<std::string>>;
  config.visit_settings(file);
  { config.describe() } -> std::same_as<TextModelInfo>;
};

namespace detail {

inline constexpr const char* answer_type_layer = "answer_type";

/// Refuses a width that the heads do not divide, or whose heads rotary positions cannot take in pairs.
inline void check_heads(const ConfigFile& file, Index width, Index heads, bool rotary) {
  if (width % heads != 0) file.refuse("num_attention_heads", message(heads, " do not divide the width ", width));
  if (rotary && width / heads % 2 != 0) file.refuse("num_attention_heads", "rotary positions need heads of even size");
}

}  // namespace detail
}  // namespace halfstep
