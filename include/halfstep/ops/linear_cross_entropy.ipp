#pragma once

#include <halfstep/ops/linear_cross_entropy.hpp>

#include <algorithm>
#include <cmath>

namespace halfstep::detail {

HALFSTEP_CORE_INLINE LabelledRows::LabelledRows(Runtime& runtime, const std::vector<std::int32_t>& classes)
    : rows(runtime, std::ssize(classes)), labels(runtime, std::ssize(classes)) {
  std::vector<std::int32_t> kept_rows, kept_labels, place_of(classes.size(), -1);
  for (std::int32_t row = 0; row < std::ssize(classes); ++row) {
    // A plan must hold for a batch whose rows all have labels.
    if (classes[row] < 0 && !runtime.shapes_only()) continue;
    place_of[row] = static_cast<std::int32_t>(count++);
    kept_rows.push_back(row);
    kept_labels.push_back(classes[row]);
  }
  rows.write(0, kept_rows);
  labels.write(0, kept_labels);
  places = Buffer<std::int32_t>::copy_of(runtime, place_of);
}

HALFSTEP_CORE_INLINE double logit_gradient_scale(const CrossEntropyOptions& options, int max_exponent) {
  // No logit's gradient is larger than the largest class weight.
  const std::vector<double>& weights = options.class_weights;
  const double largest = weights.empty() ? 1 : *std::max_element(weights.begin(), weights.end());
  return std::ldexp(1.0, std::min(max_exponent, 16) - 2 - (largest > 0 ? std::ilogb(largest) : 0));
}

}  // namespace halfstep::detail
