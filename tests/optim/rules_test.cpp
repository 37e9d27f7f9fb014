#include <halfstep/train/checkpoints.hpp>
#include <support/device.hpp>

namespace halfstep::test::rules_cases {
namespace {

struct AdamRule {
  double rate = 0, decay = 0, corrections[2] = {};

  void prepare(const UpdateStep& step) {
    rate = step.lr, decay = step.weight_decay;
    corrections[0] = 1 - std::pow(0.8, step.updates), corrections[1] = 1 - std::pow(0.99, step.updates);
  }
  template <class A>
  void operator()(A& weight, A gradient, A& mean, A& square) const {
    mean = static_cast<A>(0.8 * mean + 0.2 * gradient);
    square = static_cast<A>(0.99 * square + 0.01 * gradient * gradient);
    weight -=
        static_cast<A>(rate * (decay * weight + mean / corrections[0] / (std::sqrt(square / corrections[1]) + 1e-6)));
  }
};

struct Descent {
  float rate = 0;
  void prepare(const UpdateStep& step) { rate = static_cast<float>(step.lr); }
  void operator()(float& weight, float gradient) const { weight -= rate * gradient; }
};

struct LosesMomentum : Descent {
  void operator()(float& weight, float gradient, float momentum) const;
};
struct LosesWeight : Descent {
  void operator()(float weight, float gradient) const;
};
static_assert(OptimizerRule<Descent> && !OptimizerRule<LosesMomentum> && !OptimizerRule<LosesWeight>);

/// Halves the scale at every second overflow, and otherwise multiplies it by `growth`.
struct EverySecond {
  double growth = 1;
  int overflows = 0;

