#pragma once

#include <halfstep/numeric/config.hpp>

#include <cmath>

namespace halfstep::detail {

/// A factor that rises in a line to 1, and then stays there or falls to 0. Hosts and kernels share the arithmetic.
struct Ramp {
  enum class Fall { none, linear, cosine };
  Index top = 0, end = 0;
  Fall fall = Fall::none;

  HALFSTEP_HOST_DEVICE double operator()(Index at) const {
    if (at < top) return static_cast<double>(at + 1) / static_cast<double>(top);
    if (fall == Fall::none) return 1;
    if (at >= end) return 0;
    const double progress = static_cast<double>(at - top) / static_cast<double>(end - top);
    return fall == Fall::linear ? 1 - progress : 0.5 + 0.5 * std::cos(progress * 3.14159265358979323846);
  }
};

}  // namespace halfstep::detail
