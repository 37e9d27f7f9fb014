#pragma once

#include <cmath>
#include <limits>

#include "../support/classes.hpp"
#include "rows.hpp"

namespace classify_text {

inline std::optional<float> as_number(const std::string& text) {
  char* end = nullptr;
  const float value = std::strtof(text.c_str(), &end);
  return end != text.c_str() && *end == '\0' && std::isfinite(value) ? std::optional(value) : std::nullopt;
}

/// What one pass shows of the training labels, in memory that does not grow with the rows.
struct LabelSurvey {
  hs::Index rows = 0, words = 0;  ///< Those are the labels that are no numbers.
  bool fractions = false;
  bool numbers_but_for_commas = true;
  /// The first row with a word; with a number outside 0 to 1; with a comma.
  std::optional<Row> first_word, first_large, first_comma;
  std::vector<double> means, squares;  ///< Of each column; the squares are about the mean.
  LabelCounts spellings;               ///< Of the first column, up to one more than `max_classes`.

  LabelPlaces first_places;  ///< Of the earliest of those.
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
};

}  // namespace classify_text
