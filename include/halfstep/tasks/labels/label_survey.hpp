#pragma once

#include <halfstep/tasks/labels/label_text.hpp>

#include <functional>
#include <set>
#include <unordered_map>

namespace halfstep::detail::tasks {

/// One example's labels: a cell for each label column.
using LabelCells = std::vector<std::string>;
/// Names an example, if a message needs that.
using GetPlace = std::function<std::string()>;
using LabelCounts = std::unordered_map<std::string, Index>;

inline constexpr std::size_t max_classes = 500'000;

/// What one pass shows of the labels, in memory that does not grow with the rows.
class LabelSurvey {
 public:
  struct Sample {
    std::string place;
    LabelCells cells;
  };

  /// With a separator, a cell holds any number of labels.
  explicit LabelSurvey(std::string separator = "") : separator_(std::move(separator)) {}

  void add(const LabelCells& cells, const GetPlace& place) {
    ++rows;
    if (!separator_.empty()) {
      const std::vector<std::string> listed = labels_in(cells[0], separator_);
      for (const std::string& label : std::set(listed.begin(), listed.end())) count(label, place);
      return;
    }
    count(cells[0], place);
    means.resize(cells.size());
    squares.resize(cells.size());
    const auto note = [&](std::optional<Sample>& first) {
      if (!first) first = Sample{place(), cells};
    };
    std::size_t marks = 0;
    for (std::size_t column = 0; column < cells.size(); ++column) {
      const std::optional<float> value = as_number(cells[column]);
      if (!value) {
        ++words;
        note(first_word);
        if (!is_formatted_number(cells[column])) continue;
        ++formatted_numbers;
        note(first_formatted);
        continue;
      }
      if (*value < 0 || *value > 1) note(first_large);
      marks += is_no_label_number(*value) ? 1 : 0;
      add_number(column, *value);
    }
    if (marks > 0) note(first_marked);
    if (marks > 0 && marks < cells.size()) note(first_partly_marked);
  }

  std::size_t columns() const { return separator_.empty() ? means.size() : 1; }

  bool are_mostly_distinct() const { return spellings.size() > 20 && 2 * std::ssize(spellings) > rows; }

  /// The place of a label's first row, followed by the label.
  std::string describe(const std::string& label) const {
    const auto found = first_places.find(label);
    return message(found == first_places.end() ? "" : found->second + ": ", "the label '", label, "'");
  }

  Index rows = 0;
  Index words = 0;              ///< Labels that are no numbers.
  Index formatted_numbers = 0;  ///< Those of the words that people would read as numbers.
  bool fractions = false;
  bool has_zero = false;
  bool has_minus_hundred = false;
  bool other_negatives = false;  ///< Than the numbers that can stand for no label.
  float largest = 0;

  std::optional<Sample> first_word;
  std::optional<Sample> first_formatted;
  std::optional<Sample> first_large;          ///< With a number outside 0 to 1.
  std::optional<Sample> first_marked;         ///< With a number that can stand for no label.
  std::optional<Sample> first_partly_marked;  ///< With that in only some of its columns.

  std::vector<double> means;    ///< Of each column.
  std::vector<double> squares;  ///< Of each column, about its mean.
  LabelCounts spellings;        ///< Of the first column, up to one more than `max_classes`.
  std::unordered_map<std::string, std::string> first_places;  ///< Of the earliest of those.

 private:
  void count(const std::string& label, const GetPlace& place) {
    if (spellings.size() <= max_classes && ++spellings[label] == 1 && first_places.size() < 1000)
      first_places[label] = place();
  }

  void add_number(std::size_t column, float value) {
    fractions |= value != std::round(value);
    has_zero |= value == 0;
    has_minus_hundred |= value == -100;
    other_negatives |= value < 0 && !is_no_label_number(value);
    largest = std::max(largest, value);
    const double change = value - means[column];
    means[column] += change / static_cast<double>(rows);
    squares[column] += change * (value - means[column]);
  }

  std::string separator_;
};

}  // namespace halfstep::detail::tasks
