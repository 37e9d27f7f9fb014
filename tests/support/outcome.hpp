#pragma once

// For comparing a fused op with its composition.
#include <support/device.hpp>

namespace halfstep::test {

/// A result and the gradients of a random weighting of it.
template <class P, class Device, class Model>
std::pair<Values, Values> outcome(Model& model, const Activation<P, Device>& result) {
  StaticScaler scaler(1024);
  const auto weights = result.context().template input<P>(random_values(result.shape().elements(), 9), result.shape());
  scaler.backward(mean_loss(result * weights));
  return {result.template to_vector<double>(), gradients_of(model)};
}

inline void check_close(const std::pair<Values, Values>& actual, const std::pair<Values, Values>& expected,
                        double limit) {
  CHECK(relative_error(actual.first, expected.first) <= limit);
  CHECK(relative_error(actual.second, expected.second) <= limit);
}

inline HostTensor<double> random_tensor(const Shape& shape, unsigned seed) {
  return {shape, random_values(shape.elements(), seed)};
}

}  // namespace halfstep::test
