// Recomputation, freezing, and memory that stays flat.
#include <halfstep/io/weights.hpp>
#include <halfstep/models/bert/bert.hpp>
#include <support/device.hpp>

namespace halfstep::test::memory_cases {
namespace {

template <class P>
struct Stack : Leaves<P> {
  Linear<P, D> first{16, 16, {.activation = Nonlinearity::gelu}}, second{16, 16};
  BatchNorm<P, D> norm{16};

  Stack() : Leaves<P>({HostTensor<double>{{8, 16}, random_values(128, 1)}}) { this->context.initialize(*this); }
  void visit(auto&& f) { f("x", this->x), f("first", first), f("second", second), f("norm", norm); }
};

}  // namespace

TEST_EACH_PRECISION("recomputed blocks may nest, capture values and share inputs, and change no bit") {
  const auto train = [](const auto& run) {
    Stack<P> model;
    Sgd optimizer(model, {.lr = 0.1});
    StaticScaler scaler(64);
    for (int step = 0; step < 2; ++step) {
      const auto x = model[0], captured = tanh(x);
      const auto inner = [&model](const Activation<P, D>& y, double rate) { return dropout(model.first(y), rate) * y; };
      const auto outer = [&, captured](const Activation<P, D>& y) {
        return model.norm(model.second(run(inner, y, 0.25)) + captured) + y;
      };
      const auto same = [](const Activation<P, D>& y) { return y; };
      const auto result = run(same, run(outer, x));
      scaler.backward(mean_loss(dropout(result, 0.5) * x + captured));
      REQUIRE_FALSE(scaler.step(optimizer).skipped());
    }
    return weights_of(model);
  };
  CHECK(train([](const auto& block, const auto&... inputs) { return recompute(block, inputs...); }) ==
        train([](const auto& block, const auto&... inputs) { return block(inputs...); }));
}

TEST_CASE("a block that would run differently the second time is an error") {
  Stack<Fp32> model;
  bool twice = false;
  const auto loss = [&] {
    return mean_loss(recompute([&](const auto& x) { return model.first(twice ? model.first(x) : x); }, model[0]));
  };
  const Loss<D> before_assigning = loss();
  model.first.bias->assign(Values(16, 1));
  CHECK_ERROR(NoScaler().backward(before_assigning), "recompute", "ran differently");
  const Loss<D> before_branching = loss();
  twice = true;
  CHECK_ERROR(NoScaler().backward(before_branching), "recompute", "ran differently");
}

TEST_CASE("so is one whose captured layer or residual has since been reassigned") {
  Stack<Fp32> model;
  const Linear<Fp32, D>* layer = nullptr;
  Activation<Fp32, D> residual;
  Linear<Fp32, D> twin(16, 16);
  model.context.initialize(twin);
  const auto loss = [&] {
    layer = &model.second, residual = model[0];
    return mean_loss(recompute([&](const auto& x) { return (*layer)(x) + residual; }, model[0]));
  };
  const Loss<D> first = loss();
  layer = &twin;
  CHECK_ERROR(NoScaler().backward(first), "captures by reference");
  clear_gradients(model);
  const Loss<D> second = loss();
  residual = tanh(residual);
  CHECK_ERROR(NoScaler().backward(second), "captures by reference");
}

TEST_CASE("an initializer of one's own is never called again, so its frozen parameter keeps the master") {
  int calls = 0;
  Parameter<Bf16, D> weight({3}, [&](const Shape& /*shape*/, const auto& /*uniform*/) { return 1000 + ++calls; });
  freeze(weight);
  make_context().initialize(weight);
  CHECK(weights_of(weight) == Values{1001, 1002, 1003});
}

TEST_CASE_TEMPLATE("a frozen layer holds only its 16-bit weights, yet is saved and thawed with every bit", P, Fp16,
                   Bf16) {
  const TemporaryFolder folder;
  const auto file = folder / "layer.safetensors";
  Linear<Fp32, D> original(64, 32, {.bias = false});
  make_context().initialize(original);
  save_weights(original, file);
  for (const bool loaded : {true, false}) {
    for (const bool early : {true, false}) {
      const auto context = make_context();
      Linear<P, D> layer(64, 32, {.bias = false});
      if (early) freeze(layer);
      loaded ? static_cast<void>(load_weights(context, layer, file)) : context.initialize(layer);
      freeze(layer);
      CHECK(context.memory().bytes == 2 * 64 * 32);
      const auto y = layer(context.template input<P>(Values(64, 1), {1, 64}));
      CHECK_FALSE(y.requires_grad());
      CHECK(context.memory().bytes == 2 * 64 * 32 + 2 * 32);
      save_weights(layer, file);  // Over its own source.
      CHECK(weights_of(layer) == weights_of(original));

      layer.weight.set_frozen(false);
      Sgd optimizer(layer, {.lr = 1});
      layer.weight.assign_gradient(Values(64 * 32, 0x1p-14));
      StaticScaler(2).step(optimizer);
      freeze(layer);
      CHECK(layer.weight.values()[0] == original.weight.values()[0] - 0x1p-14F);
    }
  }
}

TEST_CASE("a frozen layer whose file is overwritten in place says so") {
  const TemporaryFolder folder;
  Linear<Bf16, D> layer(4, 4), other(4, 4);
  make_context(1).initialize(other);
  save_weights(other, folder / "a.safetensors");
  load_weights(make_context(), layer, folder / "a.safetensors");
  freeze(layer);
  other.weight.assign(Values(16, 3));
  save_weights(other, folder / "b.safetensors");
  write_file(folder / "a.safetensors", read_file(folder / "b.safetensors"));
  CHECK_ERROR(layer.weight.values(), "'weight'", "overwritten");
}

TEST_CASE("after the longest batch, steps and evaluations take no more memory") {
  const Context<D> context;
  BertClassifier<Fp16, D> model(
      {.vocabulary = 9, .width = 8, .layers = 2, .heads = 1, .feed_forward = 8, .labels = {"a", "b"}});
  context.initialize(model);
  AdamW optimizer(model, {});
  StaticScaler scaler(64);
  std::vector<double> logged;
  const auto step = [&](std::size_t length) {
    const TokenBatch<D> batch(context, {std::vector<int>(length, 3)});
    scaler.backward(cross_entropy(model(batch), {1}));
    logged.push_back(scaler.step(optimizer).loss());
    const auto mode = context.evaluation();
    CHECK_FALSE(model(batch).requires_grad());
  };
  step(128), step(128);
  const MemoryUse first = context.memory();
  std::mt19937 random(1);
  // A GPU may be simulated.
  for (int i = 0; i < (std::is_same_v<D, Cpu> ? 1000 : 20); ++i) step(8 + random() % 121);
  CHECK(context.memory().system_allocations == first.system_allocations);
  CHECK(context.memory().bytes == first.bytes);
  CHECK(context.memory().peak_bytes == first.peak_bytes);
}

}  // namespace halfstep::test::memory_cases
