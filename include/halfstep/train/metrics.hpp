#pragma once

#include <halfstep/tensor/tensor.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <vector>

namespace halfstep {
namespace detail {

inline void require_scores(const char* metric, const HostTensor<float>& scores, std::span<const std::int32_t> labels) {
  const Shape& shape = scores.shape;
  require(shape.rank() == 2 && !labels.empty() && shape[0] == std::ssize(labels) &&
              shape.elements() == std::ssize(scores.values),
          metric, ": needs scores [examples, classes] with one label each, but got ", shape, " and ", labels.size(),
          " labels");
  for (Index i = 0; i < shape.elements(); ++i)
    require(!std::isnan(scores.values[i]), metric, ": example ", i / shape[1], " has a NaN score");
  for (const std::int32_t label : labels) {
    require(label >= 0 && label < shape[1], metric, ": the label ", label, " is not among ", shape[1], " classes");
  }
}

/// The chance that a positive outscores a negative, where a tie counts half.
inline double one_class_auc(std::vector<std::pair<float, bool>> scored) {
  std::sort(scored.begin(), scored.end());
  double wins = 0, positives = 0, negatives = 0;
  for (std::size_t i = 0; i < scored.size();) {
    double tied[2] = {0, 0};
    for (const float score = scored[i].first; i < scored.size() && scored[i].first == score; ++i)
      ++tied[scored[i].second ? 1 : 0];
    wins += tied[1] * (negatives + tied[0] / 2);
    negatives += tied[0];
    positives += tied[1];
  }
  return wins / (positives * negatives);
}

}  // namespace detail

/// The first class with the highest score, for each row of [examples, classes].
inline std::vector<std::int32_t> best_classes(const HostTensor<float>& scores) {
  const Shape& shape = scores.shape;
  detail::require(shape.rank() == 2 && shape[1] > 0 && shape.elements() == std::ssize(scores.values),
                  "best_classes: needs scores [examples, classes], but got ", shape);
  std::vector<std::int32_t> best;
  for (auto row = scores.values.begin(); row != scores.values.end(); row += shape[1]) {
    best.push_back(static_cast<std::int32_t>(std::max_element(row, row + shape[1]) - row));
  }
  return best;
}

/// From logits or probabilities [examples, classes].
inline double accuracy(const HostTensor<float>& scores, std::span<const std::int32_t> labels) {
  detail::require_scores("accuracy", scores, labels);
  const auto best = best_classes(scores);
  return std::inner_product(best.begin(), best.end(), labels.begin(), 0.0, std::plus{}, std::equal_to{}) /
         static_cast<double>(best.size());
}

/// The `count` best classes of each row of [examples, classes], best first, or all of them. Among equals the first
/// wins.
inline HostTensor<std::int32_t> top_classes(const HostTensor<float>& scores, Index count) {
  const Shape& shape = scores.shape;
  detail::require(shape.rank() == 2 && shape[1] > 0 && shape.elements() == std::ssize(scores.values) && count > 0,
                  "top_classes: needs scores [examples, classes] and a positive count, but got ", shape, " and ",
                  count);
  HostTensor<std::int32_t> top{{shape[0], count = std::min(count, shape[1])}};
  std::vector<std::int32_t> order(shape[1]);
  for (auto row = scores.values.begin(); row != scores.values.end(); row += shape[1]) {
    detail::require(std::none_of(row, row + shape[1], [](float x) { return std::isnan(x); }),
                    "top_classes: a score is NaN");
    std::iota(order.begin(), order.end(), 0);
    std::partial_sort(order.begin(), order.begin() + count, order.end(),
                      [&](auto a, auto b) { return row[a] > row[b] || (row[a] == row[b] && a < b); });
    top.values.insert(top.values.end(), order.begin(), order.begin() + count);
  }
  return top;
}

/// The share of examples whose label is among their `k` best classes.
inline double top_k_accuracy(const HostTensor<float>& scores, std::span<const std::int32_t> labels, Index k) {
  detail::require_scores("top_k_accuracy", scores, labels);
  const HostTensor<std::int32_t> top = top_classes(scores, k);
  double hits = 0;
  for (Index i = 0; i < top.shape.elements(); ++i) hits += top.values[i] == labels[i / top.shape[1]] ? 1 : 0;
  return hits / static_cast<double>(labels.size());
}

/// From one prediction for each example, all ranked by confidence: the mean, over the examples that have a class, of
/// the precision down to each right one. A negative label stands for no class. Equal confidences share a rank.
inline double global_average_precision(std::span<const std::int32_t> predictions, std::span<const float> confidences,
                                       std::span<const std::int32_t> labels) {
  const auto with_class = std::count_if(labels.begin(), labels.end(), [](auto label) { return label >= 0; });
  detail::require(
      predictions.size() == labels.size() && confidences.size() == labels.size() && with_class > 0,
      "global_average_precision: needs a prediction and a confidence for each label, and a label that is not negative");
  std::vector<std::pair<float, bool>> ranked;
  for (std::size_t i = 0; i < labels.size(); ++i) {
    detail::require(!std::isnan(confidences[i]), "global_average_precision: example ", i, " has a NaN confidence");
    ranked.emplace_back(confidences[i], labels[i] >= 0 && predictions[i] == labels[i]);
  }
  std::sort(ranked.rbegin(), ranked.rend());
  double total = 0, right = 0;
  for (std::size_t i = 0; i < ranked.size();) {
    const double before = right;
    for (const float level = ranked[i].first; i < ranked.size() && ranked[i].first == level; ++i)
      right += ranked[i].second ? 1 : 0;
    total += (right - before) * right / static_cast<double>(i);
  }
  return total / static_cast<double>(with_class);
}

/// From probabilities [examples, classes]: class 1's area if there are two, otherwise the mean of each class that
/// occurs against the rest. The labels must hold at least two classes.
inline double roc_auc(const HostTensor<float>& probabilities, std::span<const std::int32_t> labels) {
  detail::require_scores("roc_auc", probabilities, labels);
  detail::require(std::adjacent_find(labels.begin(), labels.end(), std::not_equal_to{}) != labels.end(),
                  "roc_auc: it is undefined when every label is ", labels[0]);
  const Index classes = probabilities.shape[1];
  double total = 0, count = 0;
  for (Index c = classes == 2 ? 1 : 0; c < classes; ++c) {
    if (std::find(labels.begin(), labels.end(), c) == labels.end()) continue;
    std::vector<std::pair<float, bool>> scored;
    for (Index i = 0; i < std::ssize(labels); ++i)
      scored.emplace_back(probabilities.values[i * classes + c], labels[i] == c);
    total += detail::one_class_auc(std::move(scored));
    ++count;
  }
  return total / count;
}

}  // namespace halfstep
