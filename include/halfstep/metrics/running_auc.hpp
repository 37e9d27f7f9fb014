#pragma once

#include <halfstep/numeric/config.hpp>

#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

namespace halfstep::detail {

/// The mean area under the ROC curve of many labels, without a table of examples by labels. It holds only the score
/// of each label that holds, and is then shown all examples in turn. Each area is exactly that of `one_class_auc`.
class RunningAuc {
 public:
  using Positive = std::pair<std::int32_t, float>;  ///< A label, and its score for an example that has it.

  explicit RunningAuc(std::vector<Positive> positives);

  /// One example's score for each label.
  void add(std::span<const float> scores);

  /// Over the labels that hold for some examples but not all, if there are any.
  std::optional<double> mean() const;

 private:
  struct Label {
    std::int32_t number;
    Index first, count;  // In `scores_`.
    Index half_wins;     // Of its positives over all examples, themselves included. A tie is one, and a win two.
  };

  std::vector<Label> labels_;
  std::vector<float> scores_;  // By label, and then rising.
  Index examples_ = 0;
};

}  // namespace halfstep::detail

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/metrics/running_auc.ipp>
#endif
