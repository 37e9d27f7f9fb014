#pragma once

#include <halfstep/metrics/targets.hpp>
#include <halfstep/numeric/scalar_math.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace halfstep::detail {

HALFSTEP_CORE_INLINE void require_targets(const char* metric, const HostTensor<float>& scores,
                                          const HostTensor<float>& targets) {
  const Shape& shape = scores.shape;
  require(shape.rank() == 2 && shape.elements() > 0 && shape == targets.shape &&
              shape.elements() == std::ssize(scores.values) && scores.values.size() == targets.values.size(),
          metric, ": needs scores and targets of one shape [examples, labels], but got ", shape, " and ",
          targets.shape);
  for (Index i = 0; i < shape.elements(); ++i) {
    require(math::is_finite(scores.values[i]) && math::is_finite(targets.values[i]), metric, ": example ", i / shape[1],
            " has a score or a target that is not finite");
  }
}

/// The mean of `measure(scores, targets)` over the columns for which it is defined, if it is for any.
HALFSTEP_CORE_INLINE std::optional<double> mean_over_labels(
    const char* metric, const HostTensor<float>& scores, const HostTensor<float>& targets,
    std::optional<double> (*measure)(const std::vector<double>&, const std::vector<double>&)) {
  require_targets(metric, scores, targets);
  const Index labels = scores.shape[1];
  double total = 0, count = 0;
  for (Index label = 0; label < labels; ++label) {
    std::vector<double> x, y;
    for (Index at = label; at < scores.shape.elements(); at += labels) {
      x.push_back(scores.values[at]);
      y.push_back(targets.values[at]);
    }
    if (const std::optional<double> value = measure(x, y)) {
      total += *value;
      ++count;
    }
  }
  return count > 0 ? std::optional(total / count) : std::nullopt;
}

HALFSTEP_CORE_INLINE bool all_equal(const std::vector<double>& x) {
  return std::adjacent_find(x.begin(), x.end(), std::not_equal_to{}) == x.end();
}

HALFSTEP_CORE_INLINE std::optional<double> correlation(const std::vector<double>& x, const std::vector<double>& y) {
  if (all_equal(x) || all_equal(y)) return std::nullopt;
  const auto mean = [](const auto& v) {
    return std::accumulate(v.begin(), v.end(), 0.0) / static_cast<double>(v.size());
  };
  const double x_mean = mean(x), y_mean = mean(y);
  double xx = 0, xy = 0, yy = 0;
  for (std::size_t i = 0; i < x.size(); ++i) {
    const double dx = x[i] - x_mean, dy = y[i] - y_mean;
    xx += dx * dx;
    xy += dx * dy;
    yy += dy * dy;
  }
  return xy / std::sqrt(xx * yy);
}

/// Equal values share the mean of their places.
HALFSTEP_CORE_INLINE std::vector<double> ranks_of(std::vector<double> values) {
  std::vector<double> sorted = values;
  std::sort(sorted.begin(), sorted.end());
  for (double& value : values) {
    const auto [first, last] = std::equal_range(sorted.begin(), sorted.end(), value);
    value = static_cast<double>((first - sorted.begin()) + (last - sorted.begin())) / 2;
  }
  return values;
}

}  // namespace halfstep::detail

namespace halfstep {

HALFSTEP_CORE_INLINE double multi_label_accuracy(const HostTensor<float>& probabilities,
                                                 const HostTensor<float>& targets) {
  detail::require_targets("multi_label_accuracy", probabilities, targets);
  double right = 0;
  for (std::size_t i = 0; i < targets.values.size(); ++i) {
    right += (probabilities.values[i] >= 0.5F) == (targets.values[i] >= 0.5F) ? 1 : 0;
  }
  return right / static_cast<double>(targets.values.size());
}

HALFSTEP_CORE_INLINE std::optional<double> multi_label_auc(const HostTensor<float>& scores,
                                                           const HostTensor<float>& targets) {
  return detail::mean_over_labels(
      "multi_label_auc", scores, targets, [](const std::vector<double>& x, const std::vector<double>& y) {
        std::vector<detail::Scored> scored;
        std::size_t positives = 0;
        for (std::size_t i = 0; i < x.size(); ++i) {
          scored.push_back({x[i], y[i] >= 0.5});
          if (scored.back().positive) ++positives;
        }
        return positives > 0 && positives < x.size() ? std::optional(detail::one_class_auc(std::move(scored)))
                                                     : std::nullopt;
      });
}

HALFSTEP_CORE_INLINE double rmse(const HostTensor<float>& predictions, const HostTensor<float>& targets) {
  detail::require_targets("rmse", predictions, targets);
  double total = 0;
  for (std::size_t i = 0; i < targets.values.size(); ++i)
    total += std::pow(double{predictions.values[i]} - targets.values[i], 2);
  return std::sqrt(total / static_cast<double>(targets.values.size()));
}

HALFSTEP_CORE_INLINE std::optional<double> pearson(const HostTensor<float>& predictions,
                                                   const HostTensor<float>& targets) {
  return detail::mean_over_labels("pearson", predictions, targets, detail::correlation);
}

HALFSTEP_CORE_INLINE std::optional<double> spearman(const HostTensor<float>& predictions,
                                                    const HostTensor<float>& targets) {
  return detail::mean_over_labels("spearman", predictions, targets,
                                  [](const std::vector<double>& x, const std::vector<double>& y) {
                                    return detail::correlation(detail::ranks_of(x), detail::ranks_of(y));
                                  });
}

}  // namespace halfstep
