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

  [[gnu::cold]] std::string operator()(Fault fault) const {
    const std::string what = fault == Fault::loss_not_finite
                                 ? "step: the loss is not finite, so the step was skipped. "
                                 : message("step: ", kernel::Decide::most_hopeless_skips,
                                           " steps in a row were skipped, and the loss scale cannot go lower. ");
    std::string last_bad_gradient;
    for (const auto& [weak, kernels] : suspects) {
      const auto parameter = weak.lock();
      if (!parameter) continue;
      if (!kernels->weights_finite(*parameter)) {
        return what + "The first bad value is in the weights '" + parameter->path +
               "', which hold NaN or infinity in the compute type.";
      }
      if (!kernels->gradient_finite(*parameter)) last_bad_gradient = parameter->path;
    }
    if (fault == Fault::loss_not_finite) {
      return what +
             "The weights are finite, so it arose in the forward pass, where loss scaling cannot help: check the "
             "inputs for NaN, lower the learning rate, or, if activations outgrow fp16, use bf16.";
    }
    return what + "The loss and the weights are finite, so it arose in the backward pass" +
           (last_bad_gradient.empty() ? "" : ", at or after the layer of '" + last_bad_gradient + "'") + ".";
  }
};

}  // namespace halfstep::detail
