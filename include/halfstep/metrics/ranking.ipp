#pragma once

#include <halfstep/metrics/ranking.hpp>
#include <halfstep/numeric/scalar_math.hpp>

#include <algorithm>
#include <cmath>

namespace halfstep::detail {

/// Highest first.
HALFSTEP_CORE_INLINE void sort_by_score(std::vector<Scored>& scored) {
  std::sort(scored.begin(), scored.end(), [](const Scored& a, const Scored& b) { return a.score > b.score; });
}

HALFSTEP_CORE_INLINE double one_class_auc(std::vector<Scored> scored) {
  sort_by_score(scored);
  double wins = 0, positives = 0, negatives = 0;
  for (std::size_t i = 0; i < scored.size();) {
    double tied_positives = 0, tied_negatives = 0;
    for (const double score = scored[i].score; i < scored.size() && !(scored[i].score < score); ++i)
      ++(scored[i].positive ? tied_positives : tied_negatives);
    wins += tied_negatives * (positives + tied_positives / 2);
    positives += tied_positives;
    negatives += tied_negatives;
  }
  return wins / (positives * negatives);
}

HALFSTEP_CORE_INLINE double average_precision(std::vector<Scored> scored, Index relevant) {
  sort_by_score(scored);
  double total = 0, right = 0;
  for (std::size_t i = 0; i < scored.size();) {
    const double before = right;
    for (const double score = scored[i].score; i < scored.size() && !(scored[i].score < score); ++i)
      right += scored[i].positive ? 1 : 0;
    total += (right - before) * right / static_cast<double>(i);
  }
  return total / static_cast<double>(relevant);
}

HALFSTEP_CORE_INLINE void log_odds_of(std::span<const float> logits, std::span<double> odds) {
  const auto best = static_cast<std::size_t>(std::max_element(logits.begin(), logits.end()) - logits.begin());
  double second = -math::infinity<double>();
  for (std::size_t c = 0; c < logits.size(); ++c) {
    if (c != best) second = std::max<double>(second, logits[c]);
  }
  // The others' sum is taken relative to their own largest, so that it cannot underflow.
  double others = 0;
  for (std::size_t c = 0; c < logits.size(); ++c) {
    if (c != best) others += logits[c] == second ? 1 : std::exp(logits[c] - second);
  }
  const double top = logits[best], rest = others * std::exp(second - top);
  for (std::size_t c = 0; c < logits.size(); ++c) {
    const double gap = logits[c] - top;
    odds[c] = c == best ? top - second - std::log(others) : gap - std::log1p(std::max(0.0, rest - std::exp(gap)));
  }
}

}  // namespace halfstep::detail
