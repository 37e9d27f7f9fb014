#pragma once

#include <halfstep/numeric/config.hpp>

#include <span>
#include <vector>

// Figures that depend only on the order of scores. They take doubles, so that no rounding makes ties.
namespace halfstep::detail {

struct Scored {
  double score;
  bool positive;
};

/// The chance that a positive outscores a negative, where a tie counts half.
double one_class_auc(std::vector<Scored> scored);

/// The sum of the precisions down to each positive, over `relevant`. Equal scores share a rank.
double average_precision(std::vector<Scored> scored, Index relevant);

/// log(p / (1 - p)) for each class of one example, where p is the softmax of its logits. That orders examples as p
/// does, but never rounds to the same 0 or 1.
void log_odds_of(std::span<const float> logits, std::span<double> odds);

}  // namespace halfstep::detail

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/metrics/ranking.ipp>
#endif
