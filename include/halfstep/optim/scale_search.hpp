#pragma once

#include <halfstep/backend/kernels/step.hpp>

#include <cmath>
#include <functional>

namespace halfstep::detail {

enum class Trial { finite, gradients_overflow, loss_not_finite };

/// Bisects among powers of two for the largest scale at which a batch's gradients are finite, and leaves room below
/// that for the batches to come. Nothing if the loss itself is not finite, which no scale changes.
inline std::optional<double> search_scale(const kernel::ScaleRule& rule,
                                          const std::function<Trial(double scale)>& attempt) {
  constexpr int room = 3;
  int fits = std::ilogb(rule.lowest) + room, overflows = std::ilogb(rule.highest) + room + 1;
  while (overflows - fits > 1) {
    const int middle = fits + (overflows - fits) / 2;
    const Trial result = attempt(std::ldexp(1, middle));
    if (result == Trial::loss_not_finite) return std::nullopt;
    (result == Trial::finite ? fits : overflows) = middle;
  }
  return std::max(rule.lowest, std::ldexp(1, fits - room));
}

}  // namespace halfstep::detail
