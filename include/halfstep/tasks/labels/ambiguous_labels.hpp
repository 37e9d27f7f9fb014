#pragma once

#include <halfstep/tasks/labels/label_survey.hpp>

#include <map>
#include <set>

// Labels that would train as classes without an error, though they are likelier to mean something else.
namespace halfstep::detail::tasks {

/// In order, so that a message names the same label each time.
inline std::set<std::string> sorted_labels(const LabelSurvey& survey) {
  std::set<std::string> labels;
  for (const auto& [label, count] : survey.spellings) labels.insert(label);
  return labels;
}

/// "billing,refund" beside "billing" and "refund" is two labels. "Paris, France" and "very good" are one.
inline void refuse_joined_labels(const LabelSurvey& survey) {
  const std::set<std::string> labels = sorted_labels(survey);
  const auto refuse = [&](const std::string& label, const std::string& separator) {
    fail(survey.describe(label), " looks like a list of labels; give --label-separator '", separator,
         "' if it is, or --exact-labels if it names one class");
  };
  for (const std::string& label : labels) {
    const bool list = is_bracketed(label) && (label == "[]" || label.find_first_of(",'\"") != std::string::npos);
    if (list) refuse(label, ",");
  }
  for (const std::string separator : {",", ";", "|", "+", "/", " "}) {
    std::map<std::string, int> uses;
    for (const std::string& label : labels) {
      for (const std::string& part : labels_in(label, separator)) ++uses[part];
    }
    // Names have these too, so there each part must also be a label by itself.
    const bool common_in_names = separator == " " || separator == "/";
    const auto is_label = [&](const std::string& part) {
      return common_in_names ? labels.contains(part) : uses[part] > 1;
    };
    for (const std::string& label : labels) {
      const std::vector<std::string> parts = labels_in(label, separator);
      if (parts.size() > 1 && std::all_of(parts.begin(), parts.end(), is_label)) refuse(label, separator);
    }
  }
}

inline void refuse_gaps_and_slips(const LabelSurvey& survey) {
  const std::set<std::string> labels = sorted_labels(survey);
  std::set<std::string> keys;
  for (const std::string& label : labels) keys.insert(class_key(label));
  for (const std::string& label : labels) {
    require(!is_gap_word(label), survey.describe(label),
            " may mark a gap; give --skip-faulty to leave such rows out, or --exact-labels if it names a class");
    const std::string key = class_key(label);
    require(!key.ends_with('.') || !keys.contains(key.substr(0, key.size() - 1)), survey.describe(label),
            " differs from another by its full stop alone; mend it, or give --exact-labels if they are two classes");
  }
}

/// A column of numbers, some of which cannot be read as such, or which are too many to be classes.
inline void refuse_numbers_as_classes(const LabelSurvey& survey) {
  const Index other_words = survey.words - survey.formatted_numbers;
  if (survey.formatted_numbers > other_words && 2 * other_words < survey.rows) {
    fail(survey.first_formatted->place, ": the label '", survey.first_formatted->cells[0],
         "' has a comma or another mark; write plain numbers with a decimal point, or give --label-separator for "
         "several labels, or --task classes");
  }
  // A few words among numbers are likelier gaps, such as NA, than classes.
  if (survey.words > 0 && (survey.fractions ? 2 : 5) * survey.words < survey.rows) {
    fail(survey.first_word->place, ": the label '", survey.first_word->cells[0],
         "' is not a number, though most are; give --task classes if they all name classes");
  }
  require(survey.words > 0 || survey.fractions || !survey.are_mostly_distinct(), survey.rows, " rows have ",
          survey.spellings.size(),
          " different whole numbers as labels; give --task regression if they are amounts, or else --task classes");
}

}  // namespace halfstep::detail::tasks
