#pragma once

#include <cmath>

#include "head.hpp"

namespace classify_text {

/// A regression learns targets with mean 0 and deviation 1, so that one rate suits prices and ratings alike and no
/// output overflows fp16. The saved head gives the targets' own units.
class TargetScale {
 public:
  /// Changes nothing.
  TargetScale() = default;

  explicit TargetScale(const LabelSurvey& labels) : means_(labels.means), deviations_(labels.squares) {
    for (double& deviation : deviations_)
      deviation = deviation > 0 ? std::sqrt(deviation / static_cast<double>(labels.rows)) : 1;
  }

  TargetScale inverse() const {
    TargetScale other = *this;
    for (std::size_t i = 0; i < means_.size(); ++i) {
      other.means_[i] = -means_[i] / deviations_[i];
      other.deviations_[i] = 1 / deviations_[i];
    }
    return other;
  }

  /// From standard units to the targets', for rows of a value for each label.
  std::vector<float> operator()(std::vector<float> values) const {
    for (std::size_t i = 0; !means_.empty() && i < values.size(); ++i) {
      values[i] = static_cast<float>(values[i] * deviations_[i % means_.size()] + means_[i % means_.size()]);
    }
    return values;
  }

  /// Makes the model's last layer do that to its outputs.
  template <class Model>
  void fold_into(Model& model) const {
    if (means_.empty()) return;
    const std::string layer = last_layer(model.config());
    hs::for_each_parameter(model, [&](const std::string& path, auto& parameter) {
      if (path == layer + ".bias") parameter.assign((*this)(parameter.values()));
      if (path != layer + ".weight") return;
      std::vector<float> weights = parameter.values();
      for (std::size_t i = 0; i < weights.size(); ++i) {
        weights[i] = static_cast<float>(weights[i] * deviations_[i * means_.size() / weights.size()]);
      }
      parameter.assign(weights);
    });
  }

 private:
  std::vector<double> means_, deviations_;
};

}  // namespace classify_text
