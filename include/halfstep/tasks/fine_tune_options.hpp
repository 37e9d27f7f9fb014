#pragma once

#include <halfstep/optim/schedule.hpp>
#include <halfstep/train/progress.hpp>

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace halfstep {

/// The optimizer of a fine-tune.
enum class OptimizerKind {
  adamw,
  lamb,  ///< For batches in the hundreds and more.
  sgd,   ///< With momentum 0.9.
};

/// What a submission's cells hold, where its sample allows both.
enum class Submit { labels, scores };

/// How to train, and where to save. What is left open suits the model and its data. The seed is the context's.
struct FineTuneOptions {
  /// By default 3, or 2 for text models at least 768 wide, and 5 for images.
  std::optional<Index> epochs{};
  /// If positive, the run ends after so many steps. Without `epochs`, it takes exactly so many.
  Index max_steps = 0;
  /// Examples per update.
  Index batch = 32;
  /// Examples per forward pass; 0 takes as many as fit.
  Index micro_batch = 0;
  /// Do not shuffle.
  bool keep_order = false;
  /// Give each batch texts of alike length.
  bool group_by_length = false;

  OptimizerKind optimizer = OptimizerKind::adamw;
  /// The encoder's learning rate. The last layer gets ten times as much.
  std::optional<double> lr{};
  /// Multiplies the rate, whether that is given or not.
  double lr_factor = 1;
  /// On matrices only.
  double weight_decay = 0.01;
  /// A share of the steps if below 1, otherwise their number.
  double warmup = 0.1;
  Decay decay = Decay::linear;
  /// The largest gradient norm; 0 does not clip.
  double clip_norm = 1;
  /// Patterns of parameters not to train.
  std::vector<std::string> freeze{};
  /// If positive, a text encoder is frozen, and adapters of this rank train in its place.
  Index lora = 0;

  /// Recompute activations even if memory is not short.
  bool recompute = false;
  /// For the whole process on the training device. 0 takes what is free.
  Index memory_limit_bytes = 0;

  /// Steps between reports of the loss; with 0 they come by time.
  Index log_every = 0;
  /// Steps between evaluations; with 0 one follows each epoch.
  Index eval_every = 0;
  /// Keep the weights of the evaluation that is best by this metric, and not the last ones.
  std::string best_metric{};
  /// If positive, the run ends after so many evaluations without a new best.
  Index patience = 0;
  /// Before training, compare each layer with fp32. The model must have been loaded with fp32 as its second policy.
  bool audit = false;

  /// The folder for the model, its log, its checkpoints and the predictions.
  std::filesystem::path output{};
  /// Without an `output`, the run makes a new folder in this one. With neither, it saves nothing.
  std::filesystem::path runs_folder{};
  /// If false, only predictions are written.
  bool save = true;
  /// Replace an earlier run's files. They stay until the new ones are whole.
  bool overwrite = false;
  /// Go on from the newest checkpoint in `output`, if there is one. A finished run is left as it is.
  bool resume = false;
  /// Steps between checkpoints; 0 saves one every half hour.
  Index checkpoint_every = 0;
  /// How many of the latest checkpoints stay.
  Index keep_checkpoints = 2;
  /// Anything of yours that a resumed run must repeat. It is recorded in the output folder, as is `command`.
  std::map<std::string, std::string> settings{};
  std::vector<std::string> command{};

  /// Ends training after the current step, with a checkpoint and the model saved.
  StopToken stop{};
  /// Called when all is read and loaded, and `stop` starts to be heard.
  std::function<void()> on_start{};

  /// Each layer of the encoder learns at this share of the next one's rate.
  double layer_decay = 1;
  /// If 2 or more, cross-validate: train so many models, each without one part of the examples.
  Index folds = 0;
  /// Write every class's score, however many there are.
  bool all_scores = false;
  /// Give the classes' columns logits, in place of probabilities.
  bool logits = false;
  /// A contest's sample submission. The predictions are also written in its form, as submission.csv.
  std::filesystem::path sample_submission{};
  /// By default what the sample holds.
  std::optional<Submit> submit{};
};

}  // namespace halfstep
