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
  std::string kind_of(const LabelCells& cells) const {
    if (!options_.separator.empty()) return rarest_listed(cells[0]);
    if (options_.problem == Problem::regression) return "";
    const bool amounts = survey_.words == survey_.formatted_numbers && survey_.are_mostly_distinct();
    const bool classes = cells.size() == 1 && (survey_.words > 0 || !survey_.fractions) && !amounts;
    if (options_.problem ? options_.problem == Problem::single_label : classes)
      return options_.exact ? cells[0] : class_key(cells[0]);
    return survey_.largest > 1 || survey_.other_negatives ? "" : rarest_column(cells);
  }

  std::string rarest_listed(const std::string& cell) const {
    std::optional<std::pair<Index, std::string>> rarest;
    for (const std::string& label : labels_in(cell, options_.separator)) {
      const auto counted = survey_.spellings.find(label);
      const std::pair entry(counted == survey_.spellings.end() ? 1 : counted->second, label);
      if (!rarest || entry < *rarest) rarest = entry;
    }
    return rarest ? rarest->second : "";
  }

  std::string rarest_column(const LabelCells& cells) const {
    std::optional<std::size_t> rarest;
    for (std::size_t column = 0; column < cells.size(); ++column) {
      const bool holds = as_number(cells[column]).value_or(0) >= 0.5F;
      if (holds && (!rarest || survey_.means[column] < survey_.means[*rarest])) rarest = column;
    }
    return rarest ? std::to_string(*rarest) : "";
  }

  const LabelSurvey& survey_;
  LabelOptions options_;
  std::map<std::string, std::uint32_t> numbers_;
};

}  // namespace halfstep::detail::tasks
