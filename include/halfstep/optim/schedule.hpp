#pragma once

#include <halfstep/numeric/ramp.hpp>

namespace halfstep {

/// How the learning rate falls after the warm-up.
enum class Decay { none, linear, cosine };

/// Multiplies the learning rate: a linear warm-up, then a decay that reaches 0 after `total_steps`. It counts updates,
/// so a skipped step does not advance it. A step after the decay's end is an error. The first update has the rate `lr /
/// warmup_steps`. For any other schedule, call `Optimizer::set_lr_factor`.
struct Schedule {
  Index warmup_steps = 0;
  Index total_steps = 0;
  Decay decay = Decay::none;

  /// The factor for the update that follows `done` others.
  HALFSTEP_HOST_DEVICE double operator()(Index done) const { return ramp()(done); }

  HALFSTEP_HOST_DEVICE detail::Ramp ramp() const {
    using Fall = detail::Ramp::Fall;
    const Fall fall = decay == Decay::none ? Fall::none : decay == Decay::linear ? Fall::linear : Fall::cosine;
    return {warmup_steps, total_steps, fall};
  }
};

}  // namespace halfstep
