#pragma once

#include <filesystem>

#include "../support/fingerprint.hpp"
#include "training_set.hpp"

namespace classify_text {

/// Everything that does not depend on the precision or the device. It is all read and checked before any training.
struct Task {
  std::filesystem::path folder;  ///< Empty for a new model.
  hs::BertConfig config;
  hs::Tokenizer tokenizer;
  LabelSurvey labels;  ///< Of the training files.
  TrainingSet train;
  hs::TextDataset valid, unlabelled;
  std::vector<std::string> valid_groups;                   ///< Empty without --group-column.
  std::vector<std::optional<std::string>> prediction_ids;  ///< Nothing for a row that is numbered.
  hs::Index skipped_rows;
  Fingerprint train_print, valid_print;
};

/// The model's, or a new one from the training texts.
inline hs::Tokenizer make_tokenizer(hs::BertConfig& config, const std::filesystem::path& folder,
                                    const std::vector<Row>& train, const Flags& flags) {
  if (!flags.from_scratch) return adapt_to_flags(hs::Tokenizer::load(folder), config, flags);
  std::vector<std::string> texts;
  texts.reserve(train.size());
  for (const Row& row : train) texts.push_back(row.text + " " + row.second_text);
  const hs::Tokenizer tokenizer = hs::Tokenizer::from_texts(texts, 8000);
  config.vocabulary = tokenizer.size();
  return adapt_to_flags(tokenizer, config, flags);
}

inline Task read_task(const Flags& flags) {
  std::filesystem::path folder = flags.folder;
  hs::BertConfig config{.width = 128, .layers = 2, .heads = 4, .feed_forward = 512};
  bool opened = false;
  // Faults in the data show before a download, unless the model decides how to read it.
  const GetConfig open_model = [&]() -> const hs::BertConfig& {
    if (flags.from_scratch) throw hs::Error("tokenized records need the --model whose tokenizer made them");
    if (folder.empty()) folder = hs::fetch_model(flags.model, {.log = say});
    if (!std::exchange(opened, true)) config = hs::read_bert_config(folder);
    return config;
  };
  Columns columns{flags.label_columns.empty() ? std::vector<std::string>{""} : flags.label_columns, flags.group_column};
  if (flags.train.empty()) columns.labels = columns_for(open_model(), flags);

  hs::Index longest_record = 0;
  const auto measure = [&](const Row& row) {
    const hs::Index length = row.tokens ? std::ssize(row.tokens->ids) : 0;
    hs::detail::require(length <= flags.max_length.value_or(length), row.place, " has ", length,
                        " tokens, and --max-length cannot cut tokenized records");
    longest_record = std::max(longest_record, length);
  };
  const auto add_to = [](Fingerprint& print, const Row& row) {
    print.add(row.text, row.second_text, row.labels, row.tokens ? row.tokens->ids : std::vector<std::int32_t>{});
  };
  Fingerprint train_print, valid_print;
  LabelSurvey survey;
  std::vector<Row> leading, valid, unlabelled;
  std::size_t bytes = 0;
  Rows train(flags.train, flags, flags.valid_fraction > 0 ? columns : Columns{columns.labels}, open_model,
             [&](Row row) {
               measure(row), survey.add(row), add_to(train_print, row);
               if ((bytes += TrainingSet::bytes_of(row)) <= TrainingSet::most_bytes_in_memory)
                 leading.push_back(std::move(row));
             });
  const auto read_all = [&](const std::vector<std::string>& paths, const Columns& wanted, std::vector<Row>& rows) {
    return Rows(paths, flags, wanted, open_model, [&](Row row) { measure(row), rows.push_back(std::move(row)); })
        .skipped;
  };
  const hs::Index skipped = train.skipped + read_all(flags.valid, columns, valid);
  if (!flags.predict.empty()) read_all({flags.predict}, {.ids = true}, unlabelled);

  if (survey.empty_texts.count > 0) say("warning: training rows with an empty text: " + survey.empty_texts.text());
  if (!flags.from_scratch) open_model();
  if (train.size() > 0)
    choose_head(config, survey, flags.label_columns.empty() ? train.label_columns() : columns.labels, flags);
  if (std::ssize(leading) < train.size()) {  // A new vocabulary must not come from the first files alone.
    const hs::Index count = flags.from_scratch ? std::clamp<hs::Index>(std::ssize(leading), 1, 100'000) : 0;
    leading = {};
    for (hs::Index i = 0; i < count; ++i) leading.push_back(train[i * train.size() / count]);
  }
  const hs::Tokenizer tokenizer = make_tokenizer(config, folder, leading, flags);
  if (!flags.pair_column.empty()) require_pairs(config, tokenizer, flags);
  const hs::Index length = max_length(flags, config, 128);
  const Encoder encoder{tokenizer, config, {config.labels, flags.exact_labels}, length, !flags.pair_column.empty()};
  TrainingSet training_set(std::move(train), leading, encoder, std::max(length, longest_record), flags);
  hs::Index cut = training_set.truncated();
  if (flags.valid_fraction > 0) valid = training_set.held_out();
  for (const Row& row : valid) add_to(valid_print, row);

  Task task{folder,
            config,
            tokenizer,
            std::move(survey),
            std::move(training_set),
            encoder.labelled(valid, flags.threads),
            hs::TextDataset(encoder.texts(unlabelled, flags.threads)),
            columns.group.empty() ? std::vector<std::string>{} : values_of(valid, &Row::group),
            values_of(unlabelled, &Row::id),
            skipped,
            train_print,
            valid_print};
  cut += (flags.valid_fraction > 0 ? 0 : task.valid.truncated()) + task.unlabelled.truncated();
  if (task.train.streams()) {
    say(hs::detail::message("The ", task.train.size(), " training rows stay on disk. Texts are cut to ", length,
                            " tokens; --max-length changes that."));
  } else if (cut > 0) {
    say(std::to_string(cut) + " texts are cut to " + std::to_string(length) + " tokens; --max-length changes that.");
  }
  return task;
}

}  // namespace classify_text
