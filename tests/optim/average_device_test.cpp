#include <support/device.hpp>

namespace halfstep::test::average_cases {
namespace {

/// Has a table that would go by rows, running statistics, a second policy and a frozen layer.
template <class P>
struct Net {
  Context<D> context = make_context();
  Embedding<P, D> words{12, 8};
  Linear<P, D> fixed{8, 8};
  BatchNorm<P, D> norm{8};
  InFp32<Linear, D> output{8, 3};

  Net() {
    freeze(*this, {"fixed"});
    context.initialize(*this);
  }

  Activation<P, D> operator()(const std::vector<Index>& ids) const {
    return output(norm(fixed(words(Indices(context, ids)))));
  }
  Loss<D> loss(const std::vector<Index>& ids) const {
    std::vector<Index> labels = ids;
    for (Index& label : labels) label %= 3;
    return cross_entropy((*this)(ids), labels);
  }
  Values predictions() const {
    const ModeScope mode = context.evaluation();
    return (*this)({0, 5, 11}).template to_vector<double>();
  }

  void visit(auto&& f) { f("words", words), f("fixed", fixed), f("norm", norm), f("output", output); }
};

struct Rows {
  static Index size() { return 12; }
  static std::vector<Index> batch(std::span<const Index> rows) { return {rows.begin(), rows.end()}; }
};

}  // namespace

TEST_CASE_TEMPLATE("the average of the weights agrees with PyTorch's, and leaves out skipped steps", P, Fp32, Fp16,
                   Fp64) {
  Leaves<P> leaves({reference("ops", "optimizer.start")});
  Sgd optimizer(leaves, {.lr = 0.25});
  optimizer.keep_average({.decay = 0.75, .warmup = false});
  StaticScaler scaler(2);
  const Values gradients = reference("ops", "optimizer.gradients").values;
  for (Index step = 0; step < 10; ++step) {
    leaves.x[0].assign_gradient(Values(38, inf));
    CHECK(scaler.step(optimizer).skipped());
    leaves.x[0].assign_gradient(std::span(gradients).subspan(38 * step, 38));
    scaler.step(optimizer);
  }
  const AverageScope averaged = optimizer.use_average();
  const Values expected = reference("ops", "average.end").values;
  CHECK(relative_error(weights_of(leaves), expected) <= bound<P>(0));
  CHECK(relative_error(leaves[0].to_vector(), expected) <= bound<P>(1));
}

TEST_CASE_TEMPLATE("an average covers all that moves, and using it changes no later bit", P, Fp16, PureBf16) {
  Net<P> net, undisturbed;
  AdamW optimizer(net, {.lr = 0.05}), other(undisturbed, {.lr = 0.05});
  CHECK_ERROR(optimizer.adopt_average(), "keep_average");
  CHECK_ERROR(optimizer.keep_average({.decay = 1}), "keep_average", "[0, 1)");
  optimizer.keep_average({.decay = 0.3});
  other.keep_average();
  StaticScaler scaler(64), other_scaler(64);
  Values expected = weights_of(net), predicted;
  for (Index step = 1; step <= 4; ++step) {
    const std::vector<Index> ids{step, step + 1, step + 2, 11};
    scaler.step(net.loss(ids), optimizer);
    other_scaler.step(undisturbed.loss(ids), other);
    const Values own = weights_of(net);
    const double decay = std::min(0.3, static_cast<double>(1 + step) / static_cast<double>(10 + step));
    for (std::size_t i = 0; i < own.size(); ++i) expected[i] = decay * expected[i] + (1 - decay) * own[i];
    CHECK(own == weights_of(undisturbed));

    const AverageScope averaged = optimizer.use_average();
    static_cast<void>(optimizer.use_average());
    CHECK(relative_error(weights_of(net), expected) <= roundoff<typename P::master> + bound<P>(0));
    predicted = net.predictions();
    CHECK(predicted != undisturbed.predictions());
  }
  CHECK(net.predictions() == undisturbed.predictions());
  {
    const AverageScope averaged = optimizer.use_average();
    CHECK_ERROR(scaler.step(net.loss({1, 2}), optimizer), "cannot step", "use_average");
    scaler.discard();
  }
  CHECK(weights_of(net) == weights_of(undisturbed));
  optimizer.adopt_average();
  CHECK(net.predictions() == predicted);
}

TEST_CASE("the Trainer plans the average, evaluates it, and leaves the last or the best in the model") {
  for (const bool stops_early : {false, true}) {
    Net<Fp16> net;
    AdamW optimizer(net, {.lr = 0.05});
    StaticScaler scaler(64);
    std::vector<Values> evaluated;
    const auto evaluate = [&] {
      evaluated.push_back(weights_of(net));
      const AverageScope again = optimizer.use_average();
      CHECK(weights_of(net) == evaluated.back());
      return Metrics{{"score", evaluated.size() == 2 ? 1 : 0}};
    };
    Trainer trainer(net.context, optimizer, scaler,
                    {.epochs = 3, .batch = 4, .evaluate = evaluate, .plan_evaluation = [&](Index /*rows*/) {
                       net({1, 2});
                     }});
    const auto loss = [&](const std::vector<Index>& ids) { return net.loss(ids); };
    // A table that goes by rows has a log, which would hide the average's size.
    detail::Access::state(net.words.weight)->make_dense();
    const Index without = trainer.plan(Rows{}, loss).optimizer_state;
    optimizer.keep_average();
    const Index trained = 12 * 8 + 2 * 8 + 8 * 3 + 3;
    CHECK(trainer.plan(Rows{}, loss).optimizer_state >= without + 4 * trained);
    std::optional<EarlyStopping> stopping;
    if (stops_early) stopping.emplace(net, highest("score"));
    const Progress end = trainer.fit(Rows{}, loss, stopping);
    REQUIRE(evaluated.size() == 3);
    CHECK(net.context.memory().peak_bytes <= end.plan.total());
    const AverageScope nothing_left = optimizer.use_average();
    CHECK(weights_of(net) == evaluated[stops_early ? 1 : 2]);
  }
}

}  // namespace halfstep::test::average_cases
