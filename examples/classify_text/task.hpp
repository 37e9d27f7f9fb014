#pragma once

#include <cmath>
#include <filesystem>

#include "head.hpp"

namespace classify_text {

/// Everything that does not depend on the precision or the device. It is all read and checked before any training.
struct Task {
  std::filesystem::path folder;  ///< Empty for a new model.
  hs::BertConfig config;
  hs::Tokenizer tokenizer;
  hs::TextDataset train, valid, unlabelled;
  std::vector<std::string> valid_groups;    ///< Empty without --group-column.
  std::vector<std::string> prediction_ids;  ///< Empty if the rows are numbered.
};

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

/// The model's, or a new one from the training texts.
inline hs::Tokenizer make_tokenizer(hs::BertConfig& config, const std::filesystem::path& folder,
                                    const std::vector<Row>& train, const Flags& flags) {
  if (!flags.from_scratch) return with_added_tokens(hs::Tokenizer::load(folder), config, flags);
  std::vector<std::string> texts;
  texts.reserve(train.size());
  for (const Row& row : train) texts.push_back(row.text + " " + row.second_text);
  const hs::Tokenizer tokenizer = hs::Tokenizer::from_texts(texts, 8000);
  config.vocabulary = tokenizer.size();
  return with_added_tokens(tokenizer, config, flags);
}

inline std::vector<hs::Encoding> encode(const hs::Tokenizer& tokenizer, const std::vector<Row>& rows,
                                        hs::Index max_length, const Flags& flags) {
  const hs::EncodeOptions options{.max_length = max_length, .threads = flags.threads};
  const std::vector<std::string> texts = values_of(rows, &Row::text);
  return flags.pair_column.empty() ? tokenizer.encode_batch(texts, options)
                                   : tokenizer.encode_pair_batch(texts, values_of(rows, &Row::second_text), options);
}

inline hs::TextDataset with_labels(std::vector<hs::Encoding> texts, const std::vector<Row>& rows,
                                   const hs::BertConfig& config) {
  if (config.problem != hs::Problem::single_label) return {std::move(texts), targets_of(rows, config)};
  const Classes classes(config.labels);
  std::vector<std::int32_t> labels;
  labels.reserve(rows.size());
  for (const Row& row : rows) labels.push_back(classes.of(row));
  return {std::move(texts), std::move(labels)};
}

inline Task read_task(const Flags& flags) {
  std::filesystem::path folder = flags.folder;
  hs::BertConfig config{.width = 128, .layers = 2, .heads = 4, .feed_forward = 512};
  const auto open_model = [&] {
    if (folder.empty()) folder = hs::fetch_model(flags.model, {.log = say});
    config = hs::read_bert_config(folder);
  };

  // Faults in the data show before a download, unless the model decides which columns to read.
  Columns columns{flags.label_columns.empty() ? std::vector<std::string>{"label"} : flags.label_columns,
                  flags.group_column};
  if (flags.train.empty()) open_model(), columns.labels = columns_for(config, flags);
  std::vector<Row> train = read_rows(flags.train, flags, flags.valid_fraction > 0 ? columns : Columns{columns.labels});
  std::vector<Row> valid = read_rows(flags.valid, flags, columns), unlabelled;
  std::string id_column = flags.id_column;
  if (!flags.predict.empty()) {
    const auto table = hs::Table::read_csv(flags.predict);
    if (id_column.empty() && table.has_column("id")) id_column = "id";
    append_rows(unlabelled, table, flags.predict, flags, {.id = id_column});
  }
  if (!train.empty() && !flags.from_scratch) open_model();
  if (!train.empty()) choose_head(config, train, columns.labels, flags);
  if (flags.valid_fraction > 0) hold_out(train, valid, flags);
  const hs::Tokenizer tokenizer = make_tokenizer(config, folder, train, flags);

  if (!flags.pair_column.empty()) require_pairs(config, tokenizer, flags);
  const hs::Index length = max_length(flags, config, 128);
  Task task{folder,
            config,
            tokenizer,
            with_labels(encode(tokenizer, train, length, flags), train, config),
            with_labels(encode(tokenizer, valid, length, flags), valid, config),
            hs::TextDataset(encode(tokenizer, unlabelled, length, flags)),
            columns.group.empty() ? std::vector<std::string>{} : values_of(valid, &Row::group),
            id_column.empty() ? std::vector<std::string>{} : values_of(unlabelled, &Row::id)};
  if (const hs::Index cut = task.train.truncated() + task.valid.truncated() + task.unlabelled.truncated(); cut > 0) {
    say(std::to_string(cut) + " texts are cut to " + std::to_string(length) + " tokens; --max-length changes that.");
  }

  return task;
}

}  // namespace classify_text
