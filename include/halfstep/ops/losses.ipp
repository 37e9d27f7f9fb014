#pragma once

#include <halfstep/ops/losses.hpp>

namespace halfstep::detail {

HALFSTEP_CORE_INLINE void check_class_options(const char* op, Index count, const CrossEntropyOptions& options) {
  const std::vector<double>& weights = options.class_weights;
  require(weights.empty() || std::ssize(weights) == count, op, ": ", weights.size(), " class weights for ", count,
          " classes");
  for (const double w : weights) require(w >= 0 && math::is_finite(w), op, ": a class weight is ", w);
  require(options.label_smoothing >= 0 && options.label_smoothing <= 1, op,
          ": label_smoothing must be in [0, 1], but is ", options.label_smoothing);
}

HALFSTEP_CORE_INLINE double check_labels(const char* op, const Shape& shape, std::vector<std::int32_t>& classes,
                                         const CrossEntropyOptions& options) {
  require(shape.rank() > 0 && shape[-1] > 0 && shape.without(-1).elements() == std::ssize(classes), op,
          ": needs logits [..., classes] with one label a row, but got ", shape, " and ", classes.size(), " labels");
  const Index count = shape[-1];
  const std::vector<double>& weights = options.class_weights;
  check_class_options(op, count, options);
  double weight = 0;
  for (Index row = 0; row < std::ssize(classes); ++row) {
    std::int32_t& label = classes[row];
    if (label == options.ignore_label) {
      label = -1;
      continue;
    }
    require(label >= 0 && label < count, op, ": row ", row, " has the label ", label, ", but there are ", count,
            " classes");
    weight += weights.empty() ? 1 : weights[label];
  }
  return weight;
}

}  // namespace halfstep::detail
