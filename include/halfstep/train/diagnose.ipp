#pragma once

#include <halfstep/optim/rehearsal.hpp>
#include <halfstep/train/diagnose.hpp>
#include <halfstep/train/inspection.hpp>

namespace halfstep::detail {

[[gnu::cold]] HALFSTEP_CORE_INLINE void rehearse(Runtime& runtime, double scale,
                                                 const std::function<void(ScalerState&)>& backward) {
  const Rehearsal rehearsal(runtime);
  const Alone alone(runtime);
  ScalerState scaler = ScalerState::fixed(scale);
  try {
    backward(scaler);
  } catch (...) {
    scaler.discard();
    throw;
  }
  scaler.discard();
}

[[gnu::cold]] HALFSTEP_CORE_INLINE std::string explain_first_bad_value(
    Runtime& runtime, double scale, const std::function<void(ScalerState&)>& backward) {
  const auto find = [&](double at) {
    const Inspection inspection(runtime);
    rehearse(runtime, at, backward);
    return inspection.first_bad;
  };
  const auto found = find(scale);
  if (!found) return "";
  const Format& format = *found->format;
  const bool outgrown = !found->nan && format.max_exponent < NumberTraits<float>::max_exponent;
  const std::string start = message("The first bad value, ", found->nan ? "NaN" : "an infinity", ", ");
  if (found->input) {
    return start + "is in an input of the forward pass, where loss scaling cannot help: " +
           (outgrown ? message("check the data, and scale it to below ", format.largest(), " for ", format.name, ".")
                     : "check the data.");
  }
  if (!found->backward) {
    return start + "arose in the forward pass, in " + found->where + ", where loss scaling cannot help. " +
           (outgrown
                ? message("Its values outgrow ", format.name, ", which ends at ", format.largest(),
                          ": use bf16, keep that layer in fp32, or if they grew in training, lower the learning rate.")
                : "Check what it is given, such as a zero to divide by, and lower the learning rate.");
  }
  const double lower = std::max(0x1p-100, std::min(scale, 0x1p16) / 0x1p16);
  return start + "arose in the backward pass, in " + found->where +
         (find(lower) ? ", and loss scaling cannot help. Look there for a slope without bound, such as sqrt's at 0."
                      : message(". Loss scaling can help: the batch overflows at a scale of ", scale, ", but not at ",
                                lower, ". Use a DynamicScaler whose min_scale is that low, or bf16."));
}

}  // namespace halfstep::detail
