#pragma once

#include <halfstep/backend/runtime.hpp>

#include <optional>
#include <string>
#include <vector>

namespace halfstep {

/// What is left open is as the model was trained, or else has the default given here.
struct QuestionAnsweringOptions {
  /// Tokens in a window, the question's included: 384, if the model takes so many.
  std::optional<Index> max_length{};
  /// Tokens that neighbouring windows share: a third of a window.
  std::optional<Index> overlap{};
  /// Tokens to keep of a question: a sixth of a window.
  std::optional<Index> max_question_length{};
  /// Tokens in a predicted answer: 30, or as many as the longest training answer has.
  std::optional<Index> max_answer_length{};
  /// Give no answer when that outscores the best one by more than this. Fine-tuning chooses it on validation questions
  /// of which only some have an answer. Otherwise it is 0 if the model has learnt to give none.
  std::optional<double> null_threshold{};
  /// The share of training windows without an answer to keep: 1, or 0.02 for Natural Questions.
  std::optional<double> keep_answerless{};

  /// As in TableOptions.
  char delimiter = '\0';
  std::optional<bool> quotes{};
  std::string encoding{};
  std::vector<std::string> columns{};
  /// Leave out training questions whose labels are faulty, and count them.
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
  /// A column or key whose questions stay together when some are held out, and in folds. By default, the passage's.
  std::string split_by{};
  /// Names the predictions in a run's files, for tables.
  std::string id_column{};
};

/// What a model says to a question.
struct Answer {
  /// As the passage spells it, and empty for no answer. For Natural Questions, the short answer, "YES" or "NO".
  std::string text{};
  /// Where the text starts in the passage, in Unicode code points. Natural Questions has none.
  std::optional<Index> start{};
  /// For Natural Questions, the text of the long answer.
  std::string long_text{};
  /// By how much the best answer outscores giving none.
  double score = 0;
};

}  // namespace halfstep
