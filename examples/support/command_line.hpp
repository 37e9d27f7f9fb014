#pragma once

#include <CLI/CLI.hpp>
#include <halfstep/io/strings.hpp>

#include <charconv>
#include <cmath>
#include <filesystem>
#include <iostream>
#include <set>

#include "flags.hpp"
#include "precisions.hpp"

namespace examples {

/// CLI11's own ranges let NaN through, and print their limits unreadably.
inline CLI::Validator number(const std::string& wanted, bool (*accepts)(double)) {
  return {[=](const std::string& text) {
            char* end = nullptr;
            const double value = std::strtod(text.c_str(), &end);
            return !text.empty() && *end == '\0' && std::isfinite(value) && accepts(value)
                       ? ""
                       : "must be " + wanted + ", not '" + text + "'";
          },
          ""};
}

inline const CLI::Validator positive = number("positive", [](double x) { return x > 0; });
inline const CLI::Validator not_negative = number("0 or more", [](double x) { return x >= 0; });
inline const CLI::Validator below_one = number("at least 0 and below 1", [](double x) { return x >= 0 && x < 1; });

/// `format` is that of the data files, such as "CSV".
inline void describe_inputs(CLI::App& app, SharedFlags& f, const std::string& format) {
  app.option_defaults()->always_capture_default();
  app.add_option("--model", f.model, "A Hugging Face model name or folder");
  auto* train = app.add_option("--train", f.train, format + " files, folders or patterns to train on");
  auto* valid = app.add_option("--valid", f.valid, format + " files to evaluate on");
  app.add_option("--valid-fraction", f.valid_fraction, "Hold out this share of --train")
      ->check(below_one)
      ->excludes(valid)
      ->needs(train);
  auto* output = app.add_option("--output", f.output, "The folder for the trained model and the predictions");
  app.add_option("--predict", f.predict, "A " + format + " file to make predictions for")->needs(output);
  app.add_option("--encoding", f.encoding, "Of the text files, as iconv names it; by default found from each");
  app.add_option("--precision", f.precision, "By default bf16")->check(CLI::IsMember(precision_names));
  app.add_option("--device", f.device)->check(CLI::IsMember({"cpu", "cuda"}));
  app.add_option("--threads", f.threads, "0 takes all that are available")->check(not_negative);
  app.add_option("--seed", f.seed)->check(not_negative);
}

inline void describe_ranks(CLI::App& app, SharedFlags& f) {
  app.add_flag("--shard", f.shard, "Under mpirun, divide the optimizer's state and the master weights among the ranks");
  app.add_flag("--bf16-gradients", f.bf16_gradients, "Under mpirun, send gradients as bf16");
  app.add_option("--scale-with-ranks", f.scale_with_ranks,
                 "Multiply --batch by the number of ranks, and --lr by that number or by its square root")
      ->check(CLI::IsMember({"none", "linear", "sqrt"}));
  app.add_option("--rank-timeout", f.rank_timeout, "Seconds that a rank may keep the others waiting; 0 for no limit")
      ->check(not_negative);
}

inline void describe_training(CLI::App& app, SharedFlags& f, const std::string& usual_epochs,
                              const std::string& usual_rate) {
  app.add_option("--epochs", f.epochs, usual_epochs)->check(positive);
  app.add_option("--max-steps", f.max_steps, "End after this many steps; without --epochs, take exactly so many")
      ->check(not_negative);
  app.add_option("--batch", f.batch, "Examples per update")->check(positive);
  app.add_option("--micro-batch", f.micro_batch, "Examples per forward pass; 0 takes as many as fit")
      ->check(not_negative);
  app.add_flag("--keep-order", f.keep_order, "Do not shuffle; only for files that are shuffled already");
  app.add_option("--optimizer", f.optimizer, "lamb suits large batches; sgd has momentum 0.9")
      ->check(CLI::IsMember({"adamw", "lamb", "sgd"}));
  app.add_option("--lr", f.lr, usual_rate + "; the last layer gets 10 times this")->check(positive);
  app.add_option("--weight-decay", f.weight_decay, "On matrices only")->check(not_negative);
  app.add_option("--warmup", f.warmup, "A share of the steps if below 1, otherwise their number")->check(not_negative);
  app.add_option("--schedule", f.schedule)->check(CLI::IsMember({"linear", "cosine", "constant"}));
  app.add_option("--clip", f.clip, "The largest gradient norm; 0 does not clip")->check(not_negative);
  app.add_option("--freeze", f.freeze, "Patterns of parameters not to train, such as '*embedding*'");
  app.add_flag("--recompute", f.recompute, "Run each layer again in the backward pass, even if memory is not short");
  app.add_option("--memory-limit", f.memory_limit, "MiB on the training device; by default what is free")
      ->check(number("a positive number of MiB", [](double x) { return x > 0 && x < 0x1p40; }))
      ->default_str("")
      ->needs("--train");
  app.add_flag("--plan", f.plan, "Print the memory that training needs in each precision, and exit")->needs("--train");
  app.add_option("--log-every", f.log_every, "Report the loss every so many steps")->check(not_negative);
  app.add_option("--eval-every", f.eval_every, "Evaluate every so many steps, and not after each epoch")
      ->check(not_negative);
  app.add_option("--best-metric", f.best_metric,
                 "Save the weights of the evaluation that is best by this, and not the last ones")
      ->needs("--train");
  app.add_option("--patience", f.patience,
                 "End after so many evaluations without a new best, and save the best weights")
      ->check(not_negative)
      ->needs("--train");
  app.add_option("--checkpoint-every", f.checkpoint_every, "Steps between checkpoints; 0 saves one every half hour")
      ->check(not_negative)
      ->needs("--train", "--output");
  app.add_option("--keep-checkpoints", f.keep_checkpoints, "How many of the latest stay, beside the best")
      ->check(positive);
  app.add_flag("--resume", f.resume, "Go on from the newest checkpoint in --output, if there is one")
      ->needs("--train", "--output");
  app.add_flag("--audit", f.audit, "Before training, compare each layer with fp32 on one batch")->needs("--train");
  app.add_option("--fp32-layers", f.fp32_layers, "The encoder's layers or blocks, from 0, to keep in fp32")
      ->check(not_negative)
      ->delimiter(',');
  describe_ranks(app, f);
}

inline void describe_text_training(CLI::App& app, SharedFlags& f) {
  describe_training(app, f, "By default 3, or 2 for models at least 768 wide",
                    "By default 5e-5 * (768 / width)^2 for adamw");
  app.add_option("--add-tokens", f.added_tokens, "Words or markers that become one new token each")->needs("--train");
  app.add_flag("--group-by-length", f.group_by_length, "Give each batch examples of alike length")
      ->excludes("--keep-order");
  app.add_option("--lora", f.lora, "Freeze the encoder, and train adapters of this rank on its linear layers")
      ->check(positive)
      ->needs("--train")
      ->excludes("--add-tokens");
}

/// All flags but those that leave the result alone, that only name the data, or that may change on purpose.
inline std::map<std::string, std::string> settings_of(const CLI::App& app) {
  static const std::set<std::string> free{"--help",
                                          "--train",
                                          "--valid",
                                          "--predict",
                                          "--output",
                                          "--encoding",
                                          "--delimiter",
                                          "--quotes",
                                          "--text-column",
                                          "--pair-column",
                                          "--label-column",
                                          "--id-column",
                                          "--group-column",
                                          "--image-path",
                                          "--image-column",
                                          "--skip-faulty",
                                          "--precision",
                                          "--fp32-layers",
                                          "--device",
                                          "--threads",
                                          "--shard",
                                          "--bf16-gradients",
                                          "--rank-timeout",
                                          "--micro-batch",
                                          "--recompute",
                                          "--memory-limit",
                                          "--plan",
                                          "--audit",
                                          "--resume",
                                          "--epochs",
                                          "--max-steps",
                                          "--log-every",
                                          "--eval-every",
                                          "--patience",
                                          "--checkpoint-every",
                                          "--keep-checkpoints",
                                          "--null-threshold",
                                          "--max-answer-length"};
  const auto canonical = [](const std::string& text) {
    char* end = nullptr;
    const double value = std::strtod(text.c_str(), &end);
    char digits[32];
    return text.empty() || *end != '\0' ? text
                                        : std::string(digits, std::to_chars(digits, digits + sizeof digits, value).ptr);
  };
  std::map<std::string, std::string> settings;
  for (const CLI::Option* option : app.get_options()) {
    // Defaults are left out, so that a checkpoint outlives the arrival of a new flag.
    std::string text;
    for (const std::string& value : option->results()) text += (text.empty() ? "" : " ") + canonical(value);
    if (free.contains(option->get_name()) || text.empty() || text == canonical(option->get_default_str())) continue;
    // A model's folder may move.
    if (option->get_name() == "--model") text = (std::filesystem::path(text) / "").parent_path().filename().string();
    settings[option->get_name()] = halfstep::detail::printable(text);
  }
  return settings;
}

/// Returns false after printing the help, and throws if the flags are wrong.
inline bool parse(CLI::App& app, SharedFlags& flags, int argc, char** argv) {
  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    std::cout << app.help();
    return false;
  }
  if (flags.train.empty() && flags.valid.empty() && flags.predict.empty()) {
    throw halfstep::Error("there is nothing to do: give --train, --valid or --predict (see --help)");
  }
  flags.settings = settings_of(app);
  return true;
}

}  // namespace examples
