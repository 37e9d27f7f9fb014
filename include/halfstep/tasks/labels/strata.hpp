#pragma once

#include <halfstep/tasks/labels/label_options.hpp>
#include <halfstep/tasks/labels/label_survey.hpp>

#include <map>

namespace halfstep::detail::tasks {

/// Numbers the kinds of example that holding out divides in the same proportion: the classes, or with several labels,
/// each example's rarest one. Amounts are all of one kind.
class Strata {
 public:
  Strata(const LabelSurvey& survey, LabelOptions options) : survey_(survey), options_(std::move(options)) {}

  std::uint32_t operator()(const LabelCells& cells) {
    const auto next = static_cast<std::uint32_t>(numbers_.size());
    return numbers_.try_emplace(kind_of(cells), next).first->second;
  }

 private:
  std::string kind_of(const LabelCells& cells) {
    if (!options_.separator.empty()) return rarest_of(listed_in(cells[0]));
    if (options_.problem == Problem::regression) return "";
    const bool amounts = survey_.words == survey_.formatted_numbers && survey_.are_mostly_distinct();
    const bool classes = cells.size() == 1 && (survey_.words > 0 || !survey_.fractions) && !amounts;
    if (options_.problem ? options_.problem == Problem::single_label : classes)
      return options_.exact ? cells[0] : class_key(cells[0]);
    return survey_.largest > 1 || survey_.other_negatives ? "" : rarest_of(columns_that_hold(cells));
  }

  /// With how many rows have each.
  using Labels = std::vector<std::pair<double, std::string>>;

  Labels listed_in(const std::string& cell) const {
    Labels labels;
    for (const std::string& label : labels_in(cell, options_.separator)) {
      const auto counted = survey_.spellings.find(label);
      labels.emplace_back(counted == survey_.spellings.end() ? 1 : counted->second, label);
    }
    return labels;
  }

  Labels columns_that_hold(const LabelCells& cells) const {
    Labels labels;
    for (std::size_t column = 0; column < cells.size(); ++column) {
      if (as_number(cells[column]).value_or(0) >= 0.5F)
        labels.emplace_back(survey_.means[column] * static_cast<double>(survey_.rows), std::to_string(column));
    }
    return labels;
  }

  /// The first example of each label is a kind of its own. It is then never held out, so every label is trained on.
  std::string rarest_of(const Labels& labels) {
    const std::size_t before = seen_.size();
    for (const auto& [count, label] : labels) seen_.insert(label);
    if (seen_.size() > before) return message("first of ", seen_.size());
    return labels.empty() ? "" : "rarest " + std::min_element(labels.begin(), labels.end())->second;
  }

  const LabelSurvey& survey_;
  LabelOptions options_;
  std::map<std::string, std::uint32_t> numbers_;
  std::set<std::string> seen_;
};

}  // namespace halfstep::detail::tasks
