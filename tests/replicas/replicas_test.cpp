// Run by mpirun. Each rank also does the same work alone, and compares.
#include <halfstep/files.hpp>
#include <halfstep/models/bert/bert.hpp>
#include <halfstep/mpi.hpp>
#include <support/device.hpp>

#ifdef HALFSTEP_WITH_CUDA
#include <halfstep/nccl.hpp>
#endif

namespace halfstep::test::replica_cases {
namespace {

/// The buckets are small enough for a tiny model to have several.
Replicas join(ReplicaOptions options = {}, double timeout_seconds = 120) {
  options.bucket_bytes = 2000, options.timeout_seconds = timeout_seconds;
#ifdef HALFSTEP_WITH_CUDA
  const Replicas replicas = with_nccl(mpi_replicas(options));
  int gpus = 0;
  cudaGetDeviceCount(&gpus);
  if (gpus < replicas.size()) std::exit(77);
  return replicas;
#else
  return mpi_replicas(options);
#endif
}

bool same_on_all(const Replicas& replicas, const Values& own) {
  const Values all = replicas.gather([&] { return own; });
  return std::equal(own.begin(), own.end(), all.begin()) && all.size() == own.size() * replicas.size();
}

Values difference(Values after, const Values& before) {
  for (std::size_t i = 0; i < after.size(); ++i) after[i] -= before[i];
  return after;
}

struct Rows {
  Index count;
  Index size() const { return count; }
  static std::vector<Index> batch(std::span<const Index> rows) { return {rows.begin(), rows.end()}; }
};

template <class P>
struct Text {
  BertClassifier<P, D> model{{.vocabulary = 60,
                              .width = 8,
                              .layers = 2,
                              .heads = 1,
                              .feed_forward = 16,
                              .positions = 16,
                              .labels = {"a", "b"}}};

  Loss<D> loss(const Context<D>& context, const std::vector<Index>& rows) const {
    TokenBatch<D>::Sequences ids;
    std::vector<Index> labels;
    for (const Index row : rows) {
      ids.emplace_back(2 + row * 7 % 5);
      for (Index i = 0; i < std::ssize(ids.back()); ++i) ids.back()[i] = static_cast<int>((row * 31 + i * i) % 60);
      labels.push_back(row % 3 % 2);
    }
    return cross_entropy(model(TokenBatch(context, ids)), labels, {.class_weights = {1, 3}});
  }
  void visit(auto&& f) { f("", model); }
};

/// `rare` is reached only through row 3, and so on one rank, in one step of an epoch.
template <class P>
struct Normed {
  Linear<P, D> first{3, 4, {.bias = false}}, last{4, 1}, rare{4, 1};
  BatchNorm<P, D> norm{4};

  Loss<D> loss(const Context<D>& context, const std::vector<Index>& rows) const {
    Values x, y, is_rare;
    for (const Index row : rows) {
      for (const double value : sequence(3, row)) x.push_back(value);
      y.push_back(static_cast<double>(row % 4)), is_rare.push_back(row == 3 ? 1 : 0);
    }
    const auto hidden = dropout(norm(first(context.input<P>(x, {std::ssize(rows), 3}))), 0.25);
    if (std::count(rows.begin(), rows.end(), 3) == 0) return mean_squared_error(last(hidden), y);
    return mean_squared_error(last(hidden) + rare(hidden) * context.input<P>(is_rare, {std::ssize(rows), 1}), y);
  }
  void visit(auto&& f) { f("first", first), f("norm", norm), f("last", last), f("rare", rare); }
};

/// Its table is also its output layer, and its rows differ in how many labels they have.
template <class P>
struct Tied {
  Embedding<P, D> words{20, 8};
  RmsNorm<P, D> norm{8};

  Loss<D> loss(const Context<D>& context, const std::vector<Index>& rows) const {
    std::vector<Index> ids, labels;
    for (const Index row : rows) {
      ids.insert(ids.end(), {row, row * 7 % 20});
      labels.insert(labels.end(), {row * 7 % 20, row % 3 == 0 ? -100 : row / 2});
    }
    return linear_cross_entropy(norm(words(Indices(context, ids))), words.weight, labels);
  }
  void visit(auto&& f) { f("words", words), f("norm", norm); }
};

enum class Kind { adamw, lamb, sgd };

/// Adam would magnify the rounding noise of a gradient that is truly 0, so its epsilon is large.
template <class Model>
Optimizer optimizer_of(Model& model, Kind kind) {
  const Schedule schedule{2, 12, Decay::linear};
  if (kind == Kind::sgd) return Sgd(model, {.lr = 0.05, .momentum = 0.9, .clip_norm = 1, .schedule = schedule});
  if (kind == Kind::lamb) return Lamb(model, {.lr = 0.01, .epsilon = 1e-2, .clip_norm = 1, .schedule = schedule});
  return AdamW(model, {.lr = 0.01, .epsilon = 1e-2, .clip_norm = 1, .schedule = schedule});
}

template <class Task>
struct Run {
  Context<D> context;
  Task task;
  Optimizer optimizer;
  DynamicScaler scaler{{.scale = 1024}};
  Values start;
  std::vector<Index> seen;

