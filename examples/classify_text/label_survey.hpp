#pragma once

#include <cmath>
#include <limits>
#include <unordered_map>

#include "classes.hpp"

namespace classify_text {

inline std::optional<float> as_number(const std::string& text) {
  char* end = nullptr;
  const float value = std::strtof(text.c_str(), &end);
  return end != text.c_str() && *end == '\0' && std::isfinite(value) ? std::optional(value) : std::nullopt;
}

/// What one pass shows of the training labels, in memory that does not grow with the rows.
struct LabelSurvey {
  static constexpr std::size_t max_classes = 500'000;

  hs::Index rows = 0, words = 0;  ///< Those are the labels that are no numbers.
  bool fractions = false;
  bool numbers_but_for_commas = true;
  /// The first row with a word; with a number outside 0 to 1; with a comma.
  std::optional<Row> first_word, first_large, first_comma;
  std::vector<double> means, squares;                    ///< Of each column; the squares are about the mean.
  std::unordered_map<std::string, hs::Index> spellings;  ///< Of the first column, up to one more than `max_classes`.

  std::unordered_map<std::string, std::string> first_places;  ///< Of the earliest of those.
  Tally empty_texts;

  void add(const Row& row) {
    ++rows;
    means.resize(row.labels.size()), squares.resize(row.labels.size());
    for (std::size_t i = 0; i < row.labels.size(); ++i) {
      const auto value = as_number(row.labels[i]);
      if (!value && words++ == 0) first_word = row;
      if (!value) continue;
      if ((*value < 0 || *value > 1) && !first_large) first_large = row;
      fractions |= *value != std::round(*value);
      const double change = *value - means[i];
      means[i] += change / static_cast<double>(rows);
      squares[i] += change * (*value - means[i]);
    }
    if (spellings.size() <= max_classes && ++spellings[row.labels[0]] == 1 && first_places.size() < 1000)
      first_places[row.labels[0]] = row.place;
    if (!row.tokens && trimmed(row.text).empty()) empty_texts.add(row.place);
    if (!numbers_but_for_commas) return;
    std::string pointed = row.labels[0];
    std::replace(pointed.begin(), pointed.end(), ',', '.');
    numbers_but_for_commas = as_number(pointed).has_value();
    if (pointed != row.labels[0] && !first_comma) first_comma = row;
  }

  /// Each under its most frequent spelling. Numbers come first and in their order, so that the label 10 is class 10.
  std::vector<std::string> classes(bool exact) const {
    hs::detail::require(spellings.size() <= max_classes, "there are more than ", max_classes,
                        " different labels; check --label-column and --task");
    std::map<std::pair<long, std::string>, std::map<std::pair<hs::Index, std::string>, int>> sorted;
    for (const auto& [label, count] : spellings) {
      const std::string key = exact ? label : class_key(label);
      sorted[{as_integer(key).value_or(std::numeric_limits<long>::max()), key}][{-count, label}];
    }
    std::vector<std::string> names;
    Tally merged, lonely;
    for (const auto& [key, variants] : sorted) {
      names.push_back(exact ? key.second : without_zero_fraction(variants.begin()->first.second));
      const auto& [negated_count, label] = variants.begin()->first;
      if (variants.size() == 1 && negated_count == -1 && first_places.contains(label))
        lonely.add(first_places.at(label) + ": '" + label + "'");
      for (auto other = std::next(variants.begin()); other != variants.end(); ++other)
        merged.add("'" + other->first.second + "' counts as '" + names.back() + "'");
    }
    if (lonely.count > 0) say("warning: classes with a single row, which may be a total or a slip: " + lonely.text());
    if (merged.count > 0) say("Other spellings of labels, which --exact-labels would keep apart: " + merged.text());
    for (const auto& [key, variants] : sorted) {
      for (const char* gap : {"na", "n/a", "#n/a", "nan", "null", "\\n"}) {
        if (key.second == gap)
          say("warning: the label '" + variants.begin()->first.second + "' may mark a gap, but is a class");
      }
      if (sorted.contains({key.first, key.second + "."}))
        say("warning: the labels '" + key.second + "' and '" + key.second + ".' look alike, but are two classes");
    }
    return names;
  }
};

}  // namespace classify_text
