// Mistakes in a user's program, and failures around a run. None may give a model that is a little worse, or lose one.
#include <halfstep/files.hpp>
#include <halfstep/models/bert/bert.hpp>
#include <halfstep/train/coupling.hpp>
#include <support/device.hpp>

#include <csignal>

#include <fcntl.h>
#include <sys/resource.h>

namespace halfstep::test::slips_cases {
namespace {

using X = Activation<Fp32>;
using Rows = std::vector<Index>;

struct Numbers {
  Index count;
  Index size() const { return count; }
  Rows batch(std::span<const Index> rows) const { return {rows.begin(), rows.end()}; }
};

struct Net {
  Context<> context;
  Linear<Fp32> body{4, 8}, head{8, 2};
  bool visits_body = true;

  explicit Net(const ContextOptions& options = {.threads = 1}) : context(options) { context.initialize(*this); }

  void visit(auto&& f) {
    if (visits_body) f("body", body);
    f("head", head);
  }

  X input(const Rows& rows) const {
    Values values;
    for (const Index row : rows) {
      for (const double value : sequence(4, row + 1)) values.push_back(value);
    }
    return context.input<Fp32>(values, {std::ssize(rows), 4});
  }

  Loss<> operator()(const Rows& rows = {0, 1}) const {
    Rows labels;
    for (const Index row : rows) labels.push_back(row % 2);
    return cross_entropy(head(dropout(body(input(rows)), 0.25)), labels);
  }
};

/// While it lives, standard error is this file, or with an empty path is closed.
class StandardError {
 public:
  explicit StandardError(const std::filesystem::path& file) {
    const int opened = file.empty() ? -1 : open(file.c_str(), O_WRONLY | O_CREAT, 0600);
    close(STDERR_FILENO);
    if (opened < 0) return;
    dup2(opened, STDERR_FILENO);
    close(opened);
  }
  StandardError(const StandardError&) = delete;
  StandardError& operator=(const StandardError&) = delete;
  ~StandardError() {
    dup2(saved_, STDERR_FILENO);
    close(saved_);
    std::clearerr(stderr);
  }

 private:
  int saved_ = dup(STDERR_FILENO);
};

/// A callback that leaves no room in any file, from one step to another.
struct FullDisk {
  Index from, until;
  rlimit usual{};
  void (*handler)(int) = std::signal(SIGXFSZ, SIG_IGN);

  FullDisk(Index first, Index end) : from(first), until(end) { getrlimit(RLIMIT_FSIZE, &usual); }
  FullDisk(const FullDisk&) = delete;
  FullDisk& operator=(const FullDisk&) = delete;
  ~FullDisk() {
    setrlimit(RLIMIT_FSIZE, &usual);
    std::signal(SIGXFSZ, handler);
  }

