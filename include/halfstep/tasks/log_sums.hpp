#pragma once

#include <algorithm>
#include <cmath>

namespace halfstep::detail::tasks {

/// log(1 + exp(x)), which is the cross-entropy of an answer whose log-odds are -x.
inline double softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

double log_sum_exp(const auto& values) {
  const double largest = *std::max_element(values.begin(), values.end());
  double sum = 0;
  for (const double value : values) sum += std::exp(value - largest);
  return largest + std::log(sum);
}

}  // namespace halfstep::detail::tasks
