// At widths that are multiples of eight, a GPU joins products and sums gradients on the way. Each parameter's gradient
// is compared by itself with that of the CPU in double, since a bias is too small to show in the whole.
#include <support/device.hpp>

namespace halfstep::test::fusion_cases {
namespace {

template <class P, class Device>
struct Encoder : Leaves<P, Device> {
  MultiHeadAttention<P, Device> attention;
  Linear<P, Device> expand, contract;
  LayerNorm<P, Device> first, second;
  std::vector<int> lengths;

  Encoder(Index width, Index heads, const std::vector<int>& sizes, Nonlinearity activation = Nonlinearity::gelu)
      : Leaves<P, Device>({tokens(width, sizes)}),
        attention(width, heads, {.dropout = 0.25}),
        expand(width, 40, {.activation = activation}),
        contract(40, width),
        first(width),
        second(width),
        lengths(sizes) {
    this->context.initialize(*this);
    unsigned seed = 1;
    for_each_parameter(*this, [&](const std::string& path, auto& parameter) {
      Values values = random_values(parameter.shape().elements(), ++seed);
      // Biases as large as the values would dominate every key, and attention's gradients would mostly cancel.
      const bool matrix = path != "x.0" && parameter.shape().rank() == 2;
      const double scale = matrix                   ? std::exp2(-std::ceil(std::log2(parameter.shape()[1]) / 2))
                           : path.ends_with("bias") ? 0.125
                                                    : 1;
      for (double& value : values) value *= scale;
      parameter.assign(values);
    });
  }

  static HostTensor<double> tokens(Index width, const std::vector<int>& sizes) {
    const Index rows = std::accumulate(sizes.begin(), sizes.end(), 0);
    return {{rows, width}, Values(rows * width)};
  }

  Activation<P, Device> input() const { return as_sequences((*this)[0], lengths); }
  Activation<P, Device> layer(const Activation<P, Device>& in) const {
    const auto mixed = first(attention(in), in, Dropout(0.25));
    return second(contract(expand(mixed)), mixed);
  }

  void backward(const Activation<P, Device>& result) {
    const auto weights = this->context.template input<P>(random_values(result.shape().elements(), 99), result.shape());
    scaler.backward(mean_loss(result * weights));
  }

  void visit(auto&& f) {
    f("x", this->x), f("attention", attention), f("expand", expand), f("contract", contract);
    f("first", first), f("second", second);
  }

