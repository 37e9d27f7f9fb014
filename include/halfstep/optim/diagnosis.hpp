#pragma once

#include <halfstep/autograd/parameter_values.hpp>

#include <memory>
#include <string>
#include <vector>

namespace halfstep::detail {

/// Finds out, after the fact and at no cost to healthy steps, where training first went wrong.
struct Diagnosis {
  std::vector<std::weak_ptr<const ParameterState>> suspects;

  TrainingFault operator()(Fault fault) const;

 private:
  static bool gradient_is_finite(const ParameterState& parameter);
};

}  // namespace halfstep::detail

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/optim/diagnosis.ipp>
#endif
