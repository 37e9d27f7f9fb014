#pragma once

#include <halfstep/models/scores.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

// Training where some labels are rare.
namespace halfstep::detail::tasks {

/// For `class_weights`, from each class's examples.
inline std::vector<double> inverse_frequencies(std::vector<double> counts) {
  const double even = std::accumulate(counts.begin(), counts.end(), 0.0) / static_cast<double>(counts.size());
  for (double& weight : counts) weight = weight > 0 ? even / weight : 0;
  return counts;
}

/// An answer that is right for this share of the examples makes the others rare.
inline constexpr double dominant = 0.8;

/// The logits that give each label's share of so many rows; empty unless one answer is right for most of them.
///
/// A head that starts at even odds must first learn those shares. Every example then pulls the same way, Adam follows
/// at its full rate, and the encoder comes to give all texts the same features. A bias that has the shares spares it
/// that.
inline std::vector<float> prior_logits(const std::vector<double>& counts, double rows, Problem problem) {
  const bool picks_one = problem == Problem::single_label;
  const auto dominates = [&](double count) {
    return (picks_one ? count : std::max(count, rows - count)) >= dominant * rows;
  };
  if (std::none_of(counts.begin(), counts.end(), dominates)) return {};
  std::vector<float> logits;
  logits.reserve(counts.size());
  // Half an example keeps a label that never occurs finite.
  for (const double count : counts)
    logits.push_back(static_cast<float>(std::log((count + 0.5) / ((picks_one ? rows : rows - count) + 0.5))));
  return logits;
}

/// What to multiply a pretrained encoder's learning rate by. Where few examples differ from the usual answer, the full
/// rate learns them by heart within an epoch, and loses the features that would have ranked new ones.
inline double rate_factor(const std::vector<double>& counts, double rows, Problem problem) {
  double unusual = 0;
  if (problem == Problem::single_label) {
    unusual = rows - *std::max_element(counts.begin(), counts.end());
  } else {
    for (const double count : counts) unusual += std::min(count, rows - count);
  }
  constexpr double least_factor = 0.2;
  return std::clamp(std::sqrt(std::max(unusual, 0.0) / rows / (1 - dominant)), least_factor, 1.0);
}

}  // namespace halfstep::detail::tasks
