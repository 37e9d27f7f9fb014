#pragma once

#include <halfstep/models/scores.hpp>

#include <optional>
#include <string>
#include <vector>

namespace halfstep {

/// What the labels of texts or images mean, where the files leave that open.
struct LabelOptions {
  /// By default that of a head that fits, or else what the labels suit.
  std::optional<Problem> problem{};
  /// Take each label as it is written: keep its spellings apart, and make classes of "-1", "NA" and "a,b".
  bool exact = false;
  /// What stands between several labels in one cell.
  std::string separator{};
  /// The classes that the labels 0, 1, 2 and so on stand for.
  std::vector<std::string> class_names{};
  /// Weigh each class by the inverse of its frequency.
  bool class_weights = false;
  /// The share of each target that is spread evenly over the classes.
  double smoothing = 0;
  /// A column with a weight for each training example's loss. Only their proportions count.
  std::string weight_column{};
};

}  // namespace halfstep
