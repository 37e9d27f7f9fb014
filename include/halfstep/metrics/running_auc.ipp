#pragma once

#include <halfstep/metrics/running_auc.hpp>

#include <algorithm>

namespace halfstep::detail {

HALFSTEP_CORE_INLINE RunningAuc::RunningAuc(std::vector<Positive> positives) {
  std::sort(positives.begin(), positives.end());
  scores_.reserve(positives.size());
  for (const auto& [label, score] : positives) {
    if (labels_.empty() || labels_.back().number != label)
      labels_.push_back({.number = label, .first = std::ssize(scores_), .count = 0, .half_wins = 0});
    ++labels_.back().count;
    scores_.push_back(score);
  }
}

HALFSTEP_CORE_INLINE void RunningAuc::add(std::span<const float> scores) {
  ++examples_;
  for (Label& label : labels_) {
    const float score = scores[label.number];
    const float* const first = scores_.data() + label.first;
    const float* const last = first + label.count;
    const float* const tied = std::lower_bound(first, last, score);
    const float* const above = tied != last && *tied == score ? std::upper_bound(tied, last, score) : tied;
    label.half_wins += 2 * (last - above) + (above - tied);
  }
}

HALFSTEP_CORE_INLINE std::optional<double> RunningAuc::mean() const {
  double total = 0;
  double count = 0;
  for (const Label& label : labels_) {
    if (label.count == examples_) continue;
    // Among themselves, the positives win half of all pairs.
    const double wins = static_cast<double>(label.half_wins - label.count * label.count) / 2;
    total += wins / (static_cast<double>(label.count) * static_cast<double>(examples_ - label.count));
    ++count;
  }
  return count > 0 ? std::optional(total / count) : std::nullopt;
}

}  // namespace halfstep::detail
