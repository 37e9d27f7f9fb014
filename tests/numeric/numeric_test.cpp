#include <halfstep/cpu/vector_math.hpp>
#include <support/device.hpp>

namespace halfstep::test::numeric_cases {

static_assert(std::is_same_v<Precision<__half, float>, Fp16> &&
              std::is_same_v<Precision<__nv_bfloat16, __nv_bfloat16>, PureBf16>);
static_assert(std::is_trivial_v<half> && sizeof(half) == 2 && std::is_trivial_v<bfloat16> && sizeof(bfloat16) == 2);

TEST_CASE_TEMPLATE("every value and every tie follows IEEE 754", T, half, bfloat16) {
  constexpr int stored = NumberTraits<T>::digits - 1, bias = NumberTraits<T>::max_exponent - 1,
                infinity = (2 * bias + 1) << stored;
  const auto by_definition = [](int bits) {
    const int exponent = bits >> stored, fraction = bits % (1 << stored);
    return std::ldexp(exponent > 0 ? fraction + (1 << stored) : fraction, std::max(exponent, 1) - bias - stored);
  };
  int wrong = 0;
  for (int bits = 0; bits < infinity; ++bits) {
    const auto value = static_cast<float>(by_definition(bits)),
               tie = static_cast<float>((by_definition(bits) + by_definition(bits + 1)) / 2);
    wrong += static_cast<float>(T::from_bits(static_cast<std::uint16_t>(bits))) != value;
    wrong += static_cast<float>(T::from_bits(static_cast<std::uint16_t>(bits | 0x8000))) != -value;
    wrong += T(-value).bits() != (bits | 0x8000);
    wrong += T(tie).bits() != bits + bits % 2;
    wrong += T(std::nextafter(tie, 0.0F)).bits() != bits;
    wrong += T(std::nextafter(tie, INFINITY)).bits() != bits + 1;
  }
  CHECK(wrong == 0);
  CHECK(static_cast<float>(T(INFINITY)) == INFINITY);
}

TEST_CASE_TEMPLATE("every NaN stays NaN", T, half, bfloat16) {
  for (const std::uint32_t bits : {0x7F800001U, 0x7FC00000U, 0x7FFFFFFFU, 0xFF800001U, 0xFFFFFFFFU}) {
    CHECK(std::isnan(static_cast<float>(T(detail::bit_cast<float>(bits)))));
  }
}

TEST_CASE("the vector functions are as accurate as float allows") {
  using detail::cpu::Floats;
  double exp_error = 0, exp2_error = 0, density_error = 0, tanh_error = 0, cdf_error = 0;
  for (int i = -85000; i < 88700; ++i) {
    const float x = static_cast<float>(i) / 1000 + 1e-4F, small = x / 16;
    exp_error = std::max(exp_error, std::abs(exp(Floats(x)).raw[0] / std::exp(double{x}) - 1));
    exp2_error = std::max(exp2_error, std::abs(exp2(Floats(x)).raw[0] / std::exp2(double{x}) - 1));
    density_error = std::max(
        density_error, std::abs(normal_density(Floats(small)).raw[0] - detail::math::normal_density(double{small})));
    tanh_error = std::max(tanh_error, std::abs(tanh(Floats(small)).raw[0] / std::tanh(double{small}) - 1));
    cdf_error =
        std::max(cdf_error, std::abs(normal_cdf(Floats(small)).raw[0] - std::erfc(-small / std::sqrt(2.0)) / 2));
  }
  CHECK(exp_error <= 4 * roundoff<float>);
  CHECK(exp2_error <= 1e-7 + 2 * roundoff<float>);
  // Three roundings of an exponent near -1.3 each count 0.9 times, and the density is at most 0.4.
  CHECK(density_error <= 0.4 * (1e-7 + 5 * roundoff<float>));
  // At 0.3 the closed form subtracts 0.7 from 1, which magnifies its four roundings by 2.4.
  CHECK(tanh_error <= 4 * 2.4 * roundoff<float>);
  CHECK(cdf_error <= 7.5e-8 + 5 * roundoff<float>);
  CHECK(exp(Floats(-INFINITY)).raw[0] == 0);
  CHECK(exp2(Floats(-INFINITY)).raw[0] == 0);
  CHECK(std::isnan(exp2(Floats(NAN)).raw[0]));
  CHECK(exp(Floats(88.8F)).raw[0] == INFINITY);
  CHECK(tanh(Floats(-INFINITY)).raw[0] == -1);
  CHECK(std::isnan(exp(Floats(NAN)).raw[0]));
}

TEST_CASE("initialisers have their spread and limits, and depend on seed and path alone") {
  const auto draw = [](const Initializer& initializer, std::uint64_t seed = 1) {
    Parameter<Fp32> weight({300, 100}, initializer);
    make_context(seed).initialize(weight);
    return weights_of(weight);
  };
  const auto check = [&](const Initializer& initializer, double deviation, double limit) {
    const Values values = draw(initializer);
    const double error = 5 * deviation / std::sqrt(30000);
    CHECK(std::abs(std::accumulate(values.begin(), values.end(), 0.0) / 30000) < error);
    CHECK(std::abs(std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0) / 30000) -
                   deviation) < error);
    CHECK(*std::max_element(values.begin(), values.end()) <= limit);
  };
  check(init::normal(2), 2, inf);
  check(init::truncated_normal(0.5), 0.5 * 0.87962566, 1);
  check(init::uniform(-3, 3), std::sqrt(3), 3);
  check(init::xavier_uniform(), std::sqrt(2.0 / 400), std::sqrt(6.0 / 400));
  check(init::kaiming_normal(), std::sqrt(2.0 / 100), inf);
  check(init::fan_in_uniform(), 0.1 / std::sqrt(3), 0.1);
  CHECK(draw(init::normal(1), 1) == draw(init::normal(1), 1));
  CHECK(draw(init::normal(1), 1) != draw(init::normal(1), 2));

  MultiHeadAttention<Fp32> wide(4, 1);
  MultiHeadAttention<Fp16> narrow(4, 1);
  make_context().initialize(wide);
  make_context().initialize(narrow);
  CHECK(wide.key.weight.values() == narrow.key.weight.values());
  CHECK(wide.key.weight.values() != wide.query.weight.values());
}

}  // namespace halfstep::test::numeric_cases
