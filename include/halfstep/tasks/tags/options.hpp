#pragma once

#include <halfstep/backend/runtime.hpp>

#include <optional>
#include <string>
#include <vector>

namespace halfstep {

/// What is left open follows from the files, or is as the model was trained.
struct TokenTaggingOptions {
  /// Tokens in a window: 512, if the model takes so many.
  std::optional<Index> max_length{};
  /// Tokens that neighbouring windows share: a quarter of a window.
  std::optional<Index> overlap{};

  /// A table's column by its name, or a CoNLL file's by its number from 1.
  std::string token_column{};
  std::string tag_column{};
  /// A table's column of running text, to predict.
  std::string text_column{};
  /// Names the predictions in a run's files.
  std::string id_column{};
  /// A column whose sentences stay together when some are held out, and in folds. For CoNLL files, "document".
  std::string split_by{};
  /// The tags that the numbers 0, 1, 2 and so on stand for.
  std::vector<std::string> class_names{};
  /// The share of each target that is spread evenly over the tags.
  double label_smoothing = 0;

  /// As in TableOptions.
  char delimiter = '\0';
  std::optional<bool> quotes{};
  std::string encoding{};
  std::vector<std::string> columns{};
  /// Leave out labelled examples that cannot be used, and count them.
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
};

/// Some words that name one thing.
struct Entity {
  std::string type{};
  std::string text{};
  /// In Unicode code points of the text, or of the words with a space between each two.
  Index start = 0;
  Index end = 0;
  /// The mean probability of its words' tags.
  double score = 0;
};

/// What a tagger says of a text.
struct Tagging {
  std::vector<std::string> words{};
  /// One for each word.
  std::vector<std::string> tags{};
  std::vector<Entity> entities{};
};

}  // namespace halfstep
