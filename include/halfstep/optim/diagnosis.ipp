#pragma once

#include <halfstep/optim/diagnosis.hpp>

namespace halfstep::detail {

[[gnu::cold]] HALFSTEP_CORE_INLINE TrainingFault Diagnosis::operator()(Fault fault) const {
  std::string last_bad_gradient;
  bool any_view = false;
  for (const auto& suspect : suspects) {
    const auto parameter = suspect.lock();
    if (!parameter) continue;
    if (!weights_are_finite(*parameter)) {
      return {fault, "step",
              message("The first bad value is in the weights '", parameter->path,
                      "', which hold NaN or infinity in the compute type, so loss scaling cannot help."),
              true};
    }
    any_view |= parameter->view.has_value();
    if (!gradient_is_finite(*parameter)) last_bad_gradient = parameter->path;
  }
  if (fault == Fault::gradients_not_finite && any_view) {
    return {fault, "step",
            message("The weights are finite, so look at your own loss and backward pass",
                    last_bad_gradient.empty() ? "" : message(", up to the gradient of '", last_bad_gradient, "'"), "."),
            true};
  }
  const std::string cause =
      fault == Fault::loss_not_finite
          ? "The weights are finite, so it arose in the forward pass, where loss scaling cannot help: check the "
            "inputs for NaN, lower the learning rate, or, if activations outgrow fp16, use bf16."
          : message("The loss and the weights are finite, so it arose in the backward pass",
                    last_bad_gradient.empty() ? "" : message(", at or after the layer of '", last_bad_gradient, "'"),
                    ".");
  return {fault, "step", message(cause, " hs::diagnose on the batch names the layer."), false};
}

[[gnu::cold]] HALFSTEP_CORE_INLINE bool Diagnosis::gradient_is_finite(const ParameterState& parameter) {
  const Index bytes = parameter.type->accumulator_bytes;
  if (!parameter.sparse.table) return all_finite(parameter.gradient.values.get(), parameter.size(), bytes);
  const RowGradient& gradient = parameter.sparse.table->gradient;
  return all_finite(gradient.values.get(), std::ssize(gradient.rows) * parameter.width(), bytes);
}

}  // namespace halfstep::detail
