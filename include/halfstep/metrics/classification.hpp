#pragma once

#include <halfstep/metrics/class_ids.hpp>
#include <halfstep/metrics/ranking.hpp>
#include <halfstep/tensor/tensor.hpp>

#include <span>
#include <vector>

namespace halfstep {

/// The first class with the highest score, for each row of [examples, classes].
std::vector<std::int32_t> best_classes(const HostTensor<float>& scores);

/// From logits or probabilities [examples, classes].
double accuracy(const HostTensor<float>& scores, const ClassIds& labels);

/// The `count` best classes of each row of [examples, classes], best first, or all of them. Among equals the first
/// wins.
HostTensor<std::int32_t> top_classes(const HostTensor<float>& scores, Index count);

/// The share of examples whose label is among their `k` best classes.
double top_k_accuracy(const HostTensor<float>& scores, const ClassIds& labels, Index k);

/// From one prediction for each example, all ranked by confidence: the mean, over the examples that have a class, of
/// the precision down to each right one. A negative label stands for no class. Equal confidences share a rank.
double global_average_precision(const ClassIds& predictions, std::span<const float> confidences,
                                const ClassIds& labels);

/// From probabilities [examples, classes]: class 1's area if there are two, otherwise the mean of each class that
/// occurs against the rest. The labels must hold at least two classes.
double roc_auc(const HostTensor<float>& probabilities, const ClassIds& labels);

/// log(p / (1 - p)) for each of the logits [examples, classes], where p is their softmax. It ranks as p does, without
/// the ties that come when a confident model's probabilities round to 0 and 1.
HostTensor<double> log_odds(const HostTensor<float>& logits);

/// The roc_auc of the logits' softmax, without rounding that.
double roc_auc_from_logits(const HostTensor<float>& logits, const ClassIds& labels);

/// The global_average_precision of each example's best class, ranked by its softmax, without rounding that.
double global_average_precision_from_logits(const HostTensor<float>& logits, const ClassIds& labels);

}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/metrics/classification.ipp>
#endif
