#pragma once

#include <halfstep/text.hpp>

#include <cmath>
#include <set>

#include "../support/text_recipe.hpp"
#include "label_survey.hpp"

// What the model is to predict, from the flags, the labels and the head that it has.
namespace classify_text {

inline std::string task_name(hs::Problem problem) { return task_names[static_cast<int>(problem)]; }

inline std::string last_layer(const hs::BertConfig& config) { return hs::detail::family_of(config).head.output; }

/// [rows, label columns].
inline hs::HostTensor<float> targets_of(const std::vector<Row>& rows, const hs::BertConfig& config) {
  hs::HostTensor<float> targets{{std::ssize(rows), std::ssize(config.labels)}};
  const bool shares = config.problem == hs::Problem::multi_label;
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.labels.size(); ++i) {
      const auto value = as_number(row.labels[i]);
      if (!value || (shares && (*value < 0 || *value > 1))) {
        throw hs::Error(row.place + ": '" + config.labels[i] + "' must be a number" + (shares ? " from 0 to 1" : "") +
                        " for --task " + task_name(config.problem) + ", not '" + row.labels[i] + "'");
      }
      targets.values.push_back(*value);
    }
  }
  return targets;
}

/// One column holds classes unless it has numbers with fractions. Numbers from 0 to 1 are taken for probabilities.
inline hs::Problem problem_of(const LabelSurvey& survey) {
  // "0,2" may be a fraction or a list of classes, so it is not guessed at.
  if (survey.numbers_but_for_commas && survey.first_comma) {
    throw hs::Error(survey.first_comma->place + ": the label '" + survey.first_comma->labels[0] +
                    "' has a comma; write numbers with a decimal point, or give --task classes");
  }
  const bool one_column = survey.means.size() == 1;
  // A few words among numbers are likelier gaps, such as NA, than classes.
  if (one_column && survey.words > 0 && (survey.fractions ? 2 : 5) * survey.words < survey.rows) {
    throw hs::Error(survey.first_word->place + ": the label '" + survey.first_word->labels[0] +
                    "' is not a number, though most are; give --task classes if they all name classes");
  }
  if (one_column && (survey.words > 0 || !survey.fractions)) return hs::Problem::single_label;
  return survey.first_large ? hs::Problem::regression : hs::Problem::multi_label;
}

/// Columns are found whatever their case, so their names are compared that way.
inline std::vector<std::string> folded(std::vector<std::string> names) {
  for (std::string& name : names) name = hs::detail::ascii_lowercase(trimmed(first_name(name)));
  return names;
}

/// Sets the head for training on the labels of `columns`.
inline void choose_head(hs::BertConfig& config, const LabelSurvey& survey, const std::vector<std::string>& columns,
                        const Flags& flags) {
  std::vector<std::string> names(columns.size());
  std::transform(columns.begin(), columns.end(), names.begin(), first_name);
  if (std::set(names.begin(), names.end()).size() < names.size())
    throw hs::Error("--label-column names a column twice");
  const auto named = std::find(std::begin(task_names), std::end(task_names), flags.task);
  const bool continued = config.problem != hs::Problem::single_label && folded(config.labels) == folded(names);
  const hs::Problem problem = named != std::end(task_names) ? static_cast<hs::Problem>(named - std::begin(task_names))
                              : continued                   ? config.problem
                                                            : problem_of(survey);
  if (problem == hs::Problem::single_label) {
    if (columns.size() > 1) throw hs::Error("--task classes takes one --label-column");
    if (config.problem != problem) config.labels.clear();
    config.labels = classes_for(config.labels, survey.spellings, survey.first_places, flags.exact_labels);
  } else {
    if (flags.task.empty())
      say((continued ? "The model was trained for --task " : "The labels suit --task ") + task_name(problem) +
          ", so that is used.");
    if (flags.class_weights) throw hs::Error("--class-weights needs --task classes, not " + task_name(problem));
    if (!continued) config.labels = names;
  }
  config.problem = problem;
  // The rows that would be refused later, if any are.
  for (const auto& row : {survey.first_word, survey.first_large}) {
    if (row && problem != hs::Problem::single_label) targets_of({*row}, config);
  }
}

/// The label columns for a model that is not trained further. By default they are those that it was trained on.
inline std::vector<std::string> columns_for(const hs::BertConfig& config, const Flags& flags) {
  const bool classes = config.problem == hs::Problem::single_label;
  if (config.labels.size() < (classes ? 2U : 1U))
    throw hs::Error(flags.model + " has no head for whole texts: give --train");
  if (!flags.task.empty() && flags.task != task_name(config.problem)) {
    throw hs::Error(flags.model + " was trained for --task " + task_name(config.problem) +
                    ": give --train to change that");
  }
  const std::vector<std::string>& given = flags.label_columns;
  const std::size_t needed = classes ? 1 : config.labels.size();
  if (given.empty()) return needed > 1 ? config.labels : std::vector{classes ? "" : config.labels[0] + "|label"};
  if (given.size() != needed)
    throw hs::Error(flags.model + " needs " + std::to_string(needed) + " names in --label-column");
  const std::vector<std::string> ours = folded(config.labels), theirs = folded(given);
  for (std::size_t i = 0; !classes && i < needed; ++i) {
    if (theirs[i] != ours[i] && std::count(ours.begin(), ours.end(), theirs[i]) > 0) {
      throw hs::Error("--label-column has '" + given[i] + "' where the model has '" + config.labels[i] + "'");
    }
  }
  return given;
}

}  // namespace classify_text
