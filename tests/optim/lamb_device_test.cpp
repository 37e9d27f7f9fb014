#include <support/device.hpp>

namespace halfstep::test::lamb_cases {

TEST_CASE_TEMPLATE("LAMB agrees with timm, and a skipped step leaves no trace", P, Fp32, Fp16, Bf16, Fp64) {
  for (const bool decay_vectors : {true, false}) {
    Leaves<P> x({{{70, 61}, sequence(70 * 61, 1)}, {{9}, sequence(9, 2)}, {{2, 3}, Values(6)}});
    const Values before = weights_of(x);
    Lamb optimizer(x, {.lr = 0.05,
                       .weight_decay = 0.1,
                       .decay_vectors = decay_vectors,
                       .clip_norm = 1,
                       .adapt_vectors = decay_vectors});
    LossScaler<P> scaler;
    for (int step = 0; step < 5; ++step) {
      x.x[1].assign_gradient(Values(9, inf));
      CHECK(scaler.step(optimizer).skipped());
      for (int i = 0; i < 3; ++i) {
        Values gradient = sequence(x.x[i].shape().elements(), 10 + 3 * step + i);
        for (double& value : gradient) value /= std::pow(4, step);
        x.x[i].assign_gradient(gradient);
      }
      scaler.step(optimizer);
    }
    Values change = weights_of(x);
    for (std::size_t i = 0; i < change.size(); ++i) change[i] -= before[i];
    Values sample = every(11, Values(change.begin(), change.end() - 15));
    sample.insert(sample.end(), change.end() - 15, change.end());
    // Five roundings of weights that are up to 20 times their change, and norms of 4270 terms.
    CHECK(relative_error(sample, reference("training", decay_vectors ? "lamb.all" : "lamb.matrices").values) <=
          bound<P>(0, 5 * 20 + std::sqrt(4270.0)));
  }
}

TEST_CASE("by default, LAMB moves a bias that starts at 0 as Adam does") {
  Leaves<Fp64> x(Values{0});
  Lamb optimizer(x, {.lr = 0.1, .epsilon = 1e-20, .weight_decay = 0});
  NoScaler scaler;
  for (int step = 0; step < 10; ++step) x.x[0].assign_gradient({-1}), scaler.step(optimizer);
  CHECK(relative_error(weights_of(x), {1}) <= bound<Fp64>(0, 1000));  // 1 - beta2 loses three digits.
}

TEST_CASE("LAMB moves each matrix by its rate times its norm, in pure bf16 too") {
  Leaves<PureBf16> x({{{40, 100}, sequence(4000, 1)}});
  const Values before = weights_of(x);
  Lamb optimizer(x, {.lr = 0.25});
  x.x[0].assign_gradient(sequence(4000, 2));
  NoScaler().step(optimizer);
  CHECK(std::abs(relative_error(weights_of(x), before) - 0.25) <= 2 * roundoff<bfloat16>);
}

}  // namespace halfstep::test::lamb_cases
