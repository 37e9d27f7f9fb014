// Sizes that cross the kernels' tiles and blocks, and each fused op against its composition in double on the CPU.
#include <support/outcome.hpp>

namespace halfstep::test::kernels_cases {
namespace {

using detail::Buffer;

/// Sums of products of random_values are exact in float, so a product must equal the true one, rounded once.
template <class T, class Out>
void check_gemm(Index m, Index n, Index k, bool turn_a, bool turn_b, Index batch, bool accumulate) {
  INFO(m, " x ", k, " x ", n, ", transposed ", turn_a, " ", turn_b, ", batch ", batch, ", accumulate ", accumulate);
  const auto context = make_context();
  auto& runtime = detail::runtime_of(context);
  const Values a = random_values(batch * m * k, 1), b = random_values(batch * k * n, 2);
  Values c = random_values(batch * m * n, 3);
  const auto x = Buffer<T>::copy_of(runtime, detail::convert_all<T>(a)),
             y = Buffer<T>::copy_of(runtime, detail::convert_all<T>(b));
  const auto out = Buffer<Out>::copy_of(runtime, detail::convert_all<Out>(c));
  detail::launch<D>(runtime, detail::kernel::Gemm<T, Out>{
                                 m, n, k, {x.data(), turn_a}, {y.data(), turn_b}, out.data(), accumulate, batch});
  const Values actual = detail::convert_all<double>(out.read());
  const auto rounded = [](double value) { return detail::convert<double>(detail::convert<Out>(value)); };
  for (Index at = 0; at < batch * m * n; ++at) {
    const Index i = at / n % m, j = at % n;
    const double *left = a.data() + at / (m * n) * m * k, *right = b.data() + at / (m * n) * k * n;
    const double before = accumulate ? c[at] : 0;
    double total = 0;
    for (Index p = 0; p < k; ++p) total += left[turn_a ? p * m + i : i * k + p] * right[turn_b ? j * k + p : p * n + j];
    // Some of cuBLASLt's kernels round the product before they add it.
    const double twice = rounded(rounded(total) + before);
    c[at] = !std::is_same_v<D, Cpu> && actual[at] == twice ? twice : rounded(total + before);
  }
  CHECK(relative_error(actual, c) == 0);
}

template <class P, class Device>
struct Block : Leaves<P, Device> {
  Linear<P, Device> linear{45, 141, {.activation = Nonlinearity::gelu}};
  LayerNorm<P, Device> norm{141};

