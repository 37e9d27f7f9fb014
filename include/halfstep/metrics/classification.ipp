#pragma once

#include <halfstep/metrics/classification.hpp>

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

namespace halfstep::detail {

HALFSTEP_CORE_INLINE void require_scores(const char* metric, const HostTensor<float>& scores,
                                         std::span<const std::int32_t> labels) {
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

/// Class 1's area if there are two classes, otherwise the mean of each class that occurs against the rest.
HALFSTEP_CORE_INLINE double mean_auc(const char* metric, Index classes, std::span<const std::int32_t> labels,
                                     const std::function<double(Index example, Index of_class)>& score) {
  require(std::adjacent_find(labels.begin(), labels.end(), std::not_equal_to{}) != labels.end(), metric,
          ": it is undefined when every label is ", labels[0]);
  double total = 0, count = 0;
  for (Index c = classes == 2 ? 1 : 0; c < classes; ++c) {
    if (std::find(labels.begin(), labels.end(), c) == labels.end()) continue;
    std::vector<Scored> scored;
    scored.reserve(labels.size());
    for (Index i = 0; i < std::ssize(labels); ++i) scored.push_back({score(i, c), labels[i] == c});
    total += one_class_auc(std::move(scored));
    ++count;
  }
  return total / count;
}

HALFSTEP_CORE_INLINE double ranked_precision(const char* metric, std::span<const std::int32_t> predictions,
                                             std::span<const double> confidences,
                                             std::span<const std::int32_t> labels) {
  const auto with_class = std::count_if(labels.begin(), labels.end(), [](auto label) { return label >= 0; });
  require(predictions.size() == labels.size() && confidences.size() == labels.size() && with_class > 0, metric,
          ": needs a prediction and a confidence for each label, and a label that is not negative");
  std::vector<Scored> ranked;
  for (std::size_t i = 0; i < labels.size(); ++i) {
    require(!std::isnan(confidences[i]), metric, ": example ", i, " has a NaN confidence");
    ranked.push_back({confidences[i], labels[i] >= 0 && predictions[i] == labels[i]});
  }
  return average_precision(std::move(ranked), with_class);
}

}  // namespace halfstep::detail

namespace halfstep {

HALFSTEP_CORE_INLINE std::vector<std::int32_t> best_classes(const HostTensor<float>& scores) {
  const Shape& shape = scores.shape;
  detail::require(shape.rank() == 2 && shape[1] > 0 && shape.elements() == std::ssize(scores.values),
                  "best_classes: needs scores [examples, classes], but got ", shape);
  for (Index i = 0; i < shape.elements(); ++i)
    detail::require(!std::isnan(scores.values[i]), "best_classes: example ", i / shape[1], " has a NaN score");
  std::vector<std::int32_t> best;
  for (auto row = scores.values.begin(); row != scores.values.end(); row += shape[1]) {
    best.push_back(static_cast<std::int32_t>(std::max_element(row, row + shape[1]) - row));
  }
  return best;
}

HALFSTEP_CORE_INLINE double accuracy(const HostTensor<float>& scores, const ClassIds& labels) {
  detail::require_scores("accuracy", scores, labels.values);
  const auto best = best_classes(scores);
  return std::inner_product(best.begin(), best.end(), labels.values.begin(), 0.0, std::plus{}, std::equal_to{}) /
         static_cast<double>(best.size());
}

HALFSTEP_CORE_INLINE HostTensor<std::int32_t> top_classes(const HostTensor<float>& scores, Index count) {
  const Shape& shape = scores.shape;
  detail::require(shape.rank() == 2 && shape[1] > 0 && shape.elements() == std::ssize(scores.values) && count > 0,
                  "top_classes: needs scores [examples, classes] and a positive count, but got ", shape, " and ",
                  count);
  count = std::min(count, shape[1]);
  HostTensor<std::int32_t> top{{shape[0], count}};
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

HALFSTEP_CORE_INLINE double top_k_accuracy(const HostTensor<float>& scores, const ClassIds& labels, Index k) {
  detail::require_scores("top_k_accuracy", scores, labels.values);
  const HostTensor<std::int32_t> top = top_classes(scores, k);
  double hits = 0;
  for (Index i = 0; i < top.shape.elements(); ++i) hits += top.values[i] == labels.values[i / top.shape[1]] ? 1 : 0;
  return hits / static_cast<double>(labels.values.size());
}

HALFSTEP_CORE_INLINE double global_average_precision(const ClassIds& predictions, std::span<const float> confidences,
                                                     const ClassIds& labels) {
  return detail::ranked_precision("global_average_precision", predictions.values,
                                  detail::convert_all<double>(confidences), labels.values);
}

HALFSTEP_CORE_INLINE double roc_auc(const HostTensor<float>& probabilities, const ClassIds& labels) {
  detail::require_scores("roc_auc", probabilities, labels.values);
  const Index classes = probabilities.shape[1];
  return detail::mean_auc("roc_auc", classes, labels.values,
                          [&](Index i, Index c) { return probabilities.values[i * classes + c]; });
}

HALFSTEP_CORE_INLINE HostTensor<double> log_odds(const HostTensor<float>& logits) {
  const Shape& shape = logits.shape;
  detail::require(shape.rank() == 2 && shape[1] > 1 && shape.elements() == std::ssize(logits.values),
                  "log_odds: needs logits [examples, classes] of two classes or more, but got ", shape);
  const Index classes = shape[1];
  HostTensor<double> odds{shape, std::vector<double>(logits.values.size())};
  for (Index at = 0; at < std::ssize(logits.values); at += classes)
    detail::log_odds_of(std::span(logits.values).subspan(at, classes), std::span(odds.values).subspan(at, classes));
  for (Index i = 0; i < std::ssize(odds.values); ++i)
    detail::require(!std::isnan(odds.values[i]), "log_odds: the logits of example ", i / classes, " are not finite");
  return odds;
}

HALFSTEP_CORE_INLINE double roc_auc_from_logits(const HostTensor<float>& logits, const ClassIds& labels) {
  detail::require_scores("roc_auc_from_logits", logits, labels.values);
  const std::vector<double> odds = log_odds(logits).values;
  const Index classes = logits.shape[1];
  return detail::mean_auc("roc_auc_from_logits", classes, labels.values,
                          [&](Index i, Index c) { return odds[i * classes + c]; });
}

HALFSTEP_CORE_INLINE double global_average_precision_from_logits(const HostTensor<float>& logits,
                                                                 const ClassIds& labels) {
  const std::vector<double> odds = log_odds(logits).values;
  const std::vector<std::int32_t> best = best_classes(logits);
  std::vector<double> confidences(best.size());
  for (Index i = 0; i < std::ssize(best); ++i) confidences[i] = odds[i * logits.shape[1] + best[i]];
  return detail::ranked_precision("global_average_precision_from_logits", best, confidences, labels.values);
}

}  // namespace halfstep
