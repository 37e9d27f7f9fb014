#include <support/device.hpp>

namespace halfstep::test::arithmetic_pitfalls_cases {

TEST_EACH_PRECISION("a mask takes no part in arithmetic") {
  Leaves<P> x({{{3, 3}, {1, 2, 3, -20, 60000, nan, 1, 2, inf}}});
  const auto y = masked_softmax(x[0], x.context.template input<P>({1, 1, 0, 0, 0, 0, 1, 1, 0}, {3, 3}));
  const double low = 1 / (1 + std::exp(1.0)), slope = low * (1 - low) / 9;
  CHECK(relative_error(y.to_vector(), {low, 1 - low, 0, 0, 0, 0, low, 1 - low, 0}) <= bound<P>(1));
  LossScaler<P> scaler;
  scaler.backward(mean_loss(y * x.constant({1, 0, 5})));
  CHECK(relative_error(x.x[0].gradient(), {slope, -slope, 0, 0, 0, 0, slope, -slope, 0}) <= bound<P>(1));
}

TEST_EACH_PRECISION("padding never alters a real token's output or gradient") {
  const auto run = [](double padding) {
    Values values = random_values(2 * 3 * 32, 1);
    std::fill_n(values.begin(), 32, padding);
    std::fill_n(values.end() - 64, 64, padding);
    Leaves<P> x({{{2, 3, 32}, values}});
    const auto tokens = pack(x[0], HostTensor<int>{{2, 3}, {0, 1, 1, 1, 0, 0}});
    const auto y = mean_pool(attention(tokens, tokens, tokens, {}));
    NoScaler scaler;
    scaler.backward(mean_loss(y * y));
    return std::pair(y.to_vector(), x.x[0].gradient());
  };
  const auto clean = run(0);
  CHECK(run(nan) == clean);
  CHECK(clean.second[0] == 0);
  CHECK(clean.second[32] != 0);
}

TEST_EACH_PRECISION("intermediates, sums and constants need not fit the narrow type") {
  const auto context = make_context();
  LayerNorm<P, D> norm(4, {.epsilon = 1e-12});
  context.initialize(norm);
  const auto y = norm(context.input<P>({300, -300, 300, -300, 5, 5, 5, 5}, {2, 4}));
  CHECK(relative_error(y.to_vector(), {1, -1, 1, -1, 0, 0, 0, 0}) <= bound<P>(0));
  const auto large = context.input<P>({49152, -49152, 49152, -49152}, {4});
  CHECK(relative_error(norm(large, large).to_vector(), {1, -1, 1, -1}) <= bound<P>(0));
  CHECK(relative_error(mean(abs(large)).to_vector(), {49152}) <= bound<P>(0));
  CHECK(relative_error((large * 1e-8).to_vector(), {49152e-8, -49152e-8, 49152e-8, -49152e-8}) <= bound<P>(1));
  // The scores are 32 * 300², far beyond half, and equal, so the result is the values' mean.
  const auto q = as_sequences(context.input<P>(Values(64, 300), {2, 32}), {2});
  CHECK(relative_error(attention(q, q, q, {}).to_vector(), Values(64, 300)) <= bound<P>(0));
}

TEST_EACH_PRECISION("losses never go through a rounded probability") {
  Leaves<P> x(Values{12});
  const auto loss = binary_cross_entropy(x[0], {0});
  CHECK(relative_error(Values{loss.value()}, {12 + std::log1p(std::exp(-12.0))}) <= bound<P>(0, 2));
  NoScaler scaler;
  scaler.backward(loss);
  CHECK(relative_error(x.x[0].gradient(), {1 / (1 + std::exp(-12.0))}) <= bound<P>(1, 2));
  CHECK(cross_entropy(x.constant({12, -12}), {1}).value() == 24);
  CHECK(cross_entropy(x.constant({49152, -49152}), {1}).value() == 98304);
  CHECK(mean_squared_error(x.constant({300}), {0}).value() == 90000);
}

TEST_EACH_PRECISION("the policy decides the optimizer's state") {
  Leaves<P> x(Values{1, 1});
  AdamW optimizer(x, {.lr = 1e-3, .weight_decay = 0});
  LossScaler<P> scaler;
  x.x[0].assign_gradient({1e-4, 0});
  CHECK_FALSE(scaler.step(optimizer).skipped());
  CHECK(relative_error(weights_of(x), {1 - 1e-3 / (1 + 1e-4), 1}) <= bound<P>(0, 2));
}

TEST_CASE_TEMPLATE("small updates are not lost to rounding", P, Fp32, Fp16, Bf16, PureBf16) {
  constexpr int size = 1024, steps = 100;
  Leaves<P> x(Values(size, 1));
  Sgd optimizer(x, {.lr = 1e-4});
  LossScaler<P> scaler;
  for (int step = 0; step < steps; ++step) {
    scaler.backward(size * mean_loss(x[0] * 0.25) * 4);
    // Half overflows until the scale has come down, and a skipped step is no update.
    step -= scaler.step(optimizer).skipped() ? 1 : 0;
  }
  const Values weights = weights_of(x);
  const double average = std::accumulate(weights.begin(), weights.end(), 0.0) / size;
  // Stochastic rounding moves a weight by 2^-8 about 2.56 times, which has a deviation of 2^-8 * 1.6.
  const double limit = P::rounding == Rounding::stochastic ? 5 * 1.6 / 256 / std::sqrt(size) : steps * roundoff<float>;
  CHECK(std::abs(average - 0.99) <= limit);
  CHECK(relative_error(x[0].to_vector(), weights) <= bound<P>(1, 0));
}

TEST_EACH_PRECISION("ids, positions, labels and counts are exact") {
  constexpr Index rows = 250002;
  const auto context = make_context();
  Embedding<P, D> table(rows, 1, {init::constant(0)});
  context.initialize(table);
  Values values(rows);
  for (Index row = 0; row < rows; ++row) values[row] = static_cast<double>(row % 251);
  table.weight.assign(values);
  CHECK(table(Indices(context, {250001, 257})).template to_vector<double>() == Values{250001 % 251, 257 % 251});
  const TokenBatch batch(context, {std::vector<std::int32_t>(512)});
  CHECK(table(batch.positions()).template to_vector<double>() == Values(values.begin(), values.begin() + 512));

  Values logits(2050);
  logits[2049] = 100;
  CHECK(cross_entropy(context.input<P>(logits, {2050}), {2049}).value() == 0);
  CHECK(cross_entropy(context.input<P>(logits, {2050}), {2048}).value() == 100);

  Leaves<P> x(Values{1});
  Sgd optimizer(x, {});
  LossScaler<P> scaler;
  for (int step = 0; step < 300; ++step) {
    x.x[0].assign_gradient({1});
    scaler.step(optimizer);
  }
  CHECK(optimizer.updates() == 300);
}

}  // namespace halfstep::test::arithmetic_pitfalls_cases
