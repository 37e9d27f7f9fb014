#pragma once

#include <halfstep/tasks/labels/head.hpp>

namespace halfstep::detail::tasks {

/// Tells the rows that have no label, though their cells are not empty. They are left out, and counted.
class MissingLabels {
 public:
  /// None.
  MissingLabels() = default;

  /// For rows to train on. `survey` is of all of them.
  static MissingLabels in_training(const LabelSurvey& survey, const std::vector<std::string>& columns,
                                   const LabelOptions& options, const Head& stored, bool skip_faulty) {
    if (options.exact) return {};
    const bool known = std::any_of(stored.labels.begin(), stored.labels.end(), is_no_label_mark);
    const bool amounts = options.problem
                             ? options.problem == Problem::regression
                             : stored.problem == Problem::regression && fits_columns(stored, columns, survey);
    return {!known && !amounts && training_has_marks(survey, options, skip_faulty), skip_faulty};
  }

  /// For rows that are scored by a head.
  static MissingLabels in_evaluation(const LabelSurvey& survey, const LabelOptions& options, const Head& head,
                                     bool skip_faulty) {
    const Classes classes(head.labels, options.exact);
    const auto is_class = [&](bool (*is_missing)(const std::string&)) {
      return std::any_of(survey.spellings.begin(), survey.spellings.end(),
                         [&](const auto& entry) { return is_missing(entry.first) && classes.find(entry.first); });
    };
    // Beside 0 and 1 alone, -1 is the negative one of three classes, unless the head has only two.
    const bool two_sided = survey.has_zero && (head.labels.size() <= 2 || head.problem == Problem::multi_label);
    const bool marks = head.problem != Problem::regression && (two_sided || cannot_be_sentiment(survey));
    return {marks && !is_class(is_no_label_mark), skip_faulty && !is_class(is_gap_word)};
  }

  bool operator()(const LabelCells& cells) const {
    return std::any_of(cells.begin(), cells.end(), [&](const std::string& cell) {
      return (marks_ && is_no_label_mark(cell)) || (gap_words_ && is_gap_word(cell));
    });
  }

  /// False if no row of that survey is missing its label.
  bool may_occur_in(const LabelSurvey& survey) const {
    if (survey.columns() > 1) return (marks_ && survey.first_marked) || survey.words > 0;
    return std::any_of(survey.spellings.begin(), survey.spellings.end(),
                       [&](const auto& entry) { return (*this)({entry.first}); });
  }

 private:
  MissingLabels(bool marks, bool gap_words) : marks_(marks), gap_words_(gap_words) {}

  static bool cannot_be_sentiment(const LabelSurvey& survey) {
    return !survey.other_negatives &&
           (2 * survey.words > survey.rows || survey.largest > 1 || survey.has_minus_hundred);
  }

  /// Whether -1 or a dash among classes marks a row without one. Only if it is far rarer than a class is that certain.
  static bool classes_have_marks(const LabelSurvey& survey, const LabelOptions& options, bool skip_faulty) {
    if (!cannot_be_sentiment(survey) || survey.spellings.contains("+")) return false;
    Index marked = 0;
    std::string mark;
    for (const auto& [label, count] : survey.spellings) {
      if (!is_no_label_mark(label)) continue;
      marked += count;
      mark = std::max(mark, label);
    }
    if (20 * marked <= survey.rows || survey.has_minus_hundred || skip_faulty) return true;
    require(options.problem.has_value(), survey.describe(mark), ", which ", marked, " of ", survey.rows,
            " rows have, may be a class or mean that there is no label; give --task classes if it is a class, or "
            "--skip-faulty to leave those rows out");
    return false;
  }

  static bool training_has_marks(const LabelSurvey& survey, const LabelOptions& options, bool skip_faulty) {
    if (survey.other_negatives) return false;
    if (options.problem == Problem::multi_label || !options.separator.empty()) return true;
    if (survey.columns() == 1 && (!survey.fractions || options.problem))
      return classes_have_marks(survey, options, skip_faulty);
    if (!survey.first_marked) return false;
    if (survey.columns() > 1 && !survey.first_partly_marked && survey.has_zero && survey.largest <= 1) return true;
    fail(survey.first_partly_marked.value_or(*survey.first_marked).place,
         ": -1 may be a value, or mean that there is no label. Give --task regression if it is a value, or "
         "--task multi-label to leave such rows out");
  }

  bool marks_ = false;
  bool gap_words_ = false;
};

}  // namespace halfstep::detail::tasks
