#pragma once

#include <halfstep/io/json.hpp>
#include <halfstep/tasks/labels/classes.hpp>
#include <halfstep/tasks/labels/label_options.hpp>
#include <halfstep/tasks/run_files.hpp>
#include <halfstep/tasks/task_settings.hpp>

#include <filesystem>

namespace halfstep::detail::tasks {

/// What a classifier's outputs mean.
struct Head {
  std::vector<std::string> labels{};
  Problem problem = Problem::single_label;
  /// Whether someone has said that the label 0 stands for the first name, and so on. Names that we sorted are in no
  /// such order.
  bool numbered = false;
  /// Between the labels of a cell, if it was trained on such cells.
  std::string separator{};

  /// The names that numbers in a file stand for.
  std::vector<std::string> numbered_names(const LabelOptions& options) const {
    if (!options.class_names.empty()) return options.class_names;
    return numbered && !any_is_number(labels) ? labels : std::vector<std::string>{};
  }

  void record(TaskSettings& settings) const {
    settings["class_order"] = numbered ? "numbered" : "sorted";
    settings.erase("label_separator");
    if (!separator.empty()) settings["label_separator"] = separator;
  }
};

/// Columns are found whatever their case, so their names are compared that way.
inline std::vector<std::string> folded_names(std::vector<std::string> names) {
  for (std::string& name : names) name = folded_name(name);
  return names;
}

/// For each of `names`, its place among `others`. Empty unless both have the same names.
inline std::vector<Index> places_among(const std::vector<std::string>& names, const std::vector<std::string>& others) {
  const std::vector<std::string> ours = folded_names(names);
  const std::vector<std::string> theirs = folded_names(others);
  if (!std::is_permutation(ours.begin(), ours.end(), theirs.begin(), theirs.end())) return {};
  std::vector<Index> places;
  places.reserve(ours.size());
  for (const std::string& name : ours) places.push_back(std::find(theirs.begin(), theirs.end(), name) - theirs.begin());
  return places;
}

/// Whether some label columns are the outputs of a head for several labels or for numbers.
inline bool fits_columns(const Head& head, const std::vector<std::string>& columns, const LabelSurvey& survey) {
  if (head.problem == Problem::single_label || !head.separator.empty()) return false;
  if (head.labels.size() > 1) return !places_among(columns, head.labels).empty();
  if (columns.size() > 1 || survey.words > 0) return false;
  if (head.problem == Problem::multi_label) return !survey.first_large;
  return folded_names(columns) == folded_names(head.labels) || head.labels[0] == "LABEL_0" || survey.fractions;
}

/// A model that was trained on lists of labels reads them again. If the user gives the separator, that says that the
/// task is multi-label whatever the labels are, and `problem` then shows it.
inline void settle_separator(LabelOptions& options, const TaskSettings& settings) {
  if (!options.separator.empty()) {
    options.problem = options.problem.value_or(Problem::multi_label);
  } else if (options.problem.value_or(Problem::multi_label) == Problem::multi_label) {
    options.separator = recorded(settings, "label_separator");
    if (!options.separator.empty()) options.problem.reset();
  }
}

/// As --task spells it.
inline const char* problem_name(Problem problem) {
  constexpr const char* names[] = {"classes", "multi-label", "regression"};
  return names[static_cast<int>(problem)];
}

/// A folder of format 1 or from save_pretrained does not say how its classes were ordered. It is known by its log, or
/// by a config.json that has our key or the version that we once wrote and, unlike those of `transformers`, no dtype.
inline bool was_saved_by_halfstep(const std::filesystem::path& folder) {
  if (has_own_log(folder)) return true;
  if (!is_file(folder / "config.json")) return false;
  const Json config = read_json(folder / "config.json");
  const bool marked =
      config.value("transformers_version", Json()) == "5.0.0" || config.value("halfstep", Json()).contains("version");
  return marked && !config.contains("dtype") && !config.contains("torch_dtype");
}

/// The head of the model in a folder, whose settings are `config`.
template <class Config>
Head stored_head(const Config& config, const std::filesystem::path& folder) {
  Head head{.labels = config.labels,
            .problem = config.problem,
            .separator = recorded(config.task_settings, "label_separator")};
  if (head.labels.empty()) return head;
  const std::string order = recorded(config.task_settings, "class_order");
  const auto precedes = [](const auto& a, const auto& b) {
    return class_rank(class_key(a)) < class_rank(class_key(b));
  };
  const bool sorted = std::is_sorted(head.labels.begin(), head.labels.end(), precedes) ||
                      std::is_sorted(head.labels.begin(), head.labels.end());
  const bool nameless = head.labels[0] == "LABEL_0";
  head.numbered = order.empty() ? nameless || !sorted || !was_saved_by_halfstep(folder) : order == "numbered";
  return head;
}

}  // namespace halfstep::detail::tasks
