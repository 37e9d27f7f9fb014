#pragma once

#include <halfstep/hub/hub.hpp>
#include <halfstep/tasks/texts/text_classification.hpp>
#include <halfstep/tasks/texts/text_job.hpp>

namespace halfstep::detail::tasks::text_task {

inline Setup open_setup(const std::string& model, TextClassificationOptions options, TextFormats formats) {
  if (options.from_scratch) {
    settle_separator(options.labels, {});
    const BertConfig small{.width = 128, .layers = 2, .heads = 4, .feed_forward = 512};
    return {.name = "A new model",
            .folder = {},
            .config = any_config(small),
            .options = std::move(options),
            .formats = formats};
  }
  Setup setup = open_encoder(model, options, formats);
  if (options.label_columns.size() <= 1) settle_separator(setup.options.labels, setup.config.task_settings);
  return setup;
}

HALFSTEP_TASKS_INLINE OpenJob job_opener(const Setup& setup) {
  return [setup](const std::filesystem::path& saved) {
    TextClassificationOptions options = setup.options;
    options.from_scratch = false;
    const Setup own = saved.empty() ? setup : open_setup(saved.string(), options, setup.formats);
    return std::make_shared<TextJob>(own.name, own.folder, own.config, own.options);
  };
}

HALFSTEP_TASKS_INLINE TextTask::TextTask(const std::string& model, TextClassificationOptions options,
                                         TextFormats formats) {
  if (!options.log) options.log = print_line;
  setup_ = open_setup(model, std::move(options), formats);
}

HALFSTEP_TASKS_INLINE Examples<TextClassification> TextTask::read(const std::vector<std::string>& paths) const {
  if (paths.empty()) return {};
  return examples_in<TextClassification>(std::make_shared<TextSource>(paths, setup_.options, setup_.config, true));
}

HALFSTEP_TASKS_INLINE Examples<TextClassification> TextTask::read_unlabelled(
    const std::vector<std::string>& paths) const {
  if (paths.empty()) return {};
  return examples_in<TextClassification>(std::make_shared<TextSource>(paths, setup_.options, setup_.config, false));
}

HALFSTEP_TASKS_INLINE Examples<TextClassification> TextTask::examples(
    const std::vector<std::string>& texts, const std::vector<std::string>& labels,
    const std::vector<std::string>& second_texts) const {
  require(labels.empty() || labels.size() == texts.size(), "examples: ", texts.size(), " texts, but ", labels.size(),
          " labels");
  require(second_texts.empty() || second_texts.size() == texts.size(), "examples: ", texts.size(), " texts, but ",
          second_texts.size(), " second ones");
  std::vector<Row> rows;
  for (std::size_t i = 0; i < texts.size(); ++i) {
    Row& row = rows.emplace_back(Row{.place = message("example ", i), .text = texts[i]});
    if (!second_texts.empty()) row.second_text = second_texts[i];
    if (labels.empty()) continue;
    row.labels = {trimmed(labels[i])};
    require(!row.labels[0].empty() || !setup_.options.labels.separator.empty(), row.place, ": the label is empty");
  }
  return examples_in<TextClassification>(
      std::make_shared<TextSource>(std::move(rows), setup_.options, !second_texts.empty()));
}

}  // namespace halfstep::detail::tasks::text_task
