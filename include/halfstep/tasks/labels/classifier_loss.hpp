#pragma once

#include <halfstep/models/scores.hpp>
#include <halfstep/ops/losses.hpp>
#include <halfstep/tasks/batch.hpp>

namespace halfstep::detail::tasks {

template <class P, class D>
Loss<D> classifier_loss(const Activation<P, D>& outputs, Problem problem, const CrossEntropyOptions& options,
                        const Batch& batch) {
  if (problem == Problem::multi_label) return binary_cross_entropy(outputs, batch.values);
  if (problem == Problem::regression) return mean_squared_error(outputs, batch.values);
  return cross_entropy(outputs, batch.classes, options);
}

}  // namespace halfstep::detail::tasks
