#include <support/device.hpp>

namespace halfstep::test::autograd_cases {
namespace {

struct Encoder {
  Embedding<Fp64, D> words{7, 4};
  MultiHeadAttention<Fp64, D> attention{4, 2, {.dropout = 0.2}};
  LayerNorm<Fp64, D> norm{4};
  Dropout drop{0.3};

  auto operator()(const TokenBatch<D>& batch) const {
    const auto x = words(batch.ids());
    return linear(mean_pool(norm(attention(x), x, drop)), words.weight);
  }
  void visit(auto&& f) { f("words", words), f("attention", attention), f("norm", norm), f("drop", drop); }
};

}  // namespace

TEST_CASE("the gradient check passes a model with dropout and tied weights") {
  const auto context = make_context();
  Encoder model;
  context.initialize(model);
  const Values before = weights_of(model);
  const TokenBatch batch(context, {{1, 2, 1}, {6, 0}});
  const auto result = check_gradients(context, model,
                                      [&] {
                                        return cross_entropy(model(batch), {3, 1});
                                      },
                                      {.elements = 4});
  INFO(result.parameter, " ", result.error);
  CHECK(result.passed);
  CHECK(weights_of(model) == before);
}

TEST_CASE("the gradient check passes a right custom op, and finds the fault in a wrong one") {
  Leaves<Fp64> x({{{2}, {1, 2}}, {{2}, {3, -1}}});
  const auto check = [&](double factor) {
    const auto forward = [](const auto& a, const auto& b) { return a * b * b; };
    const auto backward = [=](const auto& g, const auto& a, const auto& b) {
      return std::array{g * b * b, factor * g * a * b};
    };
    return check_gradients(x.context, x, [&] { return mean_loss(custom_op("a b²", forward, backward, x[0], x[1])); });
  };
  CHECK(check(2).passed);
  const GradientCheck wrong = check(2.001);
  CHECK_FALSE(wrong.passed);
  CHECK(wrong.parameter == "x.1");
  CHECK(wrong.element == 0);

  NoScaler scaler;
  const auto misshapen = custom_op(
      "mine", [](const auto& a) { return a; }, [](const auto& g, const auto&) { return sum(g); }, x[0]);
  CHECK_ERROR(scaler.backward(mean_loss(misshapen)), "mine", "[]", "[2]");
}

TEST_CASE("evaluation, no_grad and detach record nothing") {
  Leaves<Fp32> x(Values{3});
  NoScaler scaler;
  {
    const auto mode = x.context.evaluation();
    CHECK_FALSE(x.context.training());
    CHECK_ERROR(scaler.backward(mean_loss(x[0])), "no trainable parameter");
  }
  const auto recorded = x[0];
  {
    const auto mode = x.context.no_grad();
    CHECK(x.context.training());
    CHECK_FALSE(relu(recorded).requires_grad());
  }
  scaler.backward(mean_loss(recorded * recorded.detach()));
  CHECK(gradients_of(x) == Values{3});
}

TEST_CASE("a spent tape and changed weights are errors") {
  const auto context = make_context();
  std::vector<Linear<Fp32, D>> layers;
  layers.emplace_back(1, 1);
  layers.emplace_back(1, 1);
  context.initialize(layers);
  const auto make_loss = [&] { return mean_loss(layers[1](layers[0](context.input<Fp32>({1}, {1})))); };
  Sgd optimizer(layers, {});
  NoScaler scaler;
  const auto loss = make_loss(), stale = make_loss();
  scaler.backward(loss);
  CHECK_ERROR(scaler.backward(loss), "already released");
  scaler.step(optimizer);
  CHECK_ERROR(scaler.backward(stale), "'1.weight'", "changed since the forward pass");
}

TEST_CASE("the backward pass and dropped results free their activations") {
  Leaves<Fp32> x(random_values(1000, 1));
  NoScaler scaler;
  scaler.backward(mean_loss(x[0]));
  const Index idle = x.context.memory().bytes;
  const auto make_loss = [&] { return mean_loss(tanh(tanh(x[0]))); };
  make_loss();
  CHECK(x.context.memory().bytes == idle);
  const auto loss = make_loss();
  CHECK(x.context.memory().bytes == idle + 3 * 4000 + 8);
  scaler.backward(loss);
  CHECK(x.context.memory().bytes == idle + 8);
}

TEST_CASE("an inference context keeps only compute weights, and other contexts may read but not train them") {
  const Context<D> serving({.inference = true});
  const auto training = make_context();
  Linear<Fp16, D> served(100, 10), trained(100, 10);
  serving.initialize(served);
  training.initialize(trained);
  CHECK(serving.memory().bytes == 1010 * 2);
  CHECK(training.memory().bytes == 1010 * 6);
  const Values x = random_values(100, 1);
  CHECK_FALSE(served(serving.input<Fp16>(x, {100})).requires_grad());
  CHECK(trained(serving.input<Fp16>(x, {100})).to_vector() == trained(training.input<Fp16>(x, {100})).to_vector());
  CHECK_ERROR(trained(make_context().input<Fp16>(x, {100})), "another context");
}

TEST_CASE("a context states the device that it uses") {
  CHECK(make_context().description().starts_with(D::name));
  if constexpr (std::is_same_v<D, Cuda>) CHECK_ERROR(Context<D>({.device_index = 99}), "no GPU 99");
}

}  // namespace halfstep::test::autograd_cases
