#pragma once

#include <halfstep/optim/scaler_state.hpp>

namespace halfstep {
namespace detail {

/// Runs `backward(scaler)` at a loss scale and leaves no trace: no gradient, and no random number used up.
void rehearse(Runtime& runtime, double scale, const std::function<void(ScalerState&)>& backward);

std::string explain_first_bad_value(Runtime& runtime, double scale, const std::function<void(ScalerState&)>& backward);

}  // namespace detail

/// Runs `loss()` and its backward pass at this loss scale, and says which layer and pass first give a value that is not
/// finite, and what would help. Empty if none does. Call it between steps; the Trainer does so by itself.
template <class D, class MakeLoss>
std::string diagnose(const Context<D>& context, double scale, const MakeLoss& loss) {
  return detail::explain_first_bad_value(detail::runtime_of(context), scale,
                                         [&](detail::ScalerState& scaler) { scaler.backward(loss()); });
}

}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/train/diagnose.ipp>
#endif
