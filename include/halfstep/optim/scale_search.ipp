#pragma once

#include <halfstep/optim/scale_search.hpp>

#include <algorithm>
#include <cmath>

namespace halfstep::detail {

HALFSTEP_CORE_INLINE std::optional<double> search_scale(const kernel::ScaleRule& rule,
                                                        const std::function<Trial(double scale)>& attempt) {
  constexpr int room = 3;
  int fits = std::ilogb(rule.lowest) + room, overflows = std::ilogb(rule.highest) + room + 1;
  while (overflows - fits > 1) {
    const int middle = fits + (overflows - fits) / 2;
    const Trial result = attempt(std::ldexp(1, middle));
    if (result == Trial::loss_not_finite) return std::nullopt;
    if (result == Trial::finite) {
      fits = middle;
    } else {
      overflows = middle;
    }
  }
  return std::max(rule.lowest, std::ldexp(1, fits - room));
}

}  // namespace halfstep::detail
