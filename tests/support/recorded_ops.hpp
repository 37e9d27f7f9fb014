#pragma once

// Compares results and gradients with those that tests/reference/make_ops.py recorded of PyTorch.
#include <support/device.hpp>

namespace halfstep::test {

template <class P>
Leaves<P> inputs_of(const std::string& name, int count) {
  std::vector<HostTensor<double>> tensors(count);
  for (int i = 0; i < count; ++i) tensors[i] = reference("ops", name + ".input" + std::to_string(i));
  return tensors;
}

template <class P>
void check_gradients_of(const std::string& name, Leaves<P>& leaves, const Loss<D>& loss, double roundings) {
  StaticScaler scaler(64);
  scaler.backward(loss);
  for (std::size_t i = 0; i < leaves.x.size(); ++i) {
    CAPTURE(i);
    CHECK(relative_error(leaves.x[i].gradient(), reference("ops", name + ".gradient" + std::to_string(i)).values) <=
          bound<P>(roundings));
  }
}

/// `roundings` is how often a result or a gradient is stored in the compute type on its way.
template <class P>
void check_op(const std::string& name, int inputs, double roundings,
              FunctionRef<Activation<P, D>(const Leaves<P>&)> op) {
  CAPTURE(name);
  Leaves<P> leaves = inputs_of<P>(name, inputs);
  const auto expected = reference("ops", name + ".result");
  const auto result = op(leaves);
  REQUIRE(result.shape() == expected.shape);
  CHECK(relative_error(result.to_vector(), expected.values) <= bound<P>(roundings));
  const auto weights = leaves.context.template input<P>(reference("ops", name + ".weights"));
  check_gradients_of(name, leaves, mean_loss(result * weights), roundings);
}

template <class P>
void check_loss(const std::string& name, int inputs, double roundings, FunctionRef<Loss<D>(const Leaves<P>&)> make) {
  CAPTURE(name);
  Leaves<P> leaves = inputs_of<P>(name, inputs);
  const Loss<D> loss = make(leaves);
  CHECK(relative_error(Values{loss.value()}, reference("ops", name + ".result").values) <= bound<P>(0));
  check_gradients_of(name, leaves, loss, roundings);
}

}  // namespace halfstep::test

#define CHECK_OP(name, inputs, roundings, ...) \
  check_op<P>(name, inputs, roundings, [](const Leaves<P>& x) { return __VA_ARGS__; })