  double operator()(double scale, bool overflow) {
    return !overflow ? scale * growth : ++overflows % 2 == 0 ? scale / 2 : scale;
  }
  void visit_state(const State& state) { state("overflows", overflows); }
};

struct TableAndNorm {
  Embedding<PureBf16, D> table{700, 8};
  BatchNorm<PureBf16, D> norm{8};
  void visit(auto&& f) { f("table", table), f("norm", norm); }
};

static_assert(OptimizerRule<AdamRule> && OptimizerRule<Descent> && !OptimizerRule<EverySecond>);
static_assert(ScalerRule<EverySecond> && !ScalerRule<Descent>);

template <class P>
StepResult step_with(Scaler& scaler, Optimizer& optimizer, Leaves<P>& x, const Values& gradient) {
  x.x[0].assign_gradient(gradient);
  return scaler.step(optimizer);
}

}  // namespace

TEST_CASE("a user's AdamW agrees with PyTorch, with groups, clipping, a schedule, a late starter and skips") {
  const auto row = [](const Values& all, Index i) { return Values(all.begin() + 19 * i, all.begin() + 19 * (i + 1)); };
  const Values start = reference("ops", "optimizer.start").values,
               gradients = reference("ops", "optimizer.gradients").values;
  Leaves<Fp16> x({{{19}, row(start, 0)}, {{19}, row(start, 1)}});
  CustomOptimizer optimizer("Mine", x, AdamRule{},
                            {0.01, 0.1, true, 8, {0, 10, Decay::cosine}, {{{"x.1"}, 0.03, 0.0}}});
  DynamicScaler scaler;
  for (Index step = 0; step < 10; ++step) {
    CHECK(step_with(scaler, optimizer, x, Values(19, inf)).skipped());
    if (step >= 3) x.x[1].assign_gradient(row(gradients, 2 * step + 1));
    step_with(scaler, optimizer, x, row(gradients, 2 * step));
  }
  CHECK(relative_error(weights_of(x), reference("ops", "adamw.end").values) <= 10 * roundoff<float>);
  CHECK(x[1].to_vector() == detail::convert_all<float>(detail::convert_all<half>(x.x[1].values())));
}

TEST_CASE("a user's rule gets Sgd's stochastic rounding, tables and running statistics") {
  const auto train = [](const auto& make_optimizer) {
    const Context<D> context = make_context();
    TableAndNorm model;
    context.initialize(model);
    Optimizer optimizer = make_optimizer(model);
    NoScaler scaler;
    for (int step = 0; step < 3; ++step) {
      const auto y = model.norm(model.table(Indices<D>(context, std::vector{step, 5, 699}, {3})));
      scaler.step(cross_entropy(y, {0, 1, 2}), optimizer);
    }
    return weights_of(model);
  };
  // With a power of two as the rate, fusing the multiplication changes no bit.
  CHECK(train([](auto& model) { return CustomOptimizer("Mine", model, Descent{}, {.lr = 0.125}); }) ==
        train([](auto& model) { return Sgd(model, {.lr = 0.125}); }));
}

TEST_CASE("the Trainer plans, finds the first scale and trains with a user's rules") {
  struct Target {
    Index size() const { return 1; }
    std::vector<float> batch(std::span<const Index> /*rows*/) const { return {5}; }
  };
  Leaves<Fp16> x({{{1, 1}, {1}}});
  CustomOptimizer optimizer("Mine", x, Descent{}, {.lr = 0.25});
  CustomScaler scaler(x.context, EverySecond{2});
  Trainer(x.context, optimizer, scaler, {.epochs = 2, .batch = 1}).fit(Target{}, [&](const std::vector<float>& y) {
    return mean_squared_error(x[0], y);
  });
  CHECK(weights_of(x) == Values{4});
  // A gradient of 8 fits fp16 up to a scale of 4096. An eighth of that has doubled twice.
  CHECK(scaler.scale() == 2048);
}

TEST_CASE("a user's scale moves once for any number of optimizers, and stays within its limits") {
  Leaves<Fp16> x({{{1}, {1}}, {{1}, {1}}});
  Sgd first(x.x[0], {}), second(x.x[1], {});
  CustomScaler scaler(x.context, EverySecond{4}, {.scale = 4, .min_scale = 2, .max_scale = 32});
  Values scales;
  for (const double gradient : {inf, inf, inf, inf, 1.0, 1.0, 1.0, inf, inf}) {
    x.x[0].assign_gradient({gradient}), x.x[1].assign_gradient({gradient});
    scaler.step(first), scaler.step(second);
    scales.push_back(scaler.scale());
  }
  CHECK(scales == Values{4, 2, 2, 2, 8, 32, 32, 32, 16});
}

TEST_CASE("a user's scaler ends endless skipping, and does not take a bad loss for an overflow") {
  Leaves<Fp16> x(Values{1});
  Sgd optimizer(x, {});
  CustomScaler stubborn(x.context, [](double scale, bool /*overflow*/) { return scale; });
  for (int step = 0; step < 7; ++step) CHECK(step_with(stubborn, optimizer, x, {inf}).skipped());
  CHECK_ERROR(step_with(stubborn, optimizer, x, {inf}).skipped(), "8 steps in a row");

  CustomScaler eager(x.context, [](double scale, bool /*overflow*/) { return scale / 2; });
  CHECK_ERROR(eager.step(mean_loss(x[0] * x.constant({nan})), optimizer).loss(), "loss is not finite");
  CHECK(eager.scale() == 65536);
  CHECK_ERROR(CustomScaler(x.context, EverySecond{}, {.scale = 0}), "min_scale <= scale");
  Leaves<Fp16> elsewhere(Values{1});
  CHECK_ERROR(eager.backward(mean_loss(elsewhere[0])), "one context");
}

TEST_CASE("the state of a user's optimizer and scaler resumes bit for bit, into the user's arrays") {
  struct Run {
    Context<> context;
    float weights[2] = {1, 2}, gradient[2] = {};
    half copy[2] = {};
    ParameterView<Fp16> view{context, {2}, {weights, gradient, copy}};
    CustomOptimizer optimizer{"Mine", view, AdamRule{}, {.lr = 0.1}};
    CustomScaler scaler{context, EverySecond{}, {.scale = 8}};

    void steps(const Values& gradients) {
      for (const double value : gradients) {
        scaler.backward(context, view, [&](const double* scale) { gradient[0] = static_cast<float>(*scale * value); });
        scaler.step(optimizer);
      }
    }
  } unbroken, resumed;
  const TemporaryFolder folder;
  unbroken.steps({1, inf, -3});
  Checkpoints(unbroken.view, folder / "run").save(unbroken.context, 3, unbroken.optimizer, unbroken.scaler);
  Checkpoints(resumed.view, folder / "run", {.resume = true})
      .restore(resumed.context, resumed.optimizer, resumed.scaler);
  CHECK(resumed.copy[0].bits() == unbroken.copy[0].bits());
  unbroken.steps({inf, 2}), resumed.steps({inf, 2});
  CHECK(resumed.weights[0] == unbroken.weights[0]);
  CHECK(resumed.scaler.scale() == 4);
}

}  // namespace halfstep::test::rules_cases
