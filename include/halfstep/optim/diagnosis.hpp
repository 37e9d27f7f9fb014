#pragma once

#include <halfstep/optim/trained_tensor.hpp>

#include <memory>
#include <string>
#include <vector>

namespace halfstep::detail {

/// Finds out, after the fact and at no cost to healthy steps, where training first went wrong.
struct Diagnosis {
  struct Suspect {
    std::weak_ptr<const ParameterState> parameter;
    const StepKernels* kernels;
  };
  std::vector<Suspect> suspects;

  [[gnu::cold]] TrainingFault operator()(Fault fault) const {
    std::string last_bad_gradient;
    bool any_view = false;
    for (const auto& [weak, kernels] : suspects) {
      const auto parameter = weak.lock();
      if (!parameter) continue;
      if (!weights_are_finite(*parameter)) {
        return {fault, "step",
                "The first bad value is in the weights '" + parameter->path +
                    "', which hold NaN or infinity in the compute type, so loss scaling cannot help.",
                true};
      }
      any_view |= parameter->user_gradient != nullptr;
      const RowGradient* rows = parameter->by_rows ? &parameter->by_rows->gradient : nullptr;
      if (!all_finite((rows ? rows->values : parameter->gradient).get(),
                      rows ? std::ssize(rows->rows) * parameter->width() : parameter->size(),
                      parameter->type->accumulator_bytes))
        last_bad_gradient = parameter->path;
    }
    if (fault == Fault::gradients_not_finite && any_view) {
      const std::string where = last_bad_gradient.empty() ? "" : ", up to the gradient of '" + last_bad_gradient + "'";
      return {fault, "step", "The weights are finite, so look at your own loss and backward pass" + where + ".", true};
    }
    const std::string cause =
        fault == Fault::loss_not_finite
            ? "The weights are finite, so it arose in the forward pass, where loss scaling cannot help: check the "
              "inputs for NaN, lower the learning rate, or, if activations outgrow fp16, use bf16."
            : "The loss and the weights are finite, so it arose in the backward pass" +
                  (last_bad_gradient.empty() ? "" : ", at or after the layer of '" + last_bad_gradient + "'") + ".";
    return {fault, "step", cause + " hs::diagnose on the batch names the layer.", false};
  }
};

}  // namespace halfstep::detail