  explicit Run(const Replicas& replicas, Kind kind = Kind::adamw)
      : context({.seed = 5, .threads = 1, .separate_allocations = true, .replicas = replicas}),
        optimizer(optimizer_of(task, kind)) {
    context.initialize(task);
    start = weights_of(task);
  }

  auto loss() {
    return [this](const std::vector<Index>& rows) {
      if (!context.planning() && !detail::runtime_of(context).is_stand_in())
        seen.insert(seen.end(), rows.begin(), rows.end());
      return task.loss(context, rows);
    };
  }
  template <class... Callbacks>
  Progress fit(const TrainerOptions& options, Index examples, Callbacks&&... callbacks) {
    return Trainer(context, optimizer, scaler, options).fit(Rows{examples}, loss(), callbacks...);
  }
  Values change() { return difference(weights_of(task), start); }
};

// A step of the tiny BERT stores a value 44 times and has sums of up to 64 terms. A weight's change is a hundredth of
// the weight, whose own roundings count that much more.
template <class P>
const double step_bound = std::sqrt(44.0) * bound<P>(1, 8) + 100 * roundoff<typename P::master>;

/// Returns the weights.
template <class P, template <class> class Task>
Values check_as_if_alone(const ReplicaOptions& settings, Kind kind, const TrainerOptions& options, Index examples,
                         double more = 0) {
  const Replicas replicas = join(settings);
  Run<Task<P>> all(replicas, kind), one({}, kind);
  const Progress ours = all.fit(options, examples), alone = one.fit(options, examples);
  const double limit = static_cast<double>(alone.steps) * (step_bound<P> + more);
  CHECK(ours.examples == alone.examples);
  CHECK(ours.skipped_steps == 0);
  CHECK(std::abs(ours.epoch_loss / alone.epoch_loss - 1) <= limit);
  CHECK(relative_error(all.change(), one.change()) <= limit);
  CHECK(same_on_all(replicas, weights_of(all.task)));
  std::vector<Index> seen = replicas.gather([&] { return all.seen; });
  std::sort(seen.begin(), seen.end()), std::sort(one.seen.begin(), one.seen.end());
  CHECK(seen == one.seen);
  return weights_of(all.task);
}

struct StopAt {
  Index step;
  StopToken token{};
  void on_report(const Progress& progress) const {
    if (progress.steps == step) token.request_stop();
  }
};

}  // namespace

// The last batch has one example, so all other ranks have none.
TEST_CASE("any number of ranks trains as one does, with dropout, accumulation, recomputation and a short last batch") {
  for (const Kind kind : {Kind::adamw, Kind::lamb, Kind::sgd}) {
    for (const bool shard : {false, true}) {
      CAPTURE(static_cast<int>(kind));
      CAPTURE(shard);
      check_as_if_alone<Fp64, Text>({.shard = shard}, kind,
                                    {.epochs = 2,
                                     .batch = 7,
                                     .micro_batch = shard ? 0 : 2,
                                     .recompute = kind == Kind::lamb,
                                     .readers = shard ? 1 : 0},
                                    15);
    }
  }
}

TEST_CASE("in 16 bits too, where sharding changes no bit, and bf16 gradients are rounded twice") {
  const TrainerOptions options{.batch = 7};
  CHECK(check_as_if_alone<Fp16, Text>({.shard = true}, Kind::sgd, options, 19) ==
        check_as_if_alone<Fp16, Text>({}, Kind::sgd, options, 19));
  CHECK(check_as_if_alone<Fp64, Text>({.bf16_gradients = true}, Kind::adamw, options, 19, 2 * roundoff<bfloat16>) !=
        check_as_if_alone<Fp64, Text>({}, Kind::adamw, options, 19));
}

TEST_CASE("BatchNorm has the statistics of all ranks, and a layer may have a gradient on only one") {
  for (const bool shard : {false, true})
    check_as_if_alone<Fp64, Normed>({.shard = shard}, Kind::adamw, {.epochs = 2, .batch = 9}, 21);
}

TEST_CASE("with each rank's own statistics, the running ones are their mean") {
  const Replicas replicas = join({.shared_batch_norm = false});
  const Context<D> context({.replicas = replicas});
  BatchNorm<Fp64, D> norm(1, {.momentum = 1});
  context.initialize(norm);
  Sgd optimizer(norm, {});
  NoScaler scaler;
  const double rank = replicas.rank();
  scaler.step(mean_loss(norm(context.input<Fp64>({rank - 1, rank + 1}, {2, 1}))), optimizer);
  CHECK(norm.running_mean.values()[0] == doctest::Approx((replicas.size() - 1) / 2.0));
  CHECK(norm.running_variance.values()[0] == doctest::Approx(2));
}

TEST_CASE("when one rank's gradient overflows, all skip and all lower the scale") {
  const Replicas replicas = join();
  const Context<D> context({.replicas = replicas});
  Linear<Fp16, D> layer(1, 1, {.bias = false, .initializer = init::constant(0x1p-10)});
  context.initialize(layer);
  Sgd optimizer(layer, {.lr = 1});
  DynamicScaler scaler({.scale = 65536});
  const auto step = [&](double factor) {
    return scaler.step(factor * mean_loss(layer(context.input<Fp16>({1}, {1, 1}))), optimizer);
  };
  CHECK(step(replicas.rank() == replicas.size() - 1 ? 64 : 0x1p-16).skipped());
  CHECK(scaler.scale() == 32768);
  CHECK(layer.weight.values()[0] == 0x1p-10);
  CHECK_FALSE(step(0x1p-10).skipped());
  CHECK(layer.weight.values()[0] == doctest::Approx(0).scale(0x1p-10));
}

TEST_CASE("rows that do not divide are neither repeated nor misweighted, and a rank may have none") {
  const Replicas replicas = join();
  for (const Values& losses : {Values{1, 3, 10, 2, 4}, Values{4}}) {
    const Context<D> context({.replicas = replicas});
    Linear<Fp64, D> layer(1, 1, {.bias = false, .initializer = init::constant(1)});
    context.initialize(layer);
    Sgd optimizer(layer, {.lr = 1});
    NoScaler scaler;
    const auto [first, count] = replicas.share(std::ssize(losses));
    Values own(losses.begin() + first, losses.begin() + first + count);
    CHECK(replicas.gather([&] { return own; }) == losses);
    if (count > 0) scaler.backward(mean_loss(layer(context.input<Fp64>(own, {count, 1}))));
    scaler.unscale(optimizer);
    CHECK(scaler.step(optimizer).loss() == doctest::Approx(4));
    CHECK(layer.weight.values()[0] == doctest::Approx(1 - 4));
  }
}

TEST_CASE("a table's gradient travels as rows") {
  const Replicas replicas = join();
  const Context<D> context({.replicas = replicas});
  Embedding<Fp64, D> table(5000, 4);
  context.initialize(table);
  AdamW optimizer(table, {});
  NoScaler scaler;
  scaler.backward(4.0 * replicas.size() * 2 * mean_loss(table(Indices(context, {7, 100 + replicas.rank()}))));
  scaler.unscale(optimizer);
  const Values gradient = table.weight.gradient();
  CHECK(gradient[7 * 4] == doctest::Approx(replicas.size()));
  CHECK(gradient[(99 + replicas.size()) * 4] == doctest::Approx(1));
  CHECK(std::ssize(detail::Access::state(table.weight)->sparse.table->gradient.rows) == 1 + replicas.size());
}

TEST_CASE("one rank's request stops all, whose checkpoint goes on alone, or sharded, or bit for bit") {
  const Replicas world = join();
  const TemporaryFolder own;
  const std::string name = world.rank() == 0 ? own.path().string() : "";
  const auto letters = world.gather([&] { return std::vector(name.begin(), name.end()); });
  const TrainerOptions options{.epochs = 2, .batch = 7, .report_every = 1};
  for (const bool shard : {false, true}) {
    const std::filesystem::path folder = std::string(letters.begin(), letters.end()) + (shard ? "/sharded" : "/whole");
    const Replicas replicas = join({.shard = shard});
    Run<Text<Fp16>> unbroken(replicas), first(replicas);
    unbroken.fit(options, 19);
    const StopAt stop{world.rank() == world.size() - 1 ? 2 : -1};
    TrainerOptions stopping = options;
    stopping.stop = stop.token;
    CHECK(first.fit(stopping, 19, stop, Checkpoints(first.task, folder)).steps == 2);
    const auto resumed = [&](const Replicas& on) {
      Run<Text<Fp16>> run(on);
      const auto copy = own / ("copy" + std::to_string(world.rank()));
      std::filesystem::remove_all(copy), std::filesystem::copy(folder, copy, std::filesystem::copy_options::recursive);
      world.any(false);
      CHECK(run.fit(options, 19, Checkpoints(run.task, on.rank() == 0 ? copy : folder)).steps == 6);
      CHECK(std::ssize(on.gather([&] { return run.seen; })) == 2 * 19 - 2 * 7);
      return run.change();
    };
    const Values expected = unbroken.change();
    CHECK(resumed(replicas) == expected);
    CHECK(relative_error(resumed({}), expected) <= 4 * step_bound<Fp16>);
    CHECK(relative_error(resumed(join({.shard = !shard})), expected) <= 4 * step_bound<Fp16>);
  }
}

TEST_CASE("all ranks stop early by the first one's metric, and return to the same best weights, sharded too") {
  const Replicas replicas = join({.shard = true});
  Run<Text<Fp16>> run(replicas);
  Values best;
  double calls = 0;
  const auto evaluate = [&]() -> Metrics {
    if (++calls == 1) best = weights_of(run.task);
    return {{"score", replicas.rank() == 0 ? -calls : calls}};
  };
  const Progress end = run.fit({.epochs = 9, .batch = 7, .evaluate = evaluate}, 7,
                               EarlyStopping(run.task, {"score", true}, {.patience = 2}));
  CHECK(end.steps == 3);
  CHECK(weights_of(run.task) == best);
  for_each_parameter(run.task, [&](const std::string& /*path*/, auto& parameter) {
    const detail::ParameterState& state = *detail::Access::state(parameter);
    CHECK((state.master != nullptr) == (state.shard->owner == replicas.rank()));
  });
}

TEST_CASE("a tied output layer trains as on one rank, and its average may be sharded, evaluated and resumed") {
  const Replicas world = join();
  const TemporaryFolder own;
  const std::string name = world.rank() == 0 ? own.path().string() : "";
  const auto letters = world.gather([&] { return std::vector(name.begin(), name.end()); });
  const auto change_after = [&](const Replicas& replicas, const std::string& folder, Index steps) {
    Run<Tied<Fp16>> run(replicas);
    run.optimizer.keep_average({.decay = 0.5});
    Values table;
    const auto evaluate = [&] {
      table = run.task.words.weight.use(run.context).to_vector<double>();
      return Metrics{};
    };
    std::optional<Checkpoints> checkpoints;
    if (!folder.empty())
      checkpoints.emplace(run.task, std::string(letters.begin(), letters.end()) + folder,
                          CheckpointOptions{.every = 3});
    run.fit({.epochs = 2, .max_steps = steps, .batch = 7, .evaluate = evaluate}, 15, checkpoints);
    CHECK(table == run.task.words.weight.use(run.context).to_vector<double>());
    return run.change();
  };
  const Values whole = change_after(world, "", 6);
  CHECK(same_on_all(world, whole));
  CHECK(relative_error(whole, change_after({}, "", 6)) <= 6 * step_bound<Fp16>);
  const Replicas sharded = join({.shard = true});
  change_after(sharded, "/sharded", 3);
  CHECK(change_after(sharded, "/sharded", 6) == whole);
}

TEST_CASE("on another number of ranks, BatchNorm still sees whole batches") {
  const Replicas replicas = join();
  const TemporaryFolder own;
  Run<Normed<Fp64>> first(replicas), resumed({}), unbroken({});
  first.fit({.max_steps = 1, .batch = 12}, 24, Checkpoints(first.task, own.path(), {.every = 1}));
  if (replicas.rank() > 0) return;
  CHECK(resumed.fit({.batch = 12}, 24, Checkpoints(resumed.task, own.path())).plan.micro_batch == 12);
  unbroken.fit({.batch = 12}, 24);
  CHECK(relative_error(resumed.change(), unbroken.change()) <= 2 * step_bound<Fp64>);
  CHECK(resumed.seen.size() == 12);
}

TEST_CASE("a step that throws on all ranks before anything is sent can be discarded") {
  const Replicas replicas = join();
  const Context<D> context({.replicas = replicas});
  Linear<Fp64, D> layer(1, 1, {.bias = false, .initializer = init::constant(1)});
  context.initialize(layer);
  Sgd optimizer(layer, {.lr = 1});
  NoScaler scaler;
  const auto y = [&] { return layer(context.input<Fp64>({2.0 * replicas.rank()}, {1, 1})); };
  const auto failing = [](const auto& gradient, const auto& /*x*/) {
    return gradient.shape().rank() < 0 ? gradient : throw Error("no slope");
  };
  CHECK_THROWS_WITH(scaler.step(mean_loss(custom_op(
                                    "failing", [](const auto& x) { return x; }, failing, y())),
                                optimizer),
                    "no slope");
  scaler.discard();
  scaler.backward(mean_loss(y()));
  scaler.step(optimizer);
  CHECK(layer.weight.values()[0] == doctest::Approx(1 - (replicas.size() - 1)));
}

TEST_CASE("a rank that is at work may keep the others waiting for longer than the timeout") {
  if (join().size() != 2 || detail::is_gpu<D>) return;
  const Replicas replicas = join({}, 2);
  const Context<D> context({.replicas = replicas});
  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(replicas.rank() == 1 ? 5 : 0);
  while (std::chrono::steady_clock::now() < end) static_cast<void>(tanh(context.input<Fp64>({1}, {1})));
  CHECK(replicas.any(replicas.rank() == 1));
}

TEST_CASE("the plan knows of shards") {
  const auto plan_with = [](const Replicas& replicas) {
    const Context<D> context({.dry_run = true, .replicas = replicas});
    Text<Fp16> task{BertClassifier<Fp16, D>({.labels = {"a", "b"}})};
    context.initialize(task);
    AdamW optimizer(task, {});
    NoScaler scaler;
    return Trainer(context, optimizer, scaler, {.batch = 8, .memory_limit_bytes = Index{8} << 30})
        .plan(Rows{8}, [&](const auto& rows) { return task.loss(context, rows); });
  };
  const Replicas replicas = join({.shard = true});
  const MemoryPlan whole = plan_with({}), part = plan_with(replicas);
  const auto share = [](Index own, Index all) { return static_cast<double>(own) / static_cast<double>(all); };
  CHECK(part.micro_batch == detail::ceil_div(8, replicas.size()));
  CHECK(share(part.optimizer_state, whole.optimizer_state) == doctest::Approx(1.0 / replicas.size()).epsilon(0.01));
  CHECK(share(part.weights, whole.weights) == doctest::Approx((1 + 2.0 / replicas.size()) / 3).epsilon(0.01));
}

#ifdef HALFSTEP_WITH_CUDA
TEST_CASE("steps upload nothing from pageable memory, and graphs between the collectives change no bit") {
  for (const bool shard : {false, true}) {
    std::vector<Values> weights;
    for (const bool graphs : {true, false}) {
      Run<Text<Fp16>> run(join({.shard = shard}));
      uploads.reset();
      run.fit({.batch = 4, .graphs = graphs}, 12);
      CHECK(uploads.pinned > 0);
      CHECK(uploads.pageable == 0);
      weights.push_back(weights_of(run.task));
    }
    CHECK(weights[0] == weights[1]);
  }
}
#endif

TEST_CASE("ranks that differ, or one that fails, give an error on all") {
  const Replicas replicas = join();
  if (replicas.size() == 1) return;
  const bool odd_one = replicas.rank() == 1;
  Run<Normed<Fp64>> run(replicas);
  if (odd_one) run.task.last.bias->assign({1});
  CHECK_THROWS_WITH(run.fit({.batch = 8}, 8), "rank 1 has other weights or settings than rank 0 for 'last.bias'");
  CHECK_THROWS_WITH(replicas.gather([&] { return odd_one ? throw Error("bad record") : Values{}; }),
                    odd_one ? "bad record" : "rank 1: bad record");
  CHECK_THROWS_WITH(replicas.on_first([] { throw Error("full disk"); }), doctest::Contains("full disk"));
  CHECK_THROWS_WITH(odd_one ? void(replicas.any(true)) : void(replicas.gather([] { return Values{}; })),
                    doctest::Contains("out of step"));
}

TEST_CASE("a loss that compares the examples of a batch is warned of when ranks share that batch") {
  const Replicas replicas = join({});
  Run<Text<Fp64>> run(replicas);
  const auto mentions_it = [](const Progress& end) {
    return std::any_of(end.warnings.begin(), end.warnings.end(),
                       [](const std::string& text) { return text.find("not a sum over examples") != text.npos; });
  };
  CHECK_FALSE(mentions_it(run.fit({.batch = 8}, 8)));
  const auto contrastive = [&](const std::vector<Index>& rows) {
    const auto x = run.task.model(TokenBatch(run.context, TokenBatch<D>::Sequences(rows.size(), {1, 2})));
    return cross_entropy(matmul(x, transpose(x)), std::vector<Index>(rows.size()));
  };
  const Progress end = Trainer(run.context, run.optimizer, run.scaler, {.batch = 8}).fit(Rows{8}, contrastive);
  CHECK(mentions_it(end) == (replicas.size() > 1));
}

}  // namespace halfstep::test::replica_cases
