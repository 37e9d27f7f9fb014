#include <support/device.hpp>

namespace halfstep::test::callbacks_cases {
namespace {

/// One step an epoch, whose validation scores are given.
struct Scripted : Leaves<Fp16> {
  BatchNorm<Fp16> norm{1};
  std::vector<Values> states;

  Scripted() : Leaves(Values{1}) { context.initialize(*this); }
  Index size() const { return 2; }
  Values batch(std::span<const Index> rows) const { return {rows.begin(), rows.end()}; }
  void visit(auto&& f) { f("x", x), f("norm", norm); }

  Progress fit(Optimizer& optimizer, const Values& scores, auto&... callbacks) {
    StaticScaler scaler(16);
    const auto evaluate = [&] {
      states.push_back(weights_of(*this));
      return Metrics{{"score", scores[states.size() - 1]}};
    };
    const auto loss = [&](const Values& rows) {
      return mean_squared_error(norm(context.input<Fp16>(rows, {2, 1})) * (*this)[0], rows);
    };
    return Trainer(context, optimizer, scaler, {.epochs = std::ssize(scores), .evaluate = evaluate})
        .fit(*this, loss, callbacks...);
  }
};

}  // namespace

TEST_CASE("reduce-on-plateau gives PyTorch's rates") {
  for (const bool higher : {false, true}) {
    Leaves<Fp32> x(Values{1});
    Sgd optimizer(x, {});
    ReduceOnPlateau plateau(optimizer, {"score", higher},
                            {.factor = 0.5, .patience = 2, .min_change = 0.25, .cooldown = 2, .min_factor = 0.01});
    Values factors;
    for (const double value : sequence(80, 1)) {
      plateau.observe(value + static_cast<double>(factors.size()) / (higher ? 16 : -16));
      factors.push_back(optimizer.lr_factor());
    }
    CHECK(factors == reference("training", higher ? "plateau.max" : "plateau.min").values);
    CHECK(factors.back() == 0.01);
  }
}

TEST_CASE("a plateau lowers the rate on top of the warm-up") {
  Scripted model;
  Sgd optimizer(model, {.lr = 0.125, .schedule = {.warmup_steps = 8}});
  ReduceOnPlateau plateau(optimizer, highest("score"), {.factor = 0.5, .patience = 0});
  CHECK(model.fit(optimizer, {1, 1, 2, 3}, plateau).lr == 0.125 * 4 / 8 * 0.5);
}

TEST_CASE("early stopping ends the run, and brings back the best weights, statistics and metrics") {
  Scripted model;
  Sgd optimizer(model, {.lr = 0.1});
  EarlyStopping stopping(model, highest("score"), {.patience = 3, .min_change = 0.1});
  const Progress end = model.fit(optimizer, {nan, 1, 0, 2, 2.05, inf, 1, 9}, stopping);
  CHECK(end.epoch == 7);
  CHECK(stopping.best_epoch() == 4);
  CHECK_FALSE(stopping.finished());
  CHECK(end.metrics == Metrics{{"score", 2}});
  CHECK(weights_of(model) == model.states[3]);
  for (std::size_t i = 0; i < model.states[3].size(); ++i) CHECK(model.states[3][i] != model.states[6][i]);
  CHECK(model[0].to_vector()[0] == static_cast<float>(half(model.x[0].values()[0])));
}

TEST_CASE("a run that reaches its last epoch also ends on its best weights") {
  Scripted model;
  Sgd optimizer(model, {.lr = 0.1});
  EarlyStopping stopping(model, lowest("score"));
  CHECK(model.fit(optimizer, {3, 1, 2}, stopping).epoch == 3);
  CHECK(weights_of(model) == model.states[1]);
}

TEST_CASE("a callback names a metric that is missing, and refuses wrong options") {
  Scripted model;
  Sgd optimizer(model, {});
  EarlyStopping stopping(model, highest("auc"));
  CHECK_ERROR(model.fit(optimizer, {1}, stopping), "EarlyStopping", "'auc'", "'train_loss', 'score'");
  EarlyStopping on_loss(model, lowest("train_loss"));
  on_loss.on_evaluation({.epoch = 1, .epoch_loss = 0.5});
  CHECK(on_loss.best() == 0.5);
  CHECK_ERROR(EarlyStopping(model, lowest("score"), {.patience = 0}), "patience");
  CHECK_ERROR(ReduceOnPlateau(optimizer, lowest("score"), {.factor = 1}), "factor");
}

}  // namespace halfstep::test::callbacks_cases
