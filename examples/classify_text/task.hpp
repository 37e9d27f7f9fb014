#pragma once

#include <halfstep/text.hpp>

#include <cmath>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <optional>

#include "tables.hpp"

namespace classify_text {

namespace hs = halfstep;

inline void say(std::string_view line) { std::cerr << line << '\n'; }

/// Everything that does not depend on the precision or the device. It is all read and checked before any training.
struct Task {
  std::filesystem::path folder;  ///< Empty for a new model.
  hs::BertConfig config;
  hs::Tokenizer tokenizer;
  hs::TextDataset train, valid, unlabelled;
  std::vector<std::string> prediction_ids;  ///< Empty if the rows are numbered.
};

inline void prepare_output(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (!error && access(folder.c_str(), W_OK | X_OK) != 0) error.assign(errno, std::generic_category());
  if (error) throw hs::Error("cannot write to the output folder " + folder.string() + ": " + error.message());
}

/// Moves a seeded random share of the training rows to the validation set.
inline void hold_out(std::vector<Row>& train, std::vector<Row>& valid, const Flags& flags) {
  const auto count = std::lround(flags.valid_fraction * static_cast<double>(train.size()));
  if (count == 0 || count == std::ssize(train)) {
    throw hs::Error("--valid-fraction leaves no rows on one side of " + std::to_string(train.size()));
  }
  std::vector<Row> kept;
  for (const hs::Index row : hs::shuffled_order(std::ssize(train), flags.seed, -1)) {
    (std::ssize(valid) < count ? valid : kept).push_back(std::move(train[row]));
  }
  train = std::move(kept);
}

/// A trained head stays if the data uses its classes' names, or all of their numbers.
inline void choose_classes(hs::BertConfig& config, const std::vector<std::string>& found, const Flags& flags) {
  if (flags.train.empty()) {
    if (config.labels.size() < 2)
      throw hs::Error(flags.model + " has no head that picks one of several classes: give --train");
    return;
  }
  const Classes known(config.labels);
  const bool named = std::all_of(found.begin(), found.end(), [&](const auto& label) {
    return std::count(config.labels.begin(), config.labels.end(), label) > 0;
  });
  const bool numbered = found.size() == config.labels.size() &&
                        std::all_of(found.begin(), found.end(), [&](const auto& label) { return known.knows(label); });
  if (found.size() < 2)
    throw hs::Error("every training row has the label '" + found[0] + "': there is nothing to tell apart");
  if (!named && !numbered) config.labels = found;
}

inline std::vector<std::string> texts_of(const std::vector<Row>& rows) {
  std::vector<std::string> texts;
  texts.reserve(rows.size());
  for (const Row& row : rows) texts.push_back(row.text);
  return texts;
}

inline Task read_task(const Flags& flags) {
  std::vector<Row> train = read_labelled(flags.train, flags), valid = read_labelled(flags.valid, flags);
  const std::vector<std::string> found = distinct_labels(train);
  for (const auto& [one, other] : lookalikes(found)) {
    std::cerr << "warning: the labels '" << one << "' and '" << other << "' look alike, but are two classes\n";
  }
  if (flags.valid_fraction > 0) hold_out(train, valid, flags);
  std::vector<std::string> unlabelled, ids;
  if (!flags.predict.empty()) {
    const auto table = read_table(flags.predict);
    unlabelled = table.column(flags.text_column);
    if (!flags.id_column.empty() || table.has_column("id"))
      ids = table.column(flags.id_column.empty() ? "id" : flags.id_column);
  }

  const auto folder = flags.from_scratch ? std::filesystem::path{} : hs::fetch_model(flags.model, {.log = say});
  hs::BertConfig config = flags.from_scratch
                              ? hs::BertConfig{.width = 128, .layers = 2, .heads = 4, .feed_forward = 512}
                              : hs::read_bert_config(folder);
  const auto tokenizer =
      flags.from_scratch ? hs::Tokenizer::from_texts(texts_of(train), 8000) : hs::Tokenizer::load(folder);
  if (flags.from_scratch) config.vocabulary = tokenizer.size();
  if (tokenizer.size() > config.vocabulary) {
    throw hs::Error(flags.model + ": the tokenizer has " + std::to_string(tokenizer.size()) +
                    " tokens, but the model only " + std::to_string(config.vocabulary));
  }
  choose_classes(config, found, flags);

  const hs::EncodeOptions encoding{.max_length = flags.max_length.value_or(std::min<hs::Index>(128, config.positions))};
  if (encoding.max_length > config.positions) {
    throw hs::Error("--max-length " + std::to_string(encoding.max_length) + " is more than the model's " +
                    std::to_string(config.positions) + " positions");
  }
  const auto encode = [&, classes = Classes(config.labels)](const std::vector<Row>& rows) {
    std::vector<std::int32_t> labels;
    labels.reserve(rows.size());
    for (const Row& row : rows) labels.push_back(classes.of(row));
    return hs::TextDataset(tokenizer, texts_of(rows), labels, encoding);
  };
  Task task{folder,
            config,
            tokenizer,
            encode(train),
            encode(valid),
            {tokenizer, unlabelled, std::vector<std::int32_t>(unlabelled.size()), encoding},
            ids};
  if (const hs::Index cut = task.train.truncated() + task.valid.truncated() + task.unlabelled.truncated(); cut > 0) {
    say(std::to_string(cut) + " texts are cut to " + std::to_string(encoding.max_length) +
        " tokens; --max-length changes that.");
  }
  if (!flags.output.empty()) prepare_output(flags.output);
  return task;
}

}  // namespace classify_text
