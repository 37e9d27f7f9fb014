#include <support/recorded_ops.hpp>

#include <sstream>

namespace halfstep::test::everyday_cases {
namespace {

using X = Activation<Fp16, D>;

/// On every pair of some infinite, NaN and equal values.
void check_edges(const std::string& name, FunctionRef<X(const X&, const X&)> op) {
  CAPTURE(name);
  Leaves<Fp16> x = inputs_of<Fp16>("edges", 2);
  const X result = op(x[0], x[1]);
  const Index size = result.shape().elements();
  NoScaler scaler;
  scaler.backward(static_cast<double>(size) * mean_loss(result));
  const Values expected = reference("ops", "edges." + name).values;
  const std::vector<float> parts[] = {result.to_vector(), x.x[0].gradient(), x.x[1].gradient()};
  for (Index i = 0; i < 3 * size; ++i) {
    const double ours = parts[i / size][i % size], theirs = expected[i];
    const bool close =
        std::isfinite(theirs) && std::abs(ours - theirs) <= bound<Fp16>(4) * std::max(std::abs(theirs), 1.0);
    const bool same = close || ours == theirs || (std::isnan(ours) && std::isnan(theirs));
    CHECK_MESSAGE(same, "part ", i / size, ", element ", i % size, ": ", ours, " for ", theirs);
  }
}

Values values_of(const X& x) { return x.to_vector<double>(); }

std::string text_of(const auto& value) {
  std::ostringstream out;
  out << value;
  return out.str();
}

}  // namespace

#define CHECK_LOSS_OF(name, inputs, ...) check_loss<P>(name, inputs, 1, [](const Leaves<P>& x) { return __VA_ARGS__; })

TEST_CASE_TEMPLATE("choices, powers and statistics agree with PyTorch", P, Fp32, Fp16, Bf16, Fp64) {
  CHECK_OP("maximum", 2, 1, maximum(x[0], x[1]));
  CHECK_OP("minimum", 1, 1, minimum(0.25, x[0]));
  CHECK_OP("clamp", 1, 1, clamp(clamp(x[0], -0.5, 1), {.max = 0.75}));
  CHECK_OP("where", 2, 1, where(x[1] > 0, x[0], x[1]));
  CHECK_OP("where_number", 1, 1, where(x[0] <= 0.5, 2, x[0]));
  CHECK_OP("pow", 2, 1, pow(abs(x[0]), x[1]));
  CHECK_OP("pow_square", 1, 1, pow(x[0], 2));
  CHECK_OP("pow_cube", 1, 1, pow(x[0], 3));
  CHECK_OP("pow_base", 1, 1, pow(2.5, x[0]));
  CHECK_OP("rsqrt", 1, 1, rsqrt(abs(x[0])));
  CHECK_OP("sin", 1, 1, sin(x[0]));
  CHECK_OP("cos", 1, 1, cos(x[0]));
  CHECK_OP("normalize", 1, 1, normalize(x[0]));
  CHECK_OP("normalize_first", 1, 1, normalize(x[0], 0, {.epsilon = 2.5}));
  CHECK_OP("logsumexp", 1, 1, logsumexp(x[0], -1));
  CHECK_OP("logsumexp_first", 1, 1, logsumexp(x[0], 0, {.keep_axis = true}));
  CHECK_OP("variance", 1, 1, variance(x[0], 1));
  CHECK_OP("variance_all", 1, 1, variance(x[0]));
  CHECK_OP("deviation", 1, 1, standard_deviation(x[0], -1, {.keep_axis = true, .correction = 0}));
  CHECK_OP("stack", 2, 1, stack({x[0], x[1], x[0]}, -2));
  CHECK_OP("permute", 1, 0, permute(x[0], {3, 0, -2, 1}));
}

TEST_CASE_TEMPLATE("losses between activations agree with PyTorch", P, Fp32, Fp16, Bf16, Fp64) {
  CHECK_LOSS_OF("l1", 2, l1_loss(x[0], x[1]));
  CHECK_LOSS_OF("l1_host", 1, l1_loss(x[0], {0, 1, 0.25, 1, 0.3, 0}));
  CHECK_LOSS_OF("huber", 2, huber_loss(x[0], x[1], {.delta = 1.5}));
  CHECK_LOSS_OF("huber_host", 1, huber_loss(x[0], {0, 1, 0.25, 1, 0.3, 0}));
  CHECK_LOSS_OF("squared_error", 2, mean_squared_error(x[0], x[1]));
  CHECK_LOSS_OF("positive_weights", 1,
                binary_cross_entropy(x[0], {0, 1, 0.25, 1, 0.3, 0}, {.positive_weights = {0.5, 3, 8}}));
  CHECK_LOSS_OF("positive_weight", 2, binary_cross_entropy(x[0], abs(x[1]) / 8, {.positive_weights = {3}}));
  CHECK_LOSS_OF("soft_targets", 2, cross_entropy(x[0], abs(x[1]) / 8));
  CHECK_LOSS_OF("soft_weighted", 2,
                cross_entropy(x[0], abs(x[1]) / 8,
                              {.class_weights = {0.25, 0.5, 0.75, 1, 1.25, 1.5, 1.75, 2, 2.25, 2.5, 2.75},
                               .label_smoothing = 0.125}));
  CHECK_LOSS_OF("kl", 2, kl_divergence(x[0], abs(x[1]) / 8));
  CHECK_LOSS_OF("kl_logits", 2, kl_divergence(x[0], x[1], {.log_targets = true}));
}

TEST_CASE_TEMPLATE("ArcFace and losses with weights for their rows agree with PyTorch", P, Fp32, Fp16, Bf16, Fp64) {
  static const std::vector<std::int32_t> labels{2, -100, 0, 10, 2};
  CHECK_LOSS_OF("arcface", 1, arcface_loss(clamp(x[0] / 4, -1, 0.875), labels, {.scale = 8, .margin = 0.5}));
  static const CrossEntropyOptions options{.class_weights = {0.25, 0.5, 0.75, 1, 1.25, 1.5, 1.75, 2, 2.25, 2.5, 2.75},
                                           .label_smoothing = 0.125};
  CHECK_LOSS_OF("weighted_rows", 1, detail::weighted_cross_entropy(x[0], labels, options, {2, 1, 0, 0.5, 1}));
  static const detail::ElementLossSettings settings{.distance = detail::kernel::Distance::binary_cross_entropy,
                                                    .element_weights = {0, 1, 2, 3, 4, 5}};
  CHECK_LOSS_OF("weighted_elements", 1, detail::element_loss("", x[0], Values{0, 1, 0.25, 1, 0.3, 0}, settings));
}

TEST_CASE("ArcFace is safe in fp16 with 80,000 classes, at cosines of 1 and -1") {
  constexpr Index classes = 80'000;
  const ArcFaceOptions options{.scale = 64, .margin = 0.5};
  Values cosines(2 * classes, 0.75);
  cosines[7] = 1;
  cosines[classes + 7] = -1;
  Leaves<Fp16> x({{{2, classes}, cosines}});
  const Loss<D> loss = arcface_loss(x[0], {7, 7}, options);

  const double others = std::log(classes - 1) + 64 * 0.75;
  // At a cosine of 1, the angle is the smallest that fp16 tells from 0.
  const double own[] = {64 * (std::cos(0.5) - std::sqrt(roundoff<half>) * std::sin(0.5)),
                        64 * (-1 - 0.5 * std::sin(0.5))};
  double expected = 0;
  for (const double logit : own) expected += std::log1p(std::exp(others - logit)) / 2;
  CHECK(relative_error(Values{loss.value()}, {expected}) <= bound<Fp16>(0, std::sqrt(classes)));

  StaticScaler scaler(16);
  scaler.backward(loss);
  const std::vector<float> gradient = x.x[0].gradient();
  CHECK(std::all_of(gradient.begin(), gradient.end(), [](float value) { return std::isfinite(value) && value != 0; }));
  CHECK(relative_error(Values{gradient[classes + 7], gradient.back() * (classes - 1.0)}, {-32, 32}) <=
        bound<Fp16>(1, std::sqrt(classes)));
  CHECK_ERROR(arcface_loss(x[0], {7, 7}, {.margin = -1}), "margin");
}

TEST_CASE("ties, infinities and NaNs go as in PyTorch") {
  check_edges("maximum", [](const X& x, const X& y) { return maximum(x, y); });
  check_edges("minimum", [](const X& x, const X& y) { return minimum(x, y); });
  check_edges("clamp", [](const X& x, const X& /*y*/) { return sqrt(clamp(x, 0, 2)); });
  check_edges("where", [](const X& x, const X& y) { return where(x > 0, y, x); });
  check_edges("compare", [](const X& x, const X& y) {
    return (x < y) + 2 * (x <= y) + 4 * (x > y) + 8 * (x >= y) + 16 * (x == y) + 32 * (x != y) + 0 * x;
  });
  check_edges("pow", [](const X& x, const X& y) { return pow(x, y); });
  check_edges("rsqrt", [](const X& x, const X& /*y*/) { return rsqrt(x); });
  check_edges("sin", [](const X& x, const X& y) { return sin(x) + cos(y); });
  check_edges("logsumexp", [](const X& x, const X& y) { return logsumexp(stack({x, y}, -1), -1); });
  check_edges("deviation", [](const X& x, const X& y) { return standard_deviation(stack({x, y}, -1), -1); });
}

TEST_CASE("statistics and losses hold at both ends of fp16's range") {
  const Leaves<Fp16> leaves(Values{0, 0});
  const auto near = [](const X& x, const Values& expected) {
    return relative_error(values_of(x), expected) <= bound<Fp16>(1);
  };
  CHECK(near(normalize(leaves.constant({48000, -64000})), {0.6, -0.8}));
  CHECK(near(normalize(leaves.constant({0x3p-24, 0x4p-24})), {0.6, 0.8}));
  CHECK(values_of(normalize(leaves[0])) == Values{0, 0});
  CHECK(near(variance(leaves.constant({59968, 60000, 60032})), {1024}));
  CHECK(near(standard_deviation(leaves.constant({-60000, 0, 60000})), {60000}));
  CHECK(near(standard_deviation(leaves.constant({-0x1p-14, 0, 0x1p-14})), {0x1p-14}));
  CHECK(near(logsumexp(leaves.constant({60000, -60000}), 0), {60000}));
  CHECK(near(logsumexp(full<Fp16>(leaves.context, {70000}, -2), 0), {std::log(70000) - 2}));
  CHECK(near(rsqrt(leaves.constant({0x1p-24})), {4096}));
  CHECK(values_of(clamp(leaves.constant({0, 1}), 1e-8, 1 - 1e-8)) == Values{0x1p-24, 1 - 0x1p-11});
  CHECK(values_of(clamp(leaves.constant({-60000, inf}), -1e9, 1e9)) == Values{-60000, inf});
  CHECK(values_of(leaves.constant({0, 0x1p-24}) < 1e-8) == Values{1, 0});

  const X far = leaves.constant({60000, -60000});
  CHECK(l1_loss(far, -far).value() == 120000);
  CHECK(huber_loss(far, -far).value() == 119999.5);
  CHECK(kl_divergence(far, -far, {.log_targets = true}).value() == 120000);
  CHECK(binary_cross_entropy(far, {0, 1}, {.positive_weights = {3}}).value() == 120000);
  // A target keeps its own precision, and a class that is masked out and has no target counts for nothing.
  CHECK(l1_loss(leaves[0], leaves.context.input<Fp32>({1e6, 1e6}, {2})).value() == 1e6);
  CHECK(cross_entropy(leaves.constant({-inf, 3}), leaves.constant({0, 1})).value() == 0);
  CHECK(kl_divergence(leaves.constant({-inf, 3}), leaves.constant({0, 1})).value() == 0);
  CHECK(std::isnan(kl_divergence(leaves.constant({inf, 3}), leaves.constant({0, 1})).value()));
}

TEST_CASE("a target of another policy gets its gradient, and an exact hit gets none") {
  Leaves<Fp32> x(Values{1, 2, 3, 4});
  NoScaler scaler;
  scaler.backward(l1_loss(x.context.input<Fp16>({0, 2, 4, 0}, {4}), x[0]));
  CHECK(gradients_of(x) == Values{0.25, 0, -0.25, 0.25});
}

TEST_CASE("each column keeps its positive weight in a long batch") {
  Leaves<Fp32> x({{{400, 3}, Values(1200)}});
  NoScaler scaler;
  scaler.backward(-2400 * binary_cross_entropy(x[0], ones_like(x[0]), {.positive_weights = {1, 2, 3}}));
  Values expected(1200);
  for (Index i = 0; i < 1200; ++i) expected[i] = static_cast<double>(i % 3 + 1);
  CHECK(relative_error(gradients_of(x), expected) <= bound<Fp32>(1));
}

TEST_CASE("constants and ranges are exact or refused") {
  const auto context = make_context();
  CHECK(values_of(zeros<Fp16>(context, {2, 1})) == Values{0, 0});
  CHECK(values_of(ones<Fp16>(context, {})) == Values{1});
  CHECK(values_of(full<Fp16>(context, {600}, -inf)) == Values(600, -inf));
  CHECK(values_of(arange<Fp16>(context, 3)) == Values{0, 1, 2});
  CHECK(values_of(arange<Fp16>(context, 1, 0, -0.375)) == Values{1, 0.625, 0.25});
  CHECK(values_of(linspace<Fp16>(context, -1, 1, 5)) == Values{-1, -0.5, 0, 0.5, 1});
  CHECK(arange<Fp16>(context, 2049).shape() == Shape{2049});
  CHECK_ERROR(arange<Fp16>(context, 2050), "arange", "fp16 cannot hold 2049");
  CHECK_ERROR(arange<Fp16>(context, 0, 1, 0), "arange", "steps of 0");
  CHECK_ERROR(arange<Fp16>(context, 0, 1, -1), "arange", "steps of -1");
  CHECK_ERROR(linspace<Fp16>(context, 0, 1, -1), "linspace", "got -1");
  CHECK_ERROR(full<Fp16>(context, {1}, 1e5), "full", "outside the range of fp16");
}

TEST_CASE("everyday ops keep sequences, and name what they needed") {
  const Leaves<Fp16> leaves({{{3, 2}, Values(6)}});
  const X x = as_sequences(leaves[0], {1, 2}), row = leaves.constant({1, 2});
  for (const X& y : {maximum(row, x), where(row, 0, x), normalize(x, 0), logsumexp(x, 1), variance(x, -1),
                     stack({x, x}, 1), permute(x, {0, 1}), zeros_like(x)})
    CHECK(y.lengths() == x.lengths());
  for (const X& y : {logsumexp(x, 0), stack({x}), permute(x, {1, 0})}) CHECK(y.lengths().empty());
  CHECK_FALSE((x > 0).requires_grad());
  CHECK_ERROR(maximum(x, transpose(x)), "maximum", "[3, 2] and [2, 3]");
  CHECK_ERROR(where(x, x, -1e9), "where", "outside the range of fp16");
  CHECK_ERROR(clamp(x, 1, 0), "clamp", "1 and 0");
  CHECK_ERROR(variance(x, 1, {.correction = 2}), "variance", "axis 1 of [3, 2]");
  CHECK_ERROR(normalize(x, 2), "normalize", "no axis 2");
  CHECK_ERROR(stack({x, row}), "stack", "[3, 2] and [2]");
  CHECK_ERROR(stack({x}, 3), "stack", "axis 3");
  CHECK_ERROR(permute(x, {1, -1}), "permute", "twice");
  CHECK_ERROR(permute(x, {0}), "permute", "2 axes");
  CHECK_ERROR(l1_loss(x, row), "l1_loss", "[3, 2]", "[2]");
  CHECK_ERROR(cross_entropy(x, row), "cross_entropy", "[3, 2]", "[2]");
  CHECK_ERROR(huber_loss(x, x, {.delta = 0}), "huber_loss", "delta");
  CHECK_ERROR(binary_cross_entropy(x, x, {.positive_weights = {1, 2, 3}}), "binary_cross_entropy", "but got 3");
}

TEST_CASE("what a PyTorch user types first works") {
  Leaves<Fp16> leaves(Values{1, 2});
  X x = leaves[0];
  const X before = x;
  x += x;
  x *= before;
  x -= 1;
  x /= 2;
  CHECK(values_of(before) == Values{1, 2});
  CHECK(text_of(x) == std::string("fp16 on ") + D::name + ", shape [2]: [0.5, 3.5]");
  auto loss = mean_loss(x) / 2;
  loss += loss;
  loss -= -mean_loss(before);
  loss *= 4;
  loss /= 2;
  CHECK(text_of(loss) == "7");
  NoScaler scaler;
  scaler.backward(loss);
  CHECK(gradients_of(leaves) == Values{3, 5});

  const auto body = [](const X& y) { return text_of(y).substr(text_of(y).find(':') + 2); };
  CHECK(body(reshape(arange<Fp16>(leaves.context, 4), {2, 2, 1})) == "[[[0],\n  [1]],\n\n [[2],\n  [3]]]");
  CHECK(body(reshape(arange<Fp16>(leaves.context, 1002), {2, 501})) ==
        "[[0, 1, 2, ..., 498, 499, 500],\n [501, 502, 503, ..., 999, 1000, 1001]]");
  CHECK(body(sum(before)) == "3");
  CHECK(body(zeros<Fp16>(leaves.context, {2, 0})) == "[]");
}

}  // namespace halfstep::test::everyday_cases
