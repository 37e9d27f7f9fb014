#pragma once

#include <halfstep/tasks/batch.hpp>
#include <halfstep/tasks/labels/head_choice.hpp>

namespace halfstep::detail::tasks {

/// What some examples should get from a head.
struct Targets {
  std::vector<std::int32_t> classes{};  ///< One for each example, where exactly one holds. -1 is none of them.
  std::vector<float> values{};          ///< From columns of numbers: [examples, outputs].
  /// From lists of labels, which may be a few of very many: all that hold, and where each example's end.
  std::vector<std::int32_t> listed{};
  std::vector<Index> list_ends{};

  /// Appends an example's value for each output.
  void append_values(Index row, Index outputs, std::vector<float>& to) const {
    if (list_ends.empty()) {
      to.insert(to.end(), values.begin() + row * outputs, values.begin() + (row + 1) * outputs);
      return;
    }
    const Index first = std::ssize(to);
    to.resize(first + outputs);
    for (Index i = row == 0 ? 0 : list_ends[row - 1]; i < list_ends[row]; ++i) to[first + listed[i]] = 1;
  }

  void append_to(Batch& batch, Index row, Index outputs) const {
    if (classes.empty()) {
      append_values(row, outputs, batch.values);
    } else {
      batch.classes.push_back(classes[row]);
    }
  }

  /// Over all examples.
  Index most_that_hold() const { return std::ssize(classes) + std::ssize(values) + std::ssize(listed); }
};

/// Turns the cells of some label columns into a head's targets.
class TargetEncoder {
 public:
  TargetEncoder(Head head, const std::vector<std::string>& columns, const LabelOptions& options)
      : head_(std::move(head)),
        classes_(head_.labels, options.exact, head_.numbered_names(options)),
        separator_(options.separator) {
    const bool one_column = head_.problem == Problem::single_label || !separator_.empty();
    const std::size_t needed = one_column ? 1 : head_.labels.size();
    require(columns.size() == needed, "the model needs ", needed, needed == 1 ? " name" : " names",
            " in --label-column", one_column ? "" : ", for " + quoted_list(head_.labels));
    require(separator_.empty() || head_.problem == Problem::multi_label,
            "--label-separator needs a model that was trained for --task multi-label");
    if (!one_column) match_columns(columns);
  }

  Index outputs() const { return std::ssize(head_.labels); }

  void append(const LabelCells& cells, const GetPlace& place, Targets& targets) const {
    if (head_.problem == Problem::single_label) {
      targets.classes.push_back(cells[0].empty() ? -1 : class_of(cells[0], place));
    } else if (separator_.empty()) {
      for (const Index column : column_of_output_) targets.values.push_back(number_in(cells, column, place));
    } else {
      for (const std::string& label : labels_in(cells[0], separator_)) targets.listed.push_back(class_of(label, place));
      targets.list_ends.push_back(std::ssize(targets.listed));
    }
  }

  /// Throws what a row of the survey would throw later.
  void check(const LabelSurvey& survey) const {
    frequencies(survey);
    Targets unused;
    for (const auto& row : {survey.first_word, survey.first_large}) {
      if (row)
        append(
            row->cells, [&] { return row->place; }, unused);
    }
  }

  /// For each output, the examples that have it, or the sum of its values.
  std::vector<double> frequencies(const LabelSurvey& survey) const {
    std::vector<double> sums(head_.labels.size());
    for (std::size_t output = 0; output < column_of_output_.size(); ++output)
      sums[output] = survey.means[column_of_output_[output]] * static_cast<double>(survey.rows);
    if (!column_of_output_.empty()) return sums;
    for (const auto& entry : survey.spellings) {
      const auto place = [&] {
        return survey.first_places.contains(entry.first) ? survey.first_places.at(entry.first) : "the training data";
      };
      // A cell may have two spellings of one label.
      double& sum = sums[class_of(entry.first, place)];
      sum = std::min(sum + static_cast<double>(entry.second), static_cast<double>(survey.rows));
    }
    return sums;
  }

  /// Values that a survey has for each column, in the order of the outputs.
  std::vector<double> by_output(const std::vector<double>& by_column) const {
    std::vector<double> values;
    values.reserve(column_of_output_.size());
    for (const Index column : column_of_output_) values.push_back(by_column[column]);
    return values;
  }

 private:
  /// By name in any order. Columns of other names stand for the outputs in their order.
  void match_columns(const std::vector<std::string>& columns) {
    column_of_output_ = places_among(head_.labels, columns);
    if (!column_of_output_.empty()) return;
    const std::vector<std::string> outputs = folded_names(head_.labels);
    for (Index i = 0; i < std::ssize(columns); ++i) {
      const std::string name = folded_name(columns[i]);
      require(name == outputs[i] || std::count(outputs.begin(), outputs.end(), name) == 0, "--label-column has '",
              columns[i], "' where the model has '", head_.labels[i], "'");
      column_of_output_.push_back(i);
    }
  }

  std::int32_t class_of(const std::string& label, const GetPlace& place) const {
    if (const auto number = classes_.find(label)) return *number;
    const bool untied = as_integer(class_key(label)) && !head_.numbered && !any_is_number(head_.labels);
    fail(place(), ": the label '", label, "' is not one of the model's classes, ", quoted_list(head_.labels),
         untied ? ". Say which of them the numbers 0, 1 and so on stand for, with --class-names" : "");
  }

  float number_in(const LabelCells& cells, Index column, const GetPlace& place) const {
    const bool share = head_.problem == Problem::multi_label;
    const std::optional<float> value = as_number(cells[column]);
    if (value && (!share || (*value >= 0 && *value <= 1))) return *value;
    const auto output = std::find(column_of_output_.begin(), column_of_output_.end(), column);
    fail(place(), ": '", head_.labels[output - column_of_output_.begin()], "' must be a number",
         share ? " from 0 to 1" : "", " for --task ", problem_name(head_.problem), ", not '", cells[column], "'");
  }

  Head head_;
  Classes classes_;
  std::string separator_;
  std::vector<Index> column_of_output_;  // Empty if the cells name classes.
};

}  // namespace halfstep::detail::tasks
