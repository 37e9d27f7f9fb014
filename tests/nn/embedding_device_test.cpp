// Tables that are updated row by row must behave as dense ones do.
#include <halfstep/io/weights.hpp>
#include <support/device.hpp>

namespace halfstep::test::embedding_cases {
namespace {

constexpr Index rows = 48, width = 37;

/// Low ids are common and high ones rare, and the last 4 never occur.
std::vector<Index> draw_ids(std::mt19937& random) {
  std::vector<Index> ids(3);
  for (Index& id : ids) id = static_cast<Index>(random() % (random() % 16 == 0 ? rows - 4 : 6));
  return ids;
}

template <class P>
struct Table {
  Context<D> context = make_context();
  Parameter<P, D> weight;
  DynamicScaler scaler{{.scale = 256}};

  explicit Table(Index columns = width) : weight({rows, columns}) {
    context.initialize(weight);
    weight.assign(random_values(rows * columns, 1));
  }

  /// `dense` goes by way of the whole table.
  Activation<P, D> look_up(const std::vector<Index>& ids, bool dense) const {
    return dense ? gather(weight.use(context), Indices(context, ids)) : embedding(weight, Indices(context, ids));
  }

  /// The gradient depends on the weights, so a row that is read stale shows.
  void backward(std::mt19937& random, bool dense = false) {
    const auto x = look_up(draw_ids(random), dense);
    scaler.backward(mean_squared_error(x, random_values(x.shape().elements(), static_cast<unsigned>(random()))));
  }

