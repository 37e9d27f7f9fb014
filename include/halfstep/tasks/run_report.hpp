#pragma once

#include <halfstep/tasks/prepared_run.hpp>
#include <halfstep/tasks/recipe.hpp>

// The tables that report.html starts with.
namespace halfstep::detail::tasks {

using NamedMetrics = std::vector<std::pair<std::string, Evaluation::Group>>;

/// A row for each, and a column for each metric that any has.
inline HtmlReport::Table metrics_table(const std::string& kind, const NamedMetrics& parts) {
  HtmlReport::Table rows{{kind, "examples"}};
  for (const auto& [name, part] : parts) {
    std::vector<std::string> row{name, message(part.examples)};
    for (const auto& [metric, value] : part.metrics) {
      const std::size_t column = std::find(rows[0].begin() + 2, rows[0].end(), metric) - rows[0].begin();
      if (column == rows[0].size()) rows[0].push_back(metric);
      row.resize(std::max(row.size(), column + 1));
      row[column] = printed("%.4f", value);
    }
    rows.push_back(std::move(row));
  }
  return rows;
}

inline std::string describe_data(const Selection& examples) {
  std::vector<std::string> files;
  for (const std::filesystem::path& input : examples.source->inputs) files.push_back(input.string());
  return message(examples.size(), " examples", files.empty() ? "" : " from " + quoted_list(files));
}

/// As a shell would take it.
inline std::string command_text(const std::vector<std::string>& words) {
  constexpr std::string_view plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./=,:+";
  std::vector<std::string> quoted;
  for (const std::string& word : words) {
    std::string own;
    for (const char c : word) own += c == '\'' ? "'\\''" : std::string(1, c);
    quoted.push_back(!word.empty() && word.find_first_not_of(plain) == std::string::npos ? word : "'" + own + "'");
  }
  return joined(quoted, " ");
}

inline HtmlReport::Table what_was_run(const PreparedRun& run, const Scorer& model, const FineTuneOptions& options) {
  const Selection& examples = run.training.examples;
  HtmlReport::Table rows{{"setting", "value"},
                         {"model", run.job->model_name},
                         {"training data", describe_data(options.folds > 0 ? *examples.whole : examples)}};
  if (options.folds > 0) {
    rows.push_back({"folds", message(options.folds)});
  } else if (run.valid) {
    rows.push_back({"validation data", describe_data(run.valid->examples)});
  }
  if (!options.command.empty()) rows.push_back({"command", command_text(options.command)});
  rows.push_back({"seed", message(model.context.options().seed)});
  rows.push_back({"device", model.context.description()});
  rows.push_back({"precision", model.precision});
  rows.push_back({"learning rate", message(learning_rate(options, run.training.recipe))});
  rows.push_back({"batch size", message(options.batch)});
  return rows;
}

/// `scored` has given `evaluation`, unless that has no examples.
inline std::vector<HtmlReport::Section> report_sections(HtmlReport::Table settings, const Evaluation& evaluation,
                                                        const ScoredSet* scored, const std::string& group_column,
                                                        const std::vector<Evaluation>& folds = {}) {
  if (evaluation.examples == 0) return {{.title = "What was run", .rows = std::move(settings)}};
  NamedMetrics totals{{folds.empty() ? "validation" : "out of fold", {evaluation.examples, evaluation.metrics}}};
  for (const Evaluation& fold : folds)
    totals.push_back({message("fold ", totals.size()), {fold.examples, fold.metrics}});
  std::vector<HtmlReport::Section> sections{{.title = "Validation metrics", .rows = metrics_table("data", totals)},
                                            {.title = "What was run", .rows = std::move(settings)}};

  constexpr std::size_t most_rows = 1000;
  const auto add_parts = [&](const std::string& title, const std::string& kind, NamedMetrics parts) {
    if (parts.empty()) return;
    const bool is_cut = parts.size() > most_rows;
    if (is_cut) {
      std::stable_sort(parts.begin(), parts.end(),
                       [](const auto& a, const auto& b) { return a.second.examples > b.second.examples; });
      parts.resize(most_rows);
    }
    sections.push_back(
        {.title = is_cut ? message(title, ": the largest ", most_rows) : title, .rows = metrics_table(kind, parts)});
  };
  add_parts("Each class", "class", evaluation.classes);
  add_parts("Each group", group_column, {evaluation.groups.begin(), evaluation.groups.end()});
  if (HtmlReport::Table worst = scored->worst_examples(); worst.size() > 1)
    sections.push_back({.title = "The worst examples", .rows = std::move(worst)});
  return sections;
}

}  // namespace halfstep::detail::tasks
