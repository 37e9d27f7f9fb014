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

HALFSTEP_CORE_INLINE std::vector<double> repeat_positive_weights(const std::vector<double>& weights,
                                                                 const Shape& shape) {
  const Index count = std::ssize(weights);
  require(count == 1 || (shape.rank() > 0 && count == shape[-1]),
          "binary_cross_entropy: needs one positive weight, or one for each column of ", shape, ", but got ", count);
  for (const double w : weights)
    require(w >= 0 && math::is_finite(w), "binary_cross_entropy: a positive weight is ", w);
  std::vector<double> repeated(count + kernel::Flat::chunk);
  for (Index i = 0; i < std::ssize(repeated); ++i) repeated[i] = weights[i % count];
  return repeated;
}

}  // namespace halfstep::detail
