#pragma once

#include <halfstep/optim/optimizer.hpp>

namespace halfstep {

[[gnu::cold]] HALFSTEP_CORE_INLINE void Optimizer::set_lr_factor(double factor) {
  detail::require(factor >= 0 && detail::math::is_finite(factor), "set_lr_factor: the factor is ", factor);
  state_->rate_factor = factor;
}

[[gnu::cold]] HALFSTEP_CORE_INLINE Optimizer::Optimizer(const std::string& name,
                                                        const detail::ParameterList& parameters,
                                                        const detail::CommonOptions& options,
                                                        const detail::kernel::UpdateRule& rule)
    : state_(std::make_shared<detail::OptimizerState>(name, parameters, options, rule), "optimizer") {}

}  // namespace halfstep

namespace halfstep::detail {

[[gnu::cold]] HALFSTEP_CORE_INLINE OptimizerState& state_of(const Optimizer& optimizer) {
  return *Access::state(optimizer);
}

}  // namespace halfstep::detail
