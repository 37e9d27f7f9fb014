#pragma once

#include <halfstep/tensor/error.hpp>

#include <limits>
#include <vector>

namespace halfstep {

/// One op of a model, in a policy beside fp32. A figure that does not apply is NaN.
struct AuditedLayer {
  static constexpr double none = std::numeric_limits<double>::quiet_NaN();
  std::string layer;  ///< For an op without weights, the last layer before it.
  std::string op;
  /// Of the result and of its gradient, relative to fp32's in the Euclidean norm.
  double error = none, gradient_error = none;
  /// How many doublings would overflow the result, or its scaled gradient. Negative if it overflows now.
  double headroom = none, gradient_headroom = none;
  /// The share of the gradient's elements that are zero, and are not in fp32.
  double flushed = none;
  /// The share of the layer's weights that an AdamW step would not move, were it rounded to nearest.
  double lost_updates = none;
};

/// What `audit` found.
struct Audit {
  std::string precision{};
  double scale = 1;  ///< Of the loss.
  std::vector<AuditedLayer> layers{};
  std::vector<std::string> advice{};
  /// The layers that the advice says to keep in fp32.
  std::vector<std::string> fragile{};

  /// The advice, and then a table of the layers.
  std::string text() const;
};

namespace detail {

std::string printed(const char* format, double value);

/// With a header.
std::vector<std::vector<std::string>> table_of(const Audit& audit);

}  // namespace detail

}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/train/audit_report.ipp>
#endif