  void on_report(const Progress& progress) const {
    const rlimit none{0, usual.rlim_max};
    setrlimit(RLIMIT_FSIZE, progress.steps >= from && progress.steps < until ? &none : &usual);
  }
};

const ContextOptions quiet{.threads = 1, .log = [](std::string_view /*line*/) {}};

template <class... Callbacks>
Progress fit(Net& net, TrainerOptions options, Callbacks&&... callbacks) {
  AdamW optimizer(net, {.lr = 0.01});
  NoScaler scaler;
  options.epochs = 3;
  options.batch = 4;
  options.report_every = 1;
  return Trainer(net.context, optimizer, scaler, options).fit(Numbers{8}, net, callbacks...);
}

Values unbroken_run() {
  Net net;
  fit(net, {});
  return weights_of(net);
}

}  // namespace

TEST_CASE("a parameter that gets a gradient but is in no optimizer is an error that names it") {
  Net net;
  NoScaler scaler;
  SUBCASE("left out of visit") {
    net.visits_body = false;
    AdamW optimizer(net);
    CHECK_ERROR(scaler.step(net(), optimizer), "'body.", "is in no optimizer");
    scaler.discard();
    CHECK_ERROR(Trainer(net.context, optimizer, scaler).fit(Numbers{4}, net), "'body.", "is in no optimizer");
    freeze(net.body);
    CHECK(scaler.step(net(), optimizer).updates() == 1);
  }
  SUBCASE("added by add_lora") {
    AdamW optimizer(net);
    add_lora(net, {.match = {"body"}});
    net.context.initialize(net);
    CHECK_ERROR(scaler.step(net(), optimizer), "'body.lora_", "is in no optimizer");
  }
  SUBCASE("replaced") {
    AdamW optimizer(net);
    net.head = Linear<Fp32>(8, 2);
    CHECK_ERROR(net(), "shape [2, 8]", "missing from its model's visit, or was added or replaced");
    net.context.initialize(net);
    CHECK_ERROR(scaler.step(net(), optimizer), "'head.", "is in no optimizer");
  }
  SUBCASE("optimizers that take turns are fine while both live") {
    AdamW first(net.head);
    std::optional<AdamW> second(std::in_place, net.body);
    CHECK(scaler.step(net(), first).updates() == 1);
    CHECK(scaler.step(net(), *second).updates() == 1);
    second.reset();
    CHECK_ERROR(scaler.step(net(), first), "'body.", "is in no optimizer");
  }
}

TEST_CASE("early stopping and checkpoints must keep all that is trained") {
  Net net;
  const TemporaryFolder folder;
  EarlyStopping stopping(net, lowest("train_loss"));
  Checkpoints checkpoints(net, folder.path());
  add_lora(net, {.match = {"body"}});
  net.context.initialize(net);
  CHECK_ERROR(fit(net, {}, stopping), "EarlyStopping would not keep 'body.lora_A.weight'");
  CHECK_ERROR(fit(net, {}, checkpoints), "Checkpoints would not keep 'body.lora_A.weight'");
  AdamW optimizer(net);
  CHECK_ERROR(checkpoints.save(net.context, 1, optimizer), "would not keep");
}

TEST_CASE("short of memory, the Trainer splits only a loss that is a sum over examples") {
  Net net(quiet);
  freeze(net.head);
  Sgd optimizer(net, {});
  NoScaler scaler;
  // Each example takes some MiB, so that the limit does not depend on what else the process holds.
  const auto features = [&](const Rows& rows) {
    const Index count = std::ssize(rows);
    const X wide = broadcast_to(reshape(net.body(net.input(rows)), {count, 1, 8}), {count, 1 << 15, 8});
    return mean(tanh(wide), 1);
  };
  const auto run = [&](const std::function<Loss<>(const Rows&)>& loss, Index micro_batch = 0) {
    TrainerOptions options{.batch = 32, .micro_batch = micro_batch};
    const MemoryPlan whole = Trainer(net.context, optimizer, scaler, {.batch = 32}).plan(Numbers{32}, loss);
    options.memory_limit_bytes = whole.total() - whole.activations / 2;
    return Trainer(net.context, optimizer, scaler, options).fit(Numbers{32}, loss).plan.micro_batch;
  };
  const auto labels = [](const Rows& rows) { return Rows(rows.size(), 1); };

  CHECK(run([&](const Rows& rows) { return cross_entropy(features(rows), labels(rows)); }) < 32);
  CHECK(run([&](const Rows& rows) {
          const X weight = net.body.weight.use(net.context);
          return cross_entropy(features(rows), labels(rows)) + 0.1 * mean_loss(weight * weight);
        }) < 32);

  const auto contrastive = [&](const Rows& rows) {
    Rows own(rows.size());
    std::iota(own.begin(), own.end(), 0);
    const X x = features(rows);
    return cross_entropy(matmul(x, transpose(x)), own);
  };
  CHECK_ERROR(run(contrastive), "a smaller batch", "not a sum over examples", "matmul relates the examples");
  CHECK(run(contrastive, 4) == 4);
  CHECK_ERROR(run([&](const Rows& rows) {
                const X x = features(rows), centred = x - mean(x, 0);
                return mean_loss(centred * centred);
              }),
              "mean combines the examples");
  CHECK_ERROR(run([&](const Rows& rows) { return mean_loss(-log_softmax(features(rows), 0)); }),
              "for two examples together");
  CHECK_ERROR(run([&](const Rows& rows) {
                Rows some = labels(rows);
                for (std::size_t i = 0; i < rows.size(); ++i) some[i] = rows[i] % 8 == 0 ? 1 : -100;
                const X x = features(rows);
                return cross_entropy(x, labels(rows)) + cross_entropy(x, some);
              }),
              "proportions that differ");
}

TEST_CASE("the library's text models are sums over examples") {
  for (const Architecture architecture : {Architecture::bert, Architecture::xlnet}) {
    const Context<> context(quiet);
    BertClassifier<Bf16> model({.architecture = architecture,
                                .vocabulary = 50,
                                .width = 16,
                                .layers = 2,
                                .heads = 2,
                                .feed_forward = 32,
                                .positions = 16,
                                .labels = {"a", "b"}});
    context.initialize(model);
    const auto loss = [&](const Rows& rows) {
      TokenBatch<>::Sequences ids;
      Rows labels;
      for (const Index row : rows) {
        ids.emplace_back(3 + row, static_cast<int>(row));
        labels.push_back(row % 2);
      }
      return cross_entropy(model(TokenBatch(context, ids)), labels, {.class_weights = {1, 3}});
    };
    const Numbers data{8};
    const detail::Feed feed = detail::feed_of(data, loss);
    CHECK(detail::coupling_in_shapes(detail::runtime_of(context), feed).empty());
    CHECK(detail::coupling_in_values(context, feed, NumberTraits<bfloat16>::digits).empty());
  }
}

TEST_CASE("without a log, warnings go to standard error, and nothing else does") {
  const TemporaryFolder folder;
  {
    const StandardError redirected(folder / "err");
    Net net;
    Sgd optimizer(net, {});
    NoScaler scaler;
    Trainer(net.context, optimizer, scaler).fit(Numbers{4}, [&](const Rows& rows) {
      return mean_loss(net.body(net.input(rows)));
    });
  }
  const std::string said = read_file(folder / "err");
  CHECK(said.find("halfstep: warning: the trainable tensor 'head.weight'") != std::string::npos);
  CHECK(said.find("Training on") == std::string::npos);
}

TEST_CASE("with standard error closed, progress lands in no file") {
  const TemporaryFolder folder;
  {
    const StandardError closed("");
    Net net;
    fit(net, {}, RunLog(folder.path()), ProgressBar({.log_seconds = 0}));
  }
  int files = 0;
  for (const auto& entry : std::filesystem::directory_iterator(folder.path())) {
    ++files;
    CHECK(read_file(entry).find("ex/s") == std::string::npos);
  }
  CHECK(files == 3);
}

TEST_CASE("what refers to an optimizer or a scaler follows it, and says when it is gone") {
  Net net;
  auto optimizer = std::make_unique<Sgd>(net);
  auto scaler = std::make_unique<NoScaler>();
  Trainer trainer(net.context, *optimizer, *scaler);
  ReduceOnPlateau plateau(*optimizer, lowest("train_loss"), {.patience = 0});

  optimizer = std::make_unique<Sgd>(std::move(*optimizer));
  trainer.fit(Numbers{4}, net);
  CHECK(optimizer->updates() == 1);
  *optimizer = Sgd(net, {.lr = 0.5});
  CHECK(trainer.fit(Numbers{4}, net).lr == 0.5);

  scaler.reset();
  CHECK_ERROR(trainer.fit(Numbers{4}, net), "Trainer: its loss scaler has been destroyed");
  optimizer.reset();
  CHECK_ERROR(trainer.fit(Numbers{4}, net), "Trainer: its optimizer has been destroyed");
  CHECK_ERROR(trainer.plan(Numbers{4}, net), "destroyed");
  CHECK_ERROR(plateau.observe(nan), "ReduceOnPlateau: its optimizer has been destroyed");
}

TEST_CASE("a scaler or an optimizer that is made anew in each step is an error, unless it has nothing to remember") {
  const auto loop = [](const std::function<void(Net&, Optimizer&, Scaler&)>& step) {
    Net net;
    AdamW optimizer(net);
    DynamicScaler scaler;
    for (int i = 0; i < 20; ++i) step(net, optimizer, scaler);
    return true;
  };
  CHECK_ERROR(loop([](Net& net, Optimizer& optimizer, Scaler&) { DynamicScaler().step(net(), optimizer); }),
              "make the scaler once");
  CHECK(loop([](Net& net, Optimizer& optimizer, Scaler&) { StaticScaler(8).step(net(), optimizer); }));
  CHECK_ERROR(loop([](Net& net, Optimizer&, Scaler& scaler) {
                AdamW anew(net);
                scaler.step(net(), anew);
              }),
              "a new AdamW", "make the optimizer once");
  CHECK(loop([](Net& net, Optimizer&, Scaler& scaler) {
    Sgd anew(net);
    scaler.step(net(), anew);
  }));
}

TEST_CASE("a step past a schedule's end is an error, and skipped steps do not count towards it") {
  Net net;
  Sgd optimizer(net, {.schedule = {.total_steps = 3, .decay = Decay::linear}});
  NoScaler scaler;
  const Values before = weights_of(net);
  CHECK_ERROR(Trainer(net.context, optimizer, scaler, {.epochs = 4}).fit(Numbers{4}, net), "ends after 3 updates",
              "asked for 4 more");
  CHECK(weights_of(net) == before);

  net.head.bias->assign_gradient({inf, 0.0});
  CHECK(scaler.step(optimizer).skipped());
  for (int i = 0; i < 3; ++i) CHECK(scaler.step(net(), optimizer).lr() > 0);
  CHECK_ERROR(scaler.step(net(), optimizer), "ends after 3 updates", "total_steps");
}

TEST_CASE("a run that is too long to count is refused, unless its steps are limited") {
  constexpr Index largest = std::numeric_limits<Index>::max();
  CHECK_ERROR(total_steps({.epochs = largest}, 128), "9223372036854775807 epochs of 4 steps are too many");
  CHECK_ERROR(total_steps({.batch = largest}, 128), "too large");
  CHECK(total_steps({.epochs = largest, .max_steps = 7}, 128) == 7);
}

TEST_CASE("a run whose every step was skipped is an error") {
  Net net(quiet);
  Sgd optimizer(net, {});
  DynamicScaler scaler({.scale = 0x1p100, .max_scale = 0x1p100});
  const auto loss = [&](const Rows& rows) { return 0x1p60 * net(rows); };
  CHECK_ERROR(Trainer(net.context, optimizer, scaler, {.epochs = 3}).fit(Numbers{4}, loss), "all 3 steps were skipped");
}

TEST_CASE("a disk that fills up does not end the run") {
  const TemporaryFolder folder;
  Net net(quiet);
  SUBCASE("a checkpoint that is saved later makes up for it") {
    const Progress end = fit(net, {}, FullDisk(2, 4), Checkpoints(net, folder.path(), {.every = 1}));
    CHECK(end.warnings.back().find("the checkpoint of step 2 could not be saved") != std::string::npos);
    CHECK(std::filesystem::exists(folder / "step-00000006"));
  }
  SUBCASE("otherwise the error comes at the end") {
    CHECK_ERROR(fit(net, {}, FullDisk(2, 7), Checkpoints(net, folder.path(), {.every = 1})),
                "step 6 could not be saved", "step 1 is still usable");
  }
  SUBCASE("and so does a log's") { CHECK_ERROR(fit(net, {}, FullDisk(2, 4), RunLog(folder.path())), "log.jsonl"); }
  CHECK(weights_of(net) == unbroken_run());
}

TEST_CASE("an evaluation that throws leaves the weights, and a checkpoint from which it is tried again") {
  const TemporaryFolder folder;
  for (const int failing : {2, 3}) {
    const std::filesystem::path checkpoints = folder / std::to_string(failing);
    int evaluations = 0;
    const TrainerOptions options{.evaluate = [&] {
      if (++evaluations == failing) throw std::bad_alloc();
      return Metrics{{"number", evaluations}};
    }};
    Net first;
    CHECK_THROWS_AS(fit(first, options, Checkpoints(first, checkpoints)), std::bad_alloc);
    CHECK((weights_of(first) == unbroken_run()) == (failing == 3));

    Net second;
    const Progress end = fit(second, options, Checkpoints(second, checkpoints));
    CHECK(end.metrics == Metrics{{"number", 4}});
    CHECK(weights_of(second) == unbroken_run());
  }
}

}  // namespace halfstep::test::slips_cases
