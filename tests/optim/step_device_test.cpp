#include <support/device.hpp>

namespace halfstep::test::step_cases {
namespace {

template <class P>
StepResult step_with(Scaler& scaler, Optimizer& optimizer, Leaves<P>& x, const Values& gradient) {
  x.x[0].assign_gradient(gradient);
  return scaler.step(optimizer);
}

template <class P, class Make>
void check_optimizer(const std::string& name, const Make& make) {
  CAPTURE(name);
  const auto row = [](const Values& all, Index i) { return Values(all.begin() + 19 * i, all.begin() + 19 * (i + 1)); };
  const Values start = reference("ops", "optimizer.start").values,
               gradients = reference("ops", "optimizer.gradients").values;
  Leaves<P> x({{{19}, row(start, 0)}, {{19}, row(start, 1)}});
  Optimizer optimizer = make(x, Schedule{0, 10, Decay::cosine}, std::vector<ParameterGroup>{{{"x.1"}, 0.03, 0.0}});
  LossScaler<P> scaler;
  for (Index step = 0; step < 10; ++step) {
    if (step >= 3) x.x[1].assign_gradient(row(gradients, 2 * step + 1));
    step_with(scaler, optimizer, x, row(gradients, 2 * step));
  }
  CHECK(relative_error(weights_of(x), reference("ops", name + ".end").values) <= 10 * roundoff<typename P::master>);
}

struct Mixed {
  Parameter<Fp16, D> a{{1}, init::constant(3)};
  Parameter<Fp32, D> b{{1}, init::constant(4)};
  Parameter<Bf16, D> c{{1}, init::constant(0)};
  Parameter<Fp16, D> d{{1}, init::constant(0)};
  void visit(auto&& f) { f("a", a), f("b", b), f("c", c), f("d", d); }
};

}  // namespace

TEST_CASE_TEMPLATE("optimizers agree with PyTorch, with groups, clipping, a schedule and a late starter", P, Fp32, Fp16,
                   Bf16, Fp64) {
  check_optimizer<P>("adamw", [](auto& model, Schedule schedule, const auto& groups) {
    return AdamW(model, {.lr = 0.01,
                         .beta1 = 0.8,
                         .beta2 = 0.99,
                         .epsilon = 1e-6,
                         .weight_decay = 0.1,
                         .clip_norm = 8,
                         .schedule = schedule,
                         .groups = groups});
  });
  for (const bool nesterov : {false, true}) {
    check_optimizer<P>(nesterov ? "nesterov" : "sgd", [&](auto& model, Schedule schedule, const auto& groups) {
      return Sgd(model, {.lr = 0.01,
                         .momentum = 0.9,
                         .nesterov = nesterov,
                         .weight_decay = 0.1,
                         .clip_norm = 8,
                         .schedule = schedule,
                         .groups = groups});
    });
  }
}

TEST_CASE("the default scaler follows the policy") {
  CHECK(LossScaler<Fp16>().scale() == 65536);
  CHECK(LossScaler<Bf16>().scale() == 1);
  CHECK(LossScaler<Fp32>().scale() == 1);
}

TEST_EACH_PRECISION("the scale stays finite and positive, and endless skipping ends in an error") {
  Leaves<P> x(Values{1});
  Sgd optimizer(x, {});
  DynamicScaler scaler({.growth_interval = 1});
  for (int step = 0; step < 120; ++step) step_with(scaler, optimizer, x, {0});
  CHECK(scaler.scale() == 0x1p24);
  for (int step = 0; step < 24 + 7; ++step) CHECK(step_with(scaler, optimizer, x, {inf}).skipped());
  CHECK(scaler.scale() == 1);
  CHECK_ERROR(step_with(scaler, optimizer, x, {inf}).skipped(), "8 steps in a row", "backward pass", "'x.0'");
  CHECK_FALSE(step_with(scaler, optimizer, x, {1}).skipped());
}

TEST_EACH_PRECISION("a fault in the forward pass is named, and not taken for an overflow") {
  Leaves<P> x({{{2}, {1, 2}}, {{2}, {3, nan}}});
  AdamW optimizer(x, {});
  DynamicScaler scaler;
  const auto step = [&](double input) {
    scaler.backward(mean_loss(relu(x[0] * x[1] * x.constant({input})) * 0.01));
    return scaler.step(optimizer);
  };
  CHECK_ERROR(step(1).norm(), "loss is not finite", "'x.1'");
  x.x[1].assign({3, 4});
  CHECK_ERROR(step(nan).norm(), "loss is not finite", "forward pass", "inputs");
  // A loop that never reads a result finds out too.
  CHECK_ERROR((step(nan), x.context.synchronize()), "loss is not finite");
  CHECK(scaler.scale() == 65536);
  CHECK(weights_of(x) == Values{1, 2, 3, 4});
  CHECK_FALSE(step(1).skipped());
}

TEST_EACH_PRECISION("a skipped step moves nothing but the scaler") {
  Leaves<P> x(Values{1});
  AdamW optimizer(x, {.lr = 0.1, .weight_decay = 0, .schedule = {.warmup_steps = 4}});
  DynamicScaler scaler;
  for (int skip = 0; skip < 2; ++skip) {
    CHECK(step_with(scaler, optimizer, x, {inf}).skipped());
    CHECK_FALSE(x.x[0].has_gradient());
    CHECK(weights_of(x) == Values{1});
  }
  const StepResult result = step_with(scaler, optimizer, x, {1});
  CHECK_FALSE(result.skipped());
  CHECK(result.lr() == 0.025);
  CHECK(result.updates() == 1);
  CHECK(scaler.scale() == 16384);
  CHECK(relative_error(weights_of(x), {0.975}) <= bound<P>(0, 2));
}

TEST_CASE("a real overflow in half is skipped, and leaves nothing behind") {
  Leaves<Fp16> x(Values{1});
  Sgd optimizer(x, {.lr = 0.125});
  LossScaler<Fp16> scaler;
  std::vector<bool> skipped;
  for (int step = 0; step < 3; ++step) {
    scaler.backward(mean_loss(x[0] * 2));
    skipped.push_back(scaler.step(optimizer).skipped());
  }
  CHECK(skipped == std::vector{true, true, false});
  CHECK(weights_of(x) == Values{0.75});
}

TEST_EACH_PRECISION("clipping sees true gradients, whatever the scale and however often they are unscaled") {
  for (const double scale : {1, 1024}) {
    for (int unscalings = 0; unscalings < 3; ++unscalings) {
      Leaves<P> x(Values{0, 0});
      Sgd optimizer(x, {.lr = 1, .clip_norm = 1});
      StaticScaler scaler(scale);
      scaler.backward(mean_loss(sum(x[0] * x.constant({3, 4}))));
      for (int i = 0; i < unscalings; ++i) scaler.unscale(optimizer);
      CHECK(gradients_of(x) == Values{3, 4});
      CHECK(scaler.step(optimizer).norm() == 5);
      CHECK(relative_error(weights_of(x), {-0.6, -0.8}) <= bound<P>(0, 2));
    }
  }
}

TEST_EACH_PRECISION("unequal micro-batches give the whole batch's update") {
  Leaves<P> x(Values{1});
  Sgd optimizer(x, {.lr = 0.125});
  StaticScaler scaler(256);
  const auto ignored = [&] { return cross_entropy(x[0] * x.constant({1, 2}), {-100}); };
  CHECK(ignored().value() == 0);
  scaler.backward(ignored());
  scaler.backward(mean_loss(x[0] * x.constant({1, 1, 1})));
  scaler.backward(ignored());
  scaler.backward(mean_loss(x[0] * x.constant({5})));
  const StepResult result = scaler.step(optimizer);
  CHECK(result.loss() == 2);
  CHECK(result.norm() == 2);
  CHECK(weights_of(x) == Values{0.75});
  scaler.backward(ignored());
  CHECK(scaler.step(optimizer).norm() == 0);
}

TEST_CASE("one scaler serves several optimizers, and moves once") {
  Leaves<Fp16> x({{{1}, {1}}, {{1}, {1}}});
  Sgd first(x.x[0], {.lr = 0.25}), second(x.x[1], {.lr = 0.5});
  DynamicScaler scaler({.scale = 32768, .growth_interval = 1});
  const auto backward = [&] { scaler.backward(mean_loss(x[0] + x[1] * 2)); };
  backward();
  for (const StepResult& result : scaler.step(first, second)) CHECK(result.skipped());
  CHECK(scaler.scale() == 16384);
  CHECK(weights_of(x) == Values{1, 1});

  backward();
  CHECK(scaler.step(first).norm() == 1);
  CHECK(scaler.step(second).norm() == 2);
  CHECK(scaler.scale() == 32768);
  CHECK(weights_of(x) == Values{0.75, 0});
}

TEST_CASE("gradients in different units are never added") {
  Leaves<Fp32> x({{{1}, {1}}, {{1}, {1}}});
  Sgd first(x.x[0], {}), second(x.x[1], {});
  StaticScaler scaler(8), other(2);
  const auto loss = [&] { return mean_loss(x[0] + x[1]); };
  CHECK_ERROR(scaler.step(first), "call backward");
  scaler.backward(loss());
  scaler.step(first);
  scaler.backward(loss());
  CHECK(gradients_of(x) == Values{1, 1});
  CHECK_ERROR(other.backward(loss()), "another loss scaler");
  scaler.unscale(first);
  CHECK_ERROR(scaler.backward(mean_loss(x[0])), "'x.0'", "unscaled");
}

TEST_CASE("a gradient that was discarded, left over or frozen is never applied") {
  Leaves<Fp32> x({{{1}, {1}}, {{1}, {1}}, {{1}, {1}}});
  Sgd all(x, {.lr = 0.25}), last(x.x[2], {.lr = 0});
  StaticScaler scaler(8);
  SUBCASE("discarded") {
    scaler.backward(mean_loss(x[0]));
    scaler.discard();
    CHECK_ERROR(scaler.step(all), "call backward");
  }
  SUBCASE("discarded after unscaling") {
    scaler.backward(mean_loss(x[0] + x[1]));
    scaler.unscale(all);
    scaler.discard();
  }
  SUBCASE("left over by another optimizer's step") {
    scaler.backward(mean_loss(x[0] + x[2]));
    scaler.step(last);
  }
  const auto frozen_late = x[2];
  x.x[2].set_frozen(true);
  scaler.backward(mean_loss(x[1] + frozen_late));
  scaler.step(all);
  CHECK(weights_of(x) == Values{1, 0.75, 1});
}

TEST_CASE("a first micro-batch of weight 0 keeps its gradient's unit") {
  const auto gradient = [](const std::vector<std::vector<int>>& parts) {
    Leaves<Fp64> x(Values{1, 2});
    NoScaler scaler;
    for (const auto& labels : parts) {
      scaler.backward(cross_entropy(broadcast_to(x[0], {std::ssize(labels), 2}), labels,
                                    {.class_weights = {0, 1}, .label_smoothing = 0.2}));
    }
    return gradients_of(x);
  };
  CHECK(relative_error(gradient({{0}, {1, 1, 1}}), gradient({{0, 1, 1, 1}})) <= bound<Fp64>(0));
}

TEST_CASE("summed losses accumulate exactly while their counts keep their proportions, and say when they do not") {
  std::string said;
  const Context<D> context({.log = [&](std::string_view line) { said = is_about_compiling(line) ? said : line; }});
  Parameter<Fp32, D> weight({1}, init::constant(1));
  context.initialize(weight);
  said.clear();
  NoScaler scaler;
  const auto term = [&](const Values& items) {
    return mean_loss(weight.use(context) * context.input<Fp32>(items, {std::ssize(items)}));
  };
  scaler.backward(term({1, 1, 1}) + term({2, 2, 2, 2, 2, 2}));
  scaler.backward(term({5}) + term({6, 6}));
  CHECK(weight.gradient()[0] == 5);
  CHECK(said.empty());
  scaler.backward(term({1}) + term({1}));
  CHECK(said.find("only approximates") != std::string::npos);
}

TEST_CASE("one optimizer serves a model that mixes policies") {
  Mixed m;
  const auto context = make_context();
  context.initialize(m);
  Sgd optimizer(m, {.lr = 13, .clip_norm = 1});
  StaticScaler scaler(16);
  const auto product = cast<Fp32>(m.a.use(context)) * m.b.use(context);
  scaler.backward(mean_loss(cast<Fp16>(cast<Bf16>(product) + m.c.use(context) * 12) + m.d.use(context) * 0));
  CHECK(scaler.step(optimizer).norm() == 13);
  CHECK(relative_error(weights_of(m), {-1, 1, -12, 0}) <= bound<Fp32>(0));
}

TEST_CASE("frozen parameters keep their bits, and vectors can be spared the decay") {
  Leaves<Fp32> x({{{1, 1}, {1}}, {{1}, {1}}, {{1, 1}, {1}}});
  AdamW optimizer(x, {.lr = 1, .weight_decay = 0.5, .decay_vectors = false});
  CHECK_ERROR(freeze(x, {"x.0", "y*"}), "'y*'", "matches no parameter");
  CHECK_FALSE(x.x[0].frozen());
  freeze(x, {"*.2"});
  optimizer.set_lr_factor(0.5);
  NoScaler scaler;
  scaler.backward(mean_loss((x[0] + x[1] + x[2]) * 0));
  CHECK_FALSE(x.x[2].has_gradient());
  scaler.step(optimizer);
  CHECK(weights_of(x) == Values{0.75, 1, 1});
}

TEST_CASE("bad settings are refused") {
  Leaves<Fp32> x(Values{1});
  CHECK_ERROR(AdamW(x, {.lr = -1}), "AdamW", "lr");
  CHECK_ERROR(AdamW(x, {.beta2 = 1}), "beta");
  CHECK_ERROR(AdamW(x, {.epsilon = 0}), "epsilon");
  CHECK_ERROR(Sgd(x, {.groups = {{{"head"}, 1.0}}}), "Sgd", "'head'");
  CHECK_ERROR(Sgd(x, {.schedule = {.decay = Decay::linear}}), "total_steps");
  CHECK_ERROR(StaticScaler(0), "scale");
  CHECK_ERROR(DynamicScaler({.backoff = 1}), "backoff");
}

}  // namespace halfstep::test::step_cases
