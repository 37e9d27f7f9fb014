// Layers under the int16 and int8 policies, against the same layers in double.
#include <support/device.hpp>

namespace halfstep::test::integer_products_cases {
namespace {

template <class P>
struct Network {
  Conv2d<P> patches{8, 72, 3, {.padding = Padding::all(1)}};
  Linear<P> hidden{72, 130, {.activation = Nonlinearity::gelu}};
  Linear<P> back{130, 72};

  Activation<P> operator()(const Activation<P>& images) const {
    const Activation<P> x = patches(images);
    return x + back(hidden(x));
  }
  void visit(auto&& f) {
    f("patches", patches);
    f("hidden", hidden);
    f("back", back);
  }
};

struct Outcome {
  Values outputs, gradients;
};

template <class P>
Outcome train_once() {
  const auto context = make_context<Cpu>();
  Network<P> network;
  context.initialize(network);
  unsigned seed = 0;
  for_each_parameter(network, [&](const std::string& /*path*/, auto& parameter) {
    Values weights = random_values(parameter.shape().elements(), ++seed);
    for (double& weight : weights) weight /= 16;
    parameter.assign(weights);
  });
  NoScaler scaler;
  const Activation<P> outputs = network(context.input<P>(random_values(Index{3} * 7 * 7 * 8, 50), {3, 7, 7, 8}));
  scaler.backward(
      mean_loss(outputs * context.input<P>(random_values(outputs.shape().elements(), 99), outputs.shape())));
  return {.outputs = outputs.template to_vector<double>(), .gradients = gradients_of(network)};
}

}  // namespace

TEST_CASE("int16 is as near to double as bf16 must be, and int8 differs from it only in the backward pass") {
  const Outcome exact = train_once<Fp64>();
  const Outcome int16 = train_once<Int16>();
  const Outcome int8 = train_once<Int8>();
  // The forward pass stores 5 values, and the backward pass 4 more.
  CHECK(relative_error(int16.outputs, exact.outputs) <= bound<Bf16>(std::sqrt(5)));
  CHECK(relative_error(int16.gradients, exact.gradients) <= bound<Bf16>(std::sqrt(9)));
  CHECK(int16.gradients != train_once<Bf16>().gradients);
  CHECK(int8.outputs == int16.outputs);
  CHECK(int8.gradients != int16.gradients);
  // A gradient passes up to 3 products. Their blocks' peaks are below 6 RMS, and a rounding's RMS is a unit over
  // root 12.
  const double one_product = 6 / std::sqrt(12) * std::hypot(1.0 / 127, 1.0 / 64);
  CHECK(relative_error(int8.gradients, int16.gradients) <= std::sqrt(3) * one_product);
}

TEST_CASE_TEMPLATE("with integer products, an infinity or a NaN skips the step", P, Int16, Int8) {
  const auto context = make_context<Cpu>();
  Linear<P> layer(64, 64, {.bias = false});  // A bias's gradient would show the fault without any product.
  context.initialize(layer);
  const Values before = weights_of(layer);
  Sgd optimizer(layer, {});
  NoScaler scaler;
  Values inputs = random_values(Index{3} * 64, 1);

  // A row of zeros has a finite loss, but no finite slope.
  std::fill_n(inputs.begin(), 64, 0);
  scaler.backward(mean_loss(sqrt(abs(layer(context.input<P>(inputs, {3, 64}))))));
  CHECK(scaler.step(optimizer).skipped());

  inputs[100] = inf;
  scaler.backward(mean_loss(tanh(layer(context.input<P>(inputs, {3, 64})))));
  CHECK_THROWS_WITH(scaler.step(optimizer).skipped(), doctest::Contains("the step was skipped"));
  CHECK(weights_of(layer) == before);
}

}  // namespace halfstep::test::integer_products_cases