  explicit Block(Index rows) : Leaves<P, Device>({random_tensor({rows, 45}, 1), random_tensor({rows, 141}, 2)}) {
    this->context.initialize(*this);
    unsigned seed = 3;
    for (auto* p : {&linear.weight, &*linear.bias, &norm.weight, &norm.bias})
      p->assign(random_values(p->shape().elements(), seed++));
  }
  void visit(auto&& f) { f("x", this->x), f("linear", linear), f("norm", norm); }
};

}  // namespace

TEST_CASE_TEMPLATE("products are exact in every form, across tile and block edges", P, Fp32, Fp16, Bf16, Fp64) {
  using T = typename P::compute;
  for (const auto& [m, n, k] : {std::array<Index, 3>{1, 1, 1}, {7, 17, 9}, {13, 35, 801}, {101, 261, 33}, {5, 3, 0}}) {
    for (int form = 0; form < 4; ++form) {
      check_gemm<T, T>(m, n, k, form / 2 == 1, form % 2 == 1, 1, false);
      check_gemm<T, typename P::accumulator>(m, n, k, form / 2 == 1, form % 2 == 1, 1, true);
    }
  }
  check_gemm<T, T>(9, 19, 11, true, false, 37, false);
  check_gemm<T, T>(50, 70, 60, false, true, 2, false);
}

TEST_CASE_TEMPLATE("products of random shapes are exact", P, Fp32, Bf16) {
  std::mt19937 random(1);
  const auto draw = [&](Index count) { return static_cast<Index>(random() % count); };
  for (Index rows = 1; rows <= 60; rows += 1 + rows / 14) {
    const Index n = 1 + draw(70), k = 1 + draw(70), form = draw(8);
    check_gemm<typename P::compute, float>(rows, n, k, (form & 1) != 0, (form & 2) != 0, 1, form > 3);
  }
}

TEST_CASE_TEMPLATE("products between many pixels and few channels are exact", P, Fp32, Fp16, Bf16) {
  using T = typename P::compute;
  for (const auto& [inputs, outputs] : {std::array<Index, 2>{1, 3}, {27, 16}, {8, 24}, {4, 104}, {70, 5}}) {
    for (const bool other : {false, true}) check_gemm<T, T>(523, outputs, inputs, false, other, 1, other);
    check_gemm<T, float>(outputs, inputs, 2048 + inputs, true, false, 1, outputs % 2 == 1);
  }
}

TEST_WITH_BF16("a product with more rows or columns than one task holds is exact") {
  check_gemm<float, float>(3100, 17, 3, false, true, 2, false);
  check_gemm<float, float>(3100, 3, 390, true, false, 1, false);
  check_gemm<bfloat16, float>(9, 790, 771, true, false, 1, false);
}

TEST_CASE_TEMPLATE("kernels round like the scalar types, at every tie and in NaN", P, Fp16, Bf16) {
  using T = typename P::compute;
  std::vector<T> all;
  std::vector<float> near_ties;
  for (std::uint32_t bits = 0; bits < 65536; ++bits) {
    const auto low = static_cast<float>(all.emplace_back(T::from_bits(static_cast<std::uint16_t>(bits))));
    const float tie = low / 2 + static_cast<float>(T::from_bits(static_cast<std::uint16_t>(bits + 1))) / 2;
    near_ties.insert(near_ties.end(), {low, tie, std::nextafter(tie, 0.0F), std::nextafter(tie, 2 * tie)});
  }
  near_ties.insert(near_ties.end(),
                   {detail::bit_cast<float>(0x7F800001U), detail::bit_cast<float>(0xFFFFFFFFU), 65520, 3.4e38F});
  const auto context = make_context();
  const auto narrowed = cast<P>(context.input<Fp32>(near_ties, {std::ssize(near_ties)})).to_vector();
  const auto widened = cast<Fp32>(context.input<P>(all, {65536})).to_vector();
  const auto differs = [](float a, T b) {
    return std::isnan(a) ? !std::isnan(static_cast<float>(b)) : a != static_cast<float>(b);
  };
  int wrong = 0;
  for (std::size_t i = 0; i < narrowed.size(); ++i) wrong += differs(narrowed[i], T(near_ties[i]));
  for (std::size_t i = 0; i < widened.size(); ++i) wrong += differs(widened[i], all[i]);
  CHECK(wrong == 0);
}

TEST_CASE_TEMPLATE("long sums and many uses of one row lose nothing", P, Fp32, Fp16, Bf16) {
  const auto context = make_context();
  CHECK(mean(context.input<P>(Values(70000, 3), {70000})).to_vector()[0] == doctest::Approx(3).epsilon(bound<P>(0)));
  CHECK(sum(context.input<P>(Values(2048 * 130, 1), {2048, 130}), 0).template to_vector<double>() == Values(130, 2048));
  Embedding<P, D> table(3, 70);
  context.initialize(table);
  NoScaler scaler;
  scaler.backward(70.0 * mean_loss(table(Indices(context, std::vector<int>(1000, 1)))));
  Values expected(210);
  std::fill_n(expected.begin() + 70, 70, 1);
  CHECK(relative_error(table.weight.gradient(), expected) <= bound<P>(0));
}

TEST_EACH_PRECISION("distances in the hundreds keep their own sines and cosines") {
  const auto encoding = distance_encoding<P>(make_context(), 600, 6).to_vector();
  Values expected;
  for (int distance = 599; distance > -600; --distance) {
    for (int column = 0; column < 6; ++column) {
      const double angle = distance * std::pow(10000, -(column % 3) / 3.0);
      expected.push_back(column < 3 ? std::sin(angle) : std::cos(angle));
    }
  }
  CHECK(relative_error(encoding, expected) <= bound<P>(1, 1));
}

TEST_CASE_TEMPLATE("fused linear, dropout, residual and norm equal their composition", P, Fp32, Fp16, Bf16, Fp64) {
  const std::vector<int> lengths{30, 1, 39};
  Block<P, D> fused(70);
  Block<Fp64, Cpu> exact(70);
  const auto use = [&](const auto& parameter) { return parameter.use(exact.context); };
  const auto hidden =
      gelu(matmul(as_sequences(exact[0], lengths), transpose(use(exact.linear.weight))) + use(*exact.linear.bias));
  const auto total = dropout(hidden, 0.25) + exact[1];
  const auto centred = total - mean(total, -1, {true});
  const auto expected =
      centred / sqrt(mean(centred * centred, -1, {true}) + 1e-5) * use(exact.norm.weight) + use(exact.norm.bias);
  // Two roundings in the linear layer, one in the norm, and one more in each on the way back.
  check_close(outcome(fused, fused.norm(fused.linear(as_sequences(fused[0], lengths)), fused[1], Dropout(0.25))),
              outcome(exact, expected), bound<P>(5, 141));
}

TEST_EACH_PRECISION("a norm's row may be longer than what is kept between its passes") {
  const std::vector tensors{random_tensor({2, 1100}, 1)};
  Leaves<P> x(tensors);
  Leaves<Fp64, Cpu> exact(tensors);
  LayerNorm<P, D> norm(1100);
  x.context.initialize(norm);
  const auto total = dropout(exact[0], 0.5) + exact[0], centred = total - mean(total, -1, {true});
  const auto expected = centred / sqrt(mean(centred * centred, -1, {true}) + 1e-5);
  CHECK(relative_error(norm(x[0], x[0], Dropout(0.5)).to_vector(), expected.to_vector()) <=
        bound<P>(1, std::sqrt(1100.0)));
}

TEST_EACH_PRECISION("a softmax's row may be longer than what is kept between its passes") {
  const std::vector tensors{random_tensor({2, 1100}, 1)};
  Leaves<P> x(tensors);
  Leaves<Fp64, Cpu> exact(tensors);
  const auto weights = exp(exact[0]);
  CHECK(relative_error(softmax(x[0]).to_vector(), (weights / sum(weights, -1, {true})).to_vector()) <=
        bound<P>(1, std::sqrt(1100.0)));
}

TEST_EACH_PRECISION("dropout drops its share, independently at each site, example and neighbour") {
  const auto context = make_context();
  constexpr Index size = 40000;
  const auto ones = context.input<P>(Values(size, 1), {200, 200});
  const auto first = dropout(ones, 0.2).to_vector(), second = dropout(ones, 0.2).to_vector();
  const auto check_share = [&](double expected, const auto& holds) {
    double count = 0;
    for (Index i = 0; i < size; ++i) count += holds(i) ? 1 : 0;
    CHECK(std::abs(count / size - expected) < 5 * std::sqrt(expected * (1 - expected) / size));
  };
  check_share(0.2, [&](Index i) { return first[i] == 0; });
  check_share(0.8, [&](Index i) { return first[i] == 1.25; });
  check_share(0.04, [&](Index i) { return first[i] == 0 && second[i] == 0; });
  for (const Index distance : {1, 8, 200})
    check_share(0.04, [&](Index i) { return first[i] == 0 && first[(i + distance) % size] == 0; });
  const auto mode = context.evaluation();
  CHECK(dropout(ones, 0.2).to_vector() == ones.to_vector());
}

}  // namespace halfstep::test::kernels_cases