  StaticScaler scaler{1024};
};

/// Runs `passes` on both. A layer stores a value 8 times and its gradient as often, and those errors are independent.
template <class P, class Passes>
void compare(Index width, Index heads, const std::vector<int>& lengths, int layers, const Passes& passes,
             Nonlinearity activation = Nonlinearity::gelu) {
  Encoder<P, D> ours(width, heads, lengths, activation);
  Encoder<Fp64, Cpu> exact(width, heads, lengths, activation);
  passes(ours), passes(exact);
  std::map<std::string, Values> expected;
  for_each_parameter(exact, [&](const std::string& path, auto& parameter) { expected[path] = parameter.gradient(); });
  const double terms = std::sqrt(static_cast<double>(std::max(width, ours.x[0].shape()[0])));
  for_each_parameter(ours, [&](const std::string& path, auto& parameter) {
    CAPTURE(path);
    if (path == "attention.key.bias") return;  // It has no effect on a softmax, so its gradient is only noise.
    CHECK(relative_error(parameter.gradient(), expected[path]) <= std::sqrt(16.0 * layers) * bound<P>(1, terms));
  });
}

const auto once = [](auto& model) { model.backward(model.layer(model.input())); };

}  // namespace

TEST_EACH_PRECISION("a layer's gradients are right where a row takes one warp or several") {
  compare<P>(64, 2, {37, 0, 1, 66}, 1, once);
  compare<P>(264, 3, {9, 12}, 1, once);
  compare<P>(32, 1, {9, 12}, 1, once, Nonlinearity::silu);
}

TEST_CASE_TEMPLATE("a norm's gradients are right however its threads share a row", P, Fp32, Bf16) {
  // Two packs for each thread or three, in one warp or several, with the last pack whole or not.
  for (const Index width : {512, 520, 768, 1024, 1032, 2048, 3072}) {
    CAPTURE(width);
    const auto outcome_on = [&]<class Q, class Device>() {
      Leaves<Q, Device> in({random_tensor({11, width}, 1), random_tensor({11, width}, 2)});
      LayerNorm<Q, Device> norm(width);
      in.context.initialize(norm);
      norm.weight.assign(random_values(width, 3));
      const auto y = norm(in[0], in[1], Dropout(0.25));
      StaticScaler scaler(1024);
      scaler.backward(mean_loss(y * in.context.template input<Q>(random_values(11 * width, 4), y.shape())));
      return std::array{y.template to_vector<double>(), gradients_of(in), gradients_of(norm)};
    };
    const auto ours = outcome_on.template operator()<P, D>();
    const auto exact = outcome_on.template operator()<Fp64, Cpu>();
    // Rounded are the loss's gradient, the normalised row and the result.
    for (int part = 0; part < 3; ++part)
      CHECK_MESSAGE(relative_error(ours[part], exact[part]) <= bound<P>(3, std::sqrt(width)), "part ", part);
  }
}

TEST_CASE("a layer's gradients are right where a block of sums takes several turns") {
  compare<Fp32>(8, 1, std::vector<int>(560, 15), 1, once);
}

TEST_EACH_PRECISION("gradients add up over a layer's uses, and over backward passes") {
  compare<P>(32, 1, {20, 3}, 2, [](auto& model) {
    model.backward(model.layer(model.layer(model.input())));
    once(model);
  });
}

TEST_EACH_PRECISION("a bias has the gradient of all that read its layer's output") {
  for (const bool norm_is_last : {false, true}) {
    compare<P>(32, 1, {20, 3}, 1, [&](auto& model) {
      const auto y = model.attention(model.input());
      const auto before = norm_is_last ? model.attention.query(y) : model.first(y);
      model.backward(before + (norm_is_last ? model.first(y) : model.attention.query(y)));
    });
  }
}

TEST_EACH_PRECISION("attention's three layers may be frozen, replaced or used one by one") {
  compare<P>(32, 1, {20, 3}, 1, [](auto& model) {
    freeze(model.attention.key), model.attention.query.bias->set_frozen(true);
    once(model);
  });
  compare<P>(32, 1, {20, 3}, 1, [](auto& model) {
    std::swap(model.attention.query, model.attention.value);
    once(model);
  });
  compare<P>(32, 1, {20, 3}, 2, [](auto& model) { model.backward(model.attention.value(model.layer(model.input()))); });
}

TEST_CASE_TEMPLATE("a table's rows get the sum of their uses, however many there are", P, Fp32, Bf16) {
  for (const Index uses : {3, 70, 1100}) {
    const auto context = make_context();
    Embedding<P, D> table(5, 72);
    context.initialize(table);
    std::vector<int> ids;
    ids.reserve(2 * uses);
    for (Index i = 0; i < 2 * uses; ++i) ids.push_back(i % 3 == 0 ? 4 : 1);
    const Values weights = random_values(2 * uses * 72, 1);
    Values expected(5 * 72);
    for (Index i = 0; i < std::ssize(weights); ++i) expected[ids[i / 72] * 72 + i % 72] += weights[i];
    NoScaler scaler;
    const auto rows = table(Indices(context, ids));
    const auto count = static_cast<double>(weights.size());
    scaler.backward(count * mean_loss(rows * context.input<P>(weights, rows.shape())));
    // The seed is rounded once, and so is its product with a weight.
    CHECK(relative_error(table.weight.gradient(), expected) <= bound<P>(2, std::sqrt(uses)));
  }
}

#ifdef HALFSTEP_WITH_CUDA
TEST_WITH_BF16("only the tf32 policy rounds a product's operands") {
  const auto context = make_context();
  const auto sum_in = [&]<class P>(P /*policy*/) {
    const auto x = context.input<P>(Values(256 * 256, 1 + 0x1p-13), {256, 256});
    return matmul(x, context.input<P>(Values(256 * 256, 1), {256, 256})).to_vector()[0];
  };
  CHECK(sum_in(Fp32{}) == 256 * (1 + 0x1p-13));
  CHECK(sum_in(Precision<tf32>{}) == 256);
  CHECK(precision_name<Precision<tf32>>() == "tf32");
}
#endif

}  // namespace halfstep::test::fusion_cases
