#pragma once

#include <halfstep/backend/runtime.hpp>
#include <halfstep/tasks/labels/label_options.hpp>

namespace halfstep {

/// What is left open follows from the files, or is as the model was trained.
struct TextClassificationOptions {
  /// Tokens to keep of each text; by default the model's own, or else 128 in training and 512 for a published model.
  std::optional<Index> max_length{};
  /// A new model of 2 layers, 128 wide, with a vocabulary from the training texts. The model's name is not used.
  bool from_scratch = false;

  /// Where files differ, a column may be given as "comment|content": the first that a file has.
  std::string text_column{};
  /// The second text of a pair.
  std::string pair_column{};
  /// Several give each text as many labels.
  std::vector<std::string> label_columns{};
  /// Evaluations also give the metrics for each of its values.
  std::string group_column{};
  /// Names the predictions in a run's files.
  std::string id_column{};
  LabelOptions labels{};

  /// As in TableOptions.
  char delimiter = '\0';
  std::optional<bool> quotes{};
  std::string encoding{};
  std::vector<std::string> columns{};
  /// Leave out labelled rows that cannot be used, and count them.
  bool skip_faulty = false;

  /// Each becomes one new token when the model is fine-tuned.
  std::vector<std::string> added_tokens{};
  /// The encoder's layers, from 0, to keep in the second policy of `load`.
  std::vector<Index> fp32_layers{};
  /// For tokenizing; 0 takes all that are available.
  int threads = 0;
  /// By default standard error.
  Log log{};
  /// Of a model on the hub: a branch, a tag or a full commit hash.
  std::string revision = "main";
  /// A column whose examples stay together when some are held out, and in folds.
  std::string split_by{};
};

}  // namespace halfstep
