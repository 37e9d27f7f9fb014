#pragma once

#include <halfstep/backend/kernels/step.hpp>

#include <functional>
#include <optional>

namespace halfstep::detail {

enum class Trial { finite, gradients_overflow, loss_not_finite };

/// Bisects among powers of two for the largest scale at which a batch's gradients are finite, and leaves room below
/// that for the batches to come. Nothing if the loss itself is not finite, which no scale changes.
std::optional<double> search_scale(const kernel::ScaleRule& rule, const std::function<Trial(double scale)>& attempt);

}  // namespace halfstep::detail

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/optim/scale_search.ipp>
#endif
