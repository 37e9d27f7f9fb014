#pragma once

#include <halfstep/backend/runtime.hpp>

#include <optional>
#include <string>
#include <vector>

namespace halfstep {

/// How a text's tokens become one vector.
enum class Pooling { mean, first_token, last_token };

/// What is left open follows from the files, or is as the model has it.
struct TextEmbeddingOptions {
  /// Tokens to keep of each text.
  std::optional<Index> max_length{};
  /// For a model that names none: the mean, or a decoder's last token.
  std::optional<Pooling> pooling{};
  /// Multiplies the cosine similarities in the loss; the inverse of its temperature.
  double scale = 20;

  std::string anchor_column{};
  std::string positive_column{};
  /// Optional: a text that looks like a match for the anchor, and is none.
  std::string negative_column{};
  /// The texts to embed.
  std::string text_column{};
  /// Names the predictions in a run's files.
  std::string id_column{};
  /// A column whose rows stay together when some are held out, and in folds. By default, the positive's.
  std::string split_by{};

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

}  // namespace halfstep
