#pragma once

#include <cmath>
#include <vector>

namespace halfstep::detail::tasks {

/// A regression learns targets with mean 0 and deviation 1, so that one rate suits prices and ratings alike and no
/// output overflows fp16. The saved head gives the targets' own units.
class TargetScale {
 public:
  /// Changes nothing.
  TargetScale() = default;

  /// For each output, the mean of so many rows and their squares about it.
  TargetScale(std::vector<double> means, std::vector<double> squares, double rows)
      : means_(std::move(means)), deviations_(std::move(squares)) {
    for (double& deviation : deviations_) deviation = deviation > 0 ? std::sqrt(deviation / rows) : 1;
  }

  bool changes_nothing() const { return means_.empty(); }

  /// For a last layer without a bias, which cannot add the mean back: it only divides by the root mean square.
  TargetScale about_zero() const {
    TargetScale other = *this;
    for (std::size_t i = 0; i < means_.size(); ++i) {
      other.means_[i] = 0;
      other.deviations_[i] = std::hypot(means_[i], deviations_[i]);
    }
    return other;
  }

  TargetScale inverse() const {
    TargetScale other = *this;
    for (std::size_t i = 0; i < means_.size(); ++i) {
      other.means_[i] = -means_[i] / deviations_[i];
      other.deviations_[i] = 1 / deviations_[i];
    }
    return other;
  }

  /// From standard units to the targets', for rows of a value for each output. A last layer's bias is one such row.
  std::vector<float> operator()(std::vector<float> values) const {
    for (std::size_t i = 0; !means_.empty() && i < values.size(); ++i)
      values[i] = static_cast<float>(values[i] * deviations_[i % means_.size()] + means_[i % means_.size()]);
    return values;
  }

  /// The same for a last layer's [outputs, features].
  std::vector<float> of_weights(std::vector<float> weights) const {
    for (std::size_t i = 0; !means_.empty() && i < weights.size(); ++i)
      weights[i] = static_cast<float>(weights[i] * deviations_[i * means_.size() / weights.size()]);
    return weights;
  }

 private:
  std::vector<double> means_;
  std::vector<double> deviations_;
};

}  // namespace halfstep::detail::tasks
