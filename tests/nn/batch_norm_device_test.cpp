#include <halfstep/io/weights.hpp>
#include <support/device.hpp>

namespace halfstep::test::batch_norm_cases {
namespace {

template <class P>
struct Normed : Leaves<P> {
  BatchNorm<P, D> norm;

  explicit Normed(const std::vector<HostTensor<double>>& inputs = {{{1}, {1}}}, Index channels = 1,
                  const BatchNormOptions& options = {})
      : Leaves<P>(inputs), norm(channels, options) {
    this->context.initialize(*this);
  }

  /// One channel, below a trained factor of 1.
  Activation<P, D> column(const Values& values) const {
    return norm(this->context.template input<P>(values, {std::ssize(values), 1}) * (*this)[0]);
  }
  Values statistics() const { return {norm.running_mean.values()[0], norm.running_variance.values()[0]}; }
  void visit(auto&& f) { f("x", this->x), f("norm", norm); }
};

struct Numbers {
  Index count;
  Index size() const { return count; }
  Values batch(std::span<const Index> rows) const { return {rows.begin(), rows.end()}; }
};

}  // namespace

TEST_CASE_TEMPLATE("BatchNorm agrees with PyTorch over two micro-batches, then on its running statistics", P, Fp32,
                   Fp16, Bf16, Fp64) {
  Values shifted = sequence(45 * 3 * 131, 3);
  for (double& value : shifted) value += 4;
  Normed<P> model({{{45, 3, 131}, shifted}, {{5, 131}, sequence(5 * 131, 4)}}, 131,
                  {.epsilon = 1e-3, .momentum = 0.25});
  model.norm.weight.assign(sequence(131, 1));
  model.norm.bias.assign(sequence(131, 2));
  Sgd optimizer(model, {.lr = 0});
  StaticScaler scaler(1024);
  const auto check = [](const auto& actual, const std::string& name, double roundings) {
    CAPTURE(name);
    CHECK(relative_error(actual, reference("training", "batch_norm." + name).values) <= bound<P>(roundings, 135));
  };
  for (const std::string mode : {"train", "eval"}) {
    model.context.set_training(mode == "train");
    for (int part = 0; part < 2; ++part) {
      const auto y = model.norm(model[part]);
      if (part == 0) check(every(11, y.to_vector()), mode + ".outputs", 1);
      scaler.backward(mean_loss(y * model.context.template input<P>(sequence(y.shape().elements(), 5), y.shape())));
    }
    check(every(11, model.x[0].gradient()), mode + ".input_gradient", 1);
    check(model.norm.weight.gradient(), mode + ".weight_gradient", 0);
    check(model.norm.bias.gradient(), mode + ".bias_gradient", 0);
    CHECK_FALSE(model.norm.running_mean.has_gradient());
    CHECK_FALSE(scaler.step(optimizer).skipped());
    check(model.norm.running_mean.values(), "running_mean", 0);
    check(model.norm.running_variance.values(), "running_var", 0);
  }
  CHECK(optimizer.precision() == precision_name<P>());
}

TEST_EACH_PRECISION("BatchNorm's variance may be beyond half, or tiny beside its mean") {
  const Normed<P> model({{{1}, {1}}}, 1, {.epsilon = 1e-12});
  CHECK(relative_error(model.column({300, -300, 300, -300}).to_vector(), {1, -1, 1, -1}) <= bound<P>(0));
  Values close(200, 16384), signs(200, -1);
  for (std::size_t i = 0; i < 100; ++i) close[i] += sizeof(typename P::compute) == 2 ? 128 : 1, signs[i] = 1;
  CHECK(relative_error(model.column(close).to_vector(), signs) <= bound<P>(0));
}

TEST_EACH_PRECISION("only a step that is taken moves the running statistics") {
  Normed<P> model;
  AdamW optimizer(model, {});
  StaticScaler scaler(1);
  const auto backward = [&](const Values& values) { scaler.backward(mean_loss(model.column(values))); };
  backward({1, inf});
  CHECK_ERROR((scaler.step(optimizer), model.context.synchronize()), "not finite");
  backward({5, 9});
  model.x[0].assign_gradient({inf});
  CHECK(scaler.step(optimizer).skipped());
  backward({5, 9});
  scaler.discard();
  model.column({5, 9});
  if constexpr (!std::is_same_v<P, Fp16>) {
    backward({-1e30, 1e30});  // Only the variance overflows.
    CHECK(scaler.step(optimizer).skipped());
  }
  CHECK(model.statistics() == Values{0, 1});
  backward({1, 3});
  CHECK(model.statistics() == Values{0, 1});
  scaler.step(optimizer);
  CHECK(relative_error(model.statistics(), {0.2, 1.1}) <= bound<P>(0, 2));
}

TEST_EACH_PRECISION("a batch of one is an error before training starts") {
  Normed<P> model;
  Sgd optimizer(model, {});
  StaticScaler scaler(1);
  const auto fit = [&](Index rows, const TrainerOptions& options, Index pixels = 1) {
    const auto loss = [&](const Values& batch) {
      const auto x = model.context.template input<P>(batch, {std::ssize(batch), 1, 1, 1});
      return mean_loss(model.norm(broadcast_to(x, {std::ssize(batch), pixels, pixels, 1})));
    };
    return Trainer(model.context, optimizer, scaler, options).fit(Numbers{rows}, loss);
  };
  CHECK_ERROR(fit(17, {.batch = 16}), "17 examples in batches of 16", "drop_last", "'norm.weight'", "[1, 1, 1, 1]");
  CHECK_ERROR(fit(32, {.batch = 16, .micro_batch = 5}), "micro-batches of 5");
  CHECK_ERROR(fit(21, {.batch = 16, .micro_batch = 4}), "micro-batches of 4", "drop_last");
  CHECK_ERROR(fit(9, {.batch = 16, .drop_last = true}), "leaves none of 9");
  CHECK(optimizer.updates() == 0);
  CHECK(fit(17, {.epochs = 2, .batch = 16, .drop_last = true}).examples == 32);
  CHECK(fit(17, {.max_steps = 1, .batch = 16}).steps == 1);
  CHECK(fit(17, {.batch = 16}, 2).examples == 17);
  const auto mode = model.context.evaluation();
  CHECK(model.column({1}).shape() == Shape{1, 1});
}

TEST_EACH_PRECISION("a frozen BatchNorm uses its running statistics, and keeps every bit") {
  for (const auto& patterns : {std::vector<std::string>{"norm"}, {"*.weight", "*.bias"}}) {
    Normed<P> model;
    freeze(model, patterns);
    AdamW optimizer(model, {.weight_decay = 0.5});
    StaticScaler scaler(1);
    const auto y = model.column({1, 3});
    CHECK(relative_error(y.to_vector(), {0.999995, 2.999985}) <= bound<P>(1));
    scaler.backward(mean_loss(y));
    scaler.step(optimizer);
    CHECK(weights_of(model.norm) == Values{0, 0, 1, 1});
    CHECK(model.x[0].values()[0] < 1);
  }
}

TEST_CASE("statistics that no optimizer holds are an error, and those of one that does not step are reported") {
  std::vector<std::string> said;
  const Context<D> context({.log = [&](std::string_view line) {
    if (!is_about_compiling(line)) said.emplace_back(line);
  }});
  BatchNorm<Fp32, D> norm(1);
  context.initialize(norm);
  const auto complaints = [&](Optimizer optimizer) {
    NoScaler scaler;
    said.clear();
    for (int step = 0; step < 3; ++step) {
      scaler.backward(mean_loss(norm(context.input<Fp32>({1, 3}, {2, 1}))));
      scaler.step(optimizer);
    }
    return said.size();
  };
  CHECK(complaints(Sgd(norm, {})) == 0);
  {
    const Sgd other(norm.bias, {});
    CHECK_ERROR(complaints(Sgd(norm.weight, {})), "'running_", "has a new value, but is in no optimizer");
    clear_gradients(norm);
  }
  const Sgd idle(norm, {});
  REQUIRE(complaints(Sgd(norm.weight, {})) == 1);
  CHECK(said[0].find("'running_var'") != std::string::npos);
}

TEST_CASE("running statistics are saved, and loaded for inference in another precision") {
  const TemporaryFolder folder;
  Normed<Fp16> trained;
  trained.norm.running_mean.assign({1.0003});
  save_weights(trained.norm, folder / "norm.safetensors");
  const Context<D> context({.inference = true});
  BatchNorm<Bf16, D> loaded(1);
  CHECK(load_weights(context, loaded, folder / "norm.safetensors").unused.empty());
  CHECK(loaded.running_mean.values()[0] == 1.0003F);
  CHECK(relative_error(loaded(context.input<Bf16>({1}, {1, 1})).to_vector(), {1.0 - 1.0003F}) <= bound<Bf16>(1));
}

}  // namespace halfstep::test::batch_norm_cases
