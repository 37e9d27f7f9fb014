#pragma once

#include <CLI/CLI.hpp>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <map>
#include <string>

// What is said of many flags at once: where --help shows them, and whether a resumed run must repeat them.
namespace examples {

/// `list` has a space between its names.
inline bool is_among(const std::string& flag, const std::string& list) {
  return (" " + list + " ").find(" " + flag + " ") != std::string::npos;
}

/// A flag that is not listed is one of its program's own.
inline void group_flags(CLI::App& app) {
  const std::pair<const char*, const char*> groups[] = {
      {"Help", "--help"},
      {"Model", "--model --revision --from-scratch --add-tokens --freeze --lora"},
      {"Data", "--train --valid --valid-fraction --folds --split-by --predict --skip-faulty"},
      {"Reading files",
       "--encoding --columns --delimiter --quotes --id-column --text-column --pair-column --label-column "
       "--group-column --weight-column --image-path --image-column --token-column --tag-column --anchor-column "
       "--positive-column --negative-column"},
      {"Labels",
       "--task --exact-labels --label-separator --class-names --class-weights --balance-classes --label-smoothing"},
      {"Output", "--output --overwrite --no-save --submission --submit --all-scores --logits --embeddings"},
      {"Training",
       "--epochs --max-steps --batch --keep-order --group-by-length --optimizer --lr --layer-decay --weight-decay "
       "--warmup --schedule --clip --seed"},
      {"Speed and memory",
       "--precision --device --xla-devices --threads --micro-batch --recompute --memory-limit --plan --audit "
       "--fp32-layers"},
      {"Long runs", "--log-every --eval-every --best-metric --patience --checkpoint-every --keep-checkpoints --resume"},
      {"Several processes",
       "--shard --bf16-gradients --scale-with-ranks --independent --rank-timeout --local-batch-norm"}};
  for (CLI::Option* option : app.get_options()) {
    option->group("This task");
    if (option->get_default_str() == "[]") option->default_str("");
    for (const auto& [title, flags] : groups) {
      if (is_among(option->get_name(), flags)) option->group(title);
    }
  }
}

/// Suggests the flags that begin most like it, if they share three letters.
inline std::string unknown_argument(const CLI::App& app, const std::string& argument) {
  if (!argument.starts_with("--")) return "'" + argument + "' is no flag, and no flag's value (see --help)";
  const std::string given = argument.substr(0, argument.find('='));
  constexpr std::ptrdiff_t dashes_and_three_letters = 5;
  std::ptrdiff_t longest = dashes_and_three_letters;
  std::string alike;
  for (const CLI::Option* option : app.get_options()) {
    const std::string flag = option->get_name();
    const auto shared = std::mismatch(flag.begin(), flag.end(), given.begin(), given.end()).first - flag.begin();
    if (shared < longest) continue;
    if (shared > longest) alike.clear();
    alike += (alike.empty() ? "" : " or ") + flag;
    longest = shared;
  }
  return "there is no flag " + given + (alike.empty() ? " (see --help)" : "; did you mean " + alike + "?");
}

/// All flags but those that leave the weights alone, that only name the data, or that may change on purpose.
inline std::map<std::string, std::string> settings_of(const CLI::App& app) {
  const std::string free =
      "--help --train --valid --predict --output --overwrite --encoding --columns --delimiter --quotes --text-column "
      "--pair-column --label-column --id-column --group-column --image-path --image-column --token-column --tag-column "
      "--anchor-column --positive-column --negative-column --skip-faulty --precision --fp32-layers --device "
      "--xla-devices --threads "
      "--shard --bf16-gradients --rank-timeout --independent --micro-batch --recompute --memory-limit --plan --audit "
      "--resume --epochs --max-steps --log-every --eval-every --patience --checkpoint-every --keep-checkpoints "
      "--null-threshold --max-answer-length --submission --submit --all-scores --logits --embeddings --test-views";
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
    if (is_among(option->get_name(), free) || text.empty() || text == canonical(option->get_default_str())) continue;
    // A model's folder may move.
    if (option->get_name() == "--model") text = (std::filesystem::path(text) / "").parent_path().filename().string();
    settings[option->get_name()] = text;
  }
  return settings;
}

}  // namespace examples
