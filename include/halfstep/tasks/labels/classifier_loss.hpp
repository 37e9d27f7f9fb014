#pragma once

#include <halfstep/models/scores.hpp>
#include <halfstep/ops/losses.hpp>
#include <halfstep/tasks/batch.hpp>

namespace halfstep::detail::tasks {

inline Averaging averaging_for(Problem problem) {
  if (problem == Problem::regression) return Averaging::numbers;
  return problem == Problem::single_label ? Averaging::softmax : Averaging::sigmoid;
}

/// For a loss that takes each of so many outputs by itself.
inline ElementLossSettings element_settings(Problem problem, const Batch& batch, Index outputs) {
  using enum kernel::Distance;
  ElementLossSettings settings{.distance = problem == Problem::multi_label ? binary_cross_entropy : squared_error};
  for (const float weight : batch.weights)
    settings.element_weights.insert(settings.element_weights.end(), outputs, weight);
  return settings;
}

inline std::vector<float> smoothed(std::vector<float> targets, double smoothing) {
  for (float& target : targets) target += static_cast<float>(smoothing) * (0.5F - target);
  return targets;
}

template <class P, class D>
Loss<D> classifier_loss(const Activation<P, D>& outputs, Problem problem, const CrossEntropyOptions& options,
                        const Batch& batch) {
  if (problem != Problem::single_label) {
    const char* name = problem == Problem::multi_label ? "binary_cross_entropy" : "mean_squared_error";
    return element_loss(name, outputs, smoothed(batch.values, options.label_smoothing),
                        element_settings(problem, batch, outputs.shape()[-1]));
  }
  Loss<D> loss = weighted_cross_entropy(outputs, batch.classes, options, batch.weights);
  if (!batch.partner_classes.empty())
    loss += weighted_cross_entropy(outputs, batch.partner_classes, options, batch.partner_weights);
  return loss;
}

}  // namespace halfstep::detail::tasks
