#include <support/recorded_ops.hpp>

namespace halfstep::test::layers_cases {
namespace {

/// A layer with the parameters that PyTorch's had.
template <class P>
struct RecordedLayer {
  std::string name;
  Leaves<P> leaves;
  detail::ParameterList parameters;

  template <class Layer>
  RecordedLayer(const std::string& recorded, Layer& layer)
      : name(recorded),
        leaves(inputs_of<P>(recorded, 1)),
        parameters(detail::parameters_of<detail::Use::values>(layer)) {
    leaves.context.initialize(layer);
    for (const auto& parameter : parameters)
      detail::assign_values(*parameter.state, reference("ops", name + ".parameter." + parameter.path).values);
  }

  void check(const Values& result, const Loss<D>& loss, double roundings) {
    CAPTURE(name);
    CHECK(relative_error(result, reference("ops", name + ".result").values) <= bound<P>(roundings));
    check_gradients_of(name, leaves, loss, roundings);
    for (const auto& parameter : parameters) {
      CAPTURE(parameter.path);
      CHECK(relative_error(detail::read_gradient<typename P::accumulator>(*parameter.state),
                           reference("ops", name + ".gradient." + parameter.path).values) <= bound<P>(roundings));
    }
  }
};

template <class P, class Layer>
void check_layer(const std::string& name, double roundings, Layer layer) {
  RecordedLayer<P> recorded(name, layer);
  const auto result = layer(recorded.leaves[0]);
  const auto weights = recorded.leaves.context.template input<P>(reference("ops", name + ".weights"));
  recorded.check(result.template to_vector<double>(), mean_loss(result * weights), roundings);
}

template <class P>
void check_tied_head(const std::string& name, const CrossEntropyOptions& options) {
  Embedding<P, D> table(11, 6);
  RecordedLayer<P> recorded(name, table);
  const auto hidden = recorded.leaves[0] + table(Indices(recorded.leaves.context, {4, 2, 4, 0, 10}));
  const auto loss = linear_cross_entropy(hidden, table.weight, {2, -100, 0, 10, 2}, options);
  // The sum, the logits, their gradient and the input's.
  recorded.check({loss.value()}, loss, 4);
}

/// Rows of features, and an output layer's weight.
template <class P, class Device = D>
Leaves<P, Device> head_of(Index rows, Index width, Index classes) {
  Values weights = random_values(classes * width, 2);
  for (double& weight : weights) weight /= 8;
  return Leaves<P, Device>({{{rows, width}, random_values(rows * width, 1)}, {{classes, width}, weights}});
}

std::vector<std::int32_t> labels_of(Index rows, Index classes) {
  std::vector<std::int32_t> labels(rows);
  for (Index i = 0; i < rows; ++i) labels[i] = static_cast<std::int32_t>(i % 5 == 1 ? -100 : i * 733 % classes);
  return labels;
}

/// Two backward passes, each of a loss in three pieces, against the plain ops in double.
template <class P>
void check_pieces(Index width, Index classes, double tolerance) {
  const auto labels = labels_of(27, classes);
  auto ours = head_of<P>(27, width, classes);
  auto exact = head_of<Fp64, Cpu>(27, width, classes);
  StaticScaler scaler(256);
  NoScaler plain;
  for (const double factor : {1.0, 0.3}) {
    const auto loss = factor * detail::cross_entropy_in_pieces(ours[0], ours.x[1], labels, {}, 8);
    const auto expected = factor * cross_entropy(linear(exact[0], exact.x[1]), labels);
    CHECK(loss.weight() == expected.weight());
    CHECK(relative_error(Values{loss.value()}, {expected.value()}) <= tolerance);
    scaler.backward(loss);
    plain.backward(expected);
  }
  for (int i = 0; i < 2; ++i) CHECK(relative_error(ours.x[i].gradient(), exact.x[i].gradient()) <= tolerance);
}

}  // namespace

TEST_CASE_TEMPLATE("norms and gated layers agree with PyTorch", P, Fp32, Fp16, Bf16, Fp64) {
  check_layer<P>("rms_norm", 2, RmsNorm<P, D>(19));
  check_layer<P>("rms_norm_eights", 2, RmsNorm<P, D>(40, {.epsilon = 0.25}));
  check_layer<P>("unbiased_norm", 2, LayerNorm<P, D>(19, {.bias = false}));
  check_layer<P>("unbiased_norm_eights", 2, LayerNorm<P, D>(40, {.bias = false}));
  check_layer<P>("group_norm", 1, GroupNorm<P, D>(2, 6));
  check_layer<P>("group_norm_wide", 1, GroupNorm<P, D>(4, 140, {.epsilon = 0.25}));
  check_layer<P>("gated_feed_forward", 4, GatedFeedForward<P, D>(4, 9));
  CHECK_OP("swiglu", 2, 1, gated(x[0], x[1], Nonlinearity::silu));
  CHECK_OP("geglu", 1, 1, gated(x[0], Nonlinearity::gelu));
}

TEST_CASE_TEMPLATE("split agrees with PyTorch", P, Fp16, Fp64) {
  check_op<P>("split_sizes", 1, 1, [](const Leaves<P>& x) {
    const auto parts = split(x[0], {2, 1, 4}, 1);
    return concatenate({parts[2], parts[0], parts[2]}, 1);
  });
  check_op<P>("split_parts", 1, 1, [](const Leaves<P>& x) {
    const auto parts = split(x[0], 2, -1);
    return parts[1] - parts[0];
  });
}

TEST_CASE("RMSNorm holds at both ends of fp16's range") {
  for (const Index width : {4, 8}) {
    for (const double unit : {15000.0, 0x1p-14}) {
      const auto context = make_context();
      RmsNorm<Fp16, D> norm(width, {.epsilon = 0});
      context.initialize(norm);
      Values x(width), expected(width);
      x[0] = 4 * unit;
      x[1] = -4 * unit;
      expected[0] = std::sqrt(static_cast<double>(width) / 2);
      expected[1] = -expected[0];
      CHECK(relative_error(norm(context.input<Fp16>(x, {1, width})).to_vector(), expected) <= bound<Fp16>(1));
      x[2] = inf;
      const double overflowed = norm(context.input<Fp16>(x, {1, width})).to_vector()[2];
      CHECK(std::isnan(overflowed));
    }
  }
}

TEST_CASE("GroupNorm holds far from zero in fp16, takes an empty batch, and names what it needs") {
  const auto context = make_context();
  GroupNorm<Fp16, D> norm(2, 4);
  context.initialize(norm);
  // The blocks of positions differ in their means.
  Values x(800), expected(800);
  for (Index i = 0; i < 800; ++i) {
    expected[i] = i < 400 ? -1 : 1;
    x[i] = 60000 + 32 * expected[i];
  }
  CHECK(relative_error(norm(context.input<Fp16>(x, {1, 200, 4})).to_vector(), expected) <= bound<Fp16>(1));
  NoScaler scaler;
  scaler.backward(mean_loss(norm(zeros<Fp16>(context, {0, 3, 4}))));
  CHECK(gradients_of(norm) == Values(8));
  CHECK_ERROR(norm(zeros<Fp16>(context, {2, 6})), "group_norm", "[2, 6]");
  CHECK_ERROR((GroupNorm<Fp16, D>(3, 4)), "4 channels", "3 groups");
}

TEST_CASE("a gate serves rows of several tasks, and keeps sequences, as split does") {
  Leaves<Fp32> x({{{3, 2200}, random_values(6600, 1)}});
  const auto joined = as_sequences(x[0], {1, 2});
  const auto halves = split(joined, 2, -1);
  const auto expected = (tanh(halves[0]) * halves[1]).to_vector<double>();
  for (const auto& y : {gated(joined, Nonlinearity::tanh), gated(halves[0], halves[1], Nonlinearity::tanh)}) {
    CHECK(relative_error(y.to_vector(), expected) <= bound<Fp32>(1));
    CHECK(y.lengths() == joined.lengths());
  }
  CHECK(split(joined, {3}, 0).size() == 1);
  CHECK(split(joined, 3, 0)[0].lengths().empty());
  CHECK_ERROR(split(joined, 2, 0), "split", "[3, 2200]", "2 equal parts");
  CHECK_ERROR(split(joined, {1, 1}, 0), "split", "add up to 2");
  CHECK_ERROR(split(joined, {4, -1}, 0), "split", "a part of 4");
  CHECK_ERROR(gated(transpose(joined), Nonlinearity::silu), "gated", "even", "[2200, 3]");
  CHECK_ERROR(gated(joined, halves[0], Nonlinearity::silu), "gated", "[3, 1100]");
}

TEST_CASE_TEMPLATE("an output layer's own cross-entropy agrees with PyTorch, and in pieces with the plain ops", P, Fp32,
                   Fp16, Bf16, Fp64) {
  check_tied_head<P>("tied_head", {});
  check_tied_head<P>("tied_head_weighted", {.class_weights = {0.25, 0.5, 0.75, 1, 1.25, 1.5, 1.75, 2, 2.25, 2.5, 2.75},
                                            .label_smoothing = 0.125});
  // A GPU gives rows of so many classes a block each.
  check_pieces<P>(5, 2101, bound<P>(3, 64));
}

#if !defined(HALFSTEP_WITH_CUDA) && !defined(HALFSTEP_WITH_XLA)
TEST_CASE("an output layer's own cross-entropy takes integer products") {
  check_pieces<Int16>(64, 2101, bound<Bf16>(3));
  // The backward products' operands have 7 bits.
  check_pieces<Int8>(64, 2101, 3 * 0x1p-7);
}
#endif

TEST_CASE("an output layer's own cross-entropy minds frozen weights, ignored rows and overflow") {
  auto head = head_of<Fp16>(3, 4, 7);
  NoScaler plain;
  const auto nothing = linear_cross_entropy(head[0], head.x[1], {-100, -100, -100});
  CHECK(nothing.value() == 0);
  plain.backward(nothing + linear_cross_entropy(slice(head[0], 0, 0, 0), head.x[1], std::vector<int>{}));
  CHECK(gradients_of(head) == Values(40));
  plain.discard();

  Sgd optimizer(head, {.lr = 0.1});
  StaticScaler too_high(0x1p30);
  too_high.backward(linear_cross_entropy(head[0], head.x[1], {1, 2, 3}));
  CHECK(too_high.step(optimizer).skipped());

  plain.backward(linear_cross_entropy(head[0], head.x[1], {1, 2, 3}));
  const std::vector<float> gradients[] = {head.x[0].gradient(), head.x[1].gradient()};
  for (int frozen = 0; frozen < 2; ++frozen) {
    plain.discard();
    head.x[frozen].set_frozen(true);
    plain.backward(linear_cross_entropy(head[0], head.x[1], {1, 2, 3}));
    CHECK_FALSE(head.x[frozen].has_gradient());
    CHECK(head.x[1 - frozen].gradient() == gradients[1 - frozen]);
    head.x[frozen].set_frozen(false);
  }
  CHECK_ERROR(linear_cross_entropy(head[0], head.x[1], {1, 2, 7}), "linear_cross_entropy", "label 7", "7 classes");
  CHECK_ERROR(linear_cross_entropy(transpose(head[0]), head.x[1], {1}), "linear_cross_entropy", "[4, 3] and [7, 4]");
}

TEST_CASE("an output layer's own cross-entropy never holds all logits") {
  const Index rows = 8192, classes = 50000, width = 64;
  const Context<D> context({.dry_run = true});
  Embedding<Fp16, D> table(classes, width);
  context.initialize(table);
  const Index before = context.memory().bytes;
  const std::vector<int> ids(rows);
  NoScaler scaler;
  scaler.backward(linear_cross_entropy(table(Indices(context, ids)), table.weight, ids));
  const Index all_logits = rows * classes * 2;
  CHECK(context.memory().peak_bytes - before < all_logits / 8);
}

}  // namespace halfstep::test::layers_cases