  void train(Optimizer& optimizer, int steps, bool dense = false) {
    std::mt19937 random(static_cast<unsigned>(steps));
    for (int step = 0; step < steps; ++step) {
      for (int part = 0; part <= step % 3; ++part) backward(random, dense);
      if (step % 5 == 0) scaler.unscale(optimizer);
      REQUIRE_FALSE(scaler.step(optimizer).skipped());
    }
  }
};

const AdamWOptions usual{.lr = 0.01, .weight_decay = 0.1, .clip_norm = 0.1, .schedule = {3, 100, Decay::linear}};

}  // namespace

TEST_CASE("after 1,100 steps with a changing rate and skips, a table is as near to AdamW in double as a dense one") {
  constexpr int steps = 1100;  // More than the log holds.
  const AdamWOptions options{.lr = 0.003, .weight_decay = 0.1, .schedule = {50, steps, Decay::cosine}};
  Table<Fp32> sparse, dense;
  AdamW by_rows(sparse.weight, options), whole(dense.weight, options);
  Values exact = weights_of(sparse.weight), m(exact.size()), v(exact.size());
  std::mt19937 random(1);
  Index updates = 0;
  for (int step = 0; step < steps; ++step) {
    const std::vector<Index> ids = draw_ids(random);
    Values factors = random_values(3 * width, step), gradient(exact.size());
    const bool skip = step % 97 == 5;
    const double factor = step < 600 ? 1 : 0.3;
    for (Index i = 0; i < 3 * width; ++i) gradient[ids[i / width] * width + i % width] += factors[i] / (3 * width);
    for (Table<Fp32>* table : {&sparse, &dense}) {
      AdamW& optimizer = table == &dense ? whole : by_rows;
      const auto x = table->look_up(ids, table == &dense);
      // A finite loss, with a gradient that overflows.
      const auto weighted = x * table->context.input<Fp32>(factors, x.shape());
      table->scaler.backward(skip ? mean_loss((weighted - weighted.detach()) * 1e30 * 1e30) : mean_loss(weighted));
      optimizer.set_lr_factor(factor);
      REQUIRE(table->scaler.step(optimizer).skipped() == skip);
    }
    if (skip) continue;
    const double rate = options.lr * factor * options.schedule(updates++);
    for (std::size_t i = 0; i < exact.size(); ++i) {
      m[i] = 0.9 * m[i] + 0.1 * gradient[i], v[i] = 0.999 * v[i] + 0.001 * gradient[i] * gradient[i];
      const double unbiased = std::sqrt(v[i] / (1 - std::pow(0.999, updates)));
      exact[i] -= rate * (0.1 * exact[i] + m[i] / (1 - std::pow(0.9, updates)) / (unbiased + 1e-8));
    }
  }
  const double error = relative_error(weights_of(sparse.weight), exact);
  CHECK(error <= relative_error(weights_of(dense.weight), exact));
  CHECK(error <= bound<Fp32>(std::sqrt(steps)));
}

TEST_CASE("in double, rows follow the dense update for any betas, with accumulation and clipping") {
  const std::pair<double, double> betas[] = {{0.9, 0.999}, {0, 0.9}, {0.2, 0.9}, {0.95, 0.8}, {0.5, 0}};
  for (const auto& [beta1, beta2] : betas) {
    AdamWOptions options = usual;
    options.beta1 = beta1, options.beta2 = beta2, options.epsilon = 0.01;
    // The wider rows cross the tasks of both kernels.
    const Index columns = beta1 == 0.9 ? 700 : width;
    Table<Fp64> sparse(columns), dense(columns);
    AdamW by_rows(sparse.weight, options), whole(dense.weight, options);
    sparse.train(by_rows, 40), dense.train(whole, 40, true);
    CHECK(relative_error(weights_of(sparse.weight), weights_of(dense.weight)) <= bound<Fp64>(40));
  }
}

TEST_CASE_TEMPLATE("evaluating or saving midway changes no later bit, and all readers agree", P, Fp32, Fp16, Bf16,
                   PureBf16) {
  const TemporaryFolder folder;
  std::vector<Index> all(rows);
  std::iota(all.begin(), all.end(), 0);
  Table<P> disturbed, quiet;
  AdamW first(disturbed.weight, usual), second(quiet.weight, usual);
  for (const int steps : {9, 8}) {
    disturbed.train(first, steps), quiet.train(second, steps);
    const auto mode = disturbed.context.evaluation();
    save_weights(disturbed.weight, folder / "table.safetensors");
    Table<P> loaded;
    load_weights(loaded.context, loaded.weight, folder / "table.safetensors");
    CHECK(disturbed.look_up(all, false).to_vector() == loaded.look_up(all, false).to_vector());
    CHECK(disturbed.look_up(all, true).to_vector() == loaded.look_up(all, false).to_vector());
  }
  CHECK(weights_of(disturbed.weight) == weights_of(quiet.weight));
}

TEST_CASE("whatever happens to a table between or during steps, it stays the dense one") {
  using Event = std::function<void(Table<Fp64>&, Optimizer&, bool dense)>;
  std::mt19937 random;
  const auto under = [](const auto& make) {
    return [=](Table<Fp64>& table, Optimizer& /*adam*/, bool dense) {
      auto other = make(table.weight);
      table.train(other, 3, dense);
    };
  };
  const Event events[] = {
      [](auto& table, auto& /*adam*/, bool /*dense*/) { table.weight.assign(random_values(rows * width, 2)); },
      [](auto& table, auto& /*adam*/, bool /*dense*/) { freeze(table.weight), table.weight.set_frozen(false); },
      [&](auto& table, auto& /*adam*/, bool dense) { table.backward(random, dense), table.scaler.discard(); },
      [&](auto& table, auto& adam, bool dense) {
        table.backward(random, dense), table.backward(random, true), table.backward(random, dense);
        table.scaler.step(adam);
      },
      [&](auto& table, auto& adam, bool dense) {
        table.backward(random, dense);
        table.weight.assign_gradient(table.weight.gradient());
        table.scaler.step(adam);
      },
      [](auto& table, auto& adam, bool dense) {
        table.scaler.backward(mean_loss(table.look_up({}, dense)));
        table.scaler.step(adam);
      },
      [&](auto& table, auto& adam, bool dense) {
        Sgd other(table.weight, {.lr = 0.1});
        table.backward(random, dense), table.scaler.step(adam, other);
      },
      under([](auto& weight) { return AdamW(weight, {.beta1 = 0.5}); }),
      under([](auto& weight) { return Sgd(weight, {.lr = 0.1, .momentum = 0.9, .weight_decay = 0.1}); }),
      under([](auto& weight) { return Lamb(weight, {}); })};
  for (const Event& event : events) {
    CAPTURE(&event - events);
    Values results[2];
    for (const bool dense : {false, true}) {
      Table<Fp64> table;
      AdamW optimizer(table.weight, usual);
      random.seed(1);
      table.train(optimizer, 7, dense), event(table, optimizer, dense), table.train(optimizer, 4, dense);
      results[dense] = weights_of(table.weight);
    }
    CHECK(relative_error(results[0], results[1]) <= bound<Fp64>(14));
  }
}

TEST_CASE("a table holds no dense gradient, and no moments once its optimizer is gone") {
  constexpr Index size = 4000 * 64;
  const auto context = make_context();
  Embedding<Bf16, D> table(4000, 64);
  context.initialize(table);
  std::optional<AdamW> optimizer(std::in_place, table, usual);
  NoScaler scaler;
  for (const Index id : {1, 2}) {
    scaler.backward(mean_loss(table(Indices(context, {id, Index{3999}}))));
    scaler.step(*optimizer);
  }
  CHECK(context.memory().peak_bytes < (2 + 4 + 8 + 1) * size);
  const Values before = weights_of(table);
  optimizer.reset();
  CHECK(context.memory().bytes < (2 + 4 + 1) * size);
  CHECK(weights_of(table) == before);
}

TEST_CASE("in pure bf16, rows that are never used still decay on average") {
  Table<PureBf16> table(256);
  table.weight.assign(Values(rows * 256, 1));
  AdamW optimizer(table.weight, {.lr = 1e-3, .weight_decay = 0.1});
  table.train(optimizer, 10);
  const Values weights = weights_of(table.weight);
  constexpr Index unused = 4 * 256;
  const double mean = std::accumulate(weights.end() - unused, weights.end(), 0.0) / unused;
  // Each is one of two neighbours, 2^-8 apart; this is four deviations of their mean.
  CHECK(std::abs(mean - std::pow(1 - 1e-4, 10)) <= 4 * 0x1p-9 / std::sqrt(unused));
}

}  // namespace halfstep::test::embedding_cases
