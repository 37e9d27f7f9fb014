// Integer products against a scalar model of their rounding, whose sums are 64 bits wide and so cannot overflow.
#include <halfstep/cpu/integer_simd.hpp>
#include <support/device.hpp>

namespace halfstep::test::integer_kernels_cases {
namespace {

using detail::Buffer;

/// A product's operands as lines along the sum: the left one's rows and the right one's columns.
struct Operands {
  Index m, n, k;
  std::vector<bfloat16> left, right;
};

struct Layout {
  bool left_transposed = false;
  bool right_transposed = true;
  int threads = 1;
};

std::vector<bfloat16> transposed(const std::vector<bfloat16>& lines, Index count, Index steps) {
  std::vector<bfloat16> result(lines.size());
  for (Index i = 0; i < count * steps; ++i) result[i % steps * count + i / steps] = lines[i];
  return result;
}

template <Products Kind>
std::vector<float> product(const Operands& x, const Layout& layout) {
  const Context<Cpu> context({.threads = layout.threads, .separate_allocations = true});
  auto& runtime = detail::runtime_of(context);
  const auto a = Buffer<bfloat16>::copy_of(runtime, layout.left_transposed ? transposed(x.left, x.m, x.k) : x.left);
  const auto b = Buffer<bfloat16>::copy_of(runtime, layout.right_transposed ? x.right : transposed(x.right, x.n, x.k));
  const Buffer<float> c(runtime, x.m * x.n);
  const detail::kernel::IntegerGemm<Kind, float> gemm{{.m = x.m,
                                                       .n = x.n,
                                                       .k = x.k,
                                                       .a = {a.data(), layout.left_transposed},
                                                       .b = {b.data(), layout.right_transposed},
                                                       .c = c.data()}};
  REQUIRE(gemm.is_rounded());
  detail::launch<Cpu>(runtime, gemm);
  return c.read();
}

struct RoundedBlock {
  std::vector<std::int32_t> integers;
  float unit = 0;
  double magnitudes = 0;  ///< The sum of the values' absolute ones.
};

RoundedBlock round_block(std::span<const bfloat16> block, float largest) {
  RoundedBlock rounded;
  float peak = 0;
  double squares = 0;
  for (const bfloat16 element : block) {
    const auto value = static_cast<float>(element);
    peak = std::max(peak, std::abs(value));
    squares += static_cast<double>(value) * value;
    rounded.magnitudes += std::abs(value);
  }
  const bool is_int16 = largest > 127;
  float factor = largest / std::max(peak, 0x1p-110F);
  if (is_int16 && 46000 < factor * std::sqrt(squares)) factor = static_cast<float>(46000 / std::sqrt(squares));
  const int lowest_digit = std::ilogb(factor) - (is_int16 ? 0 : 15);
  factor = std::ldexp(std::floor(std::ldexp(factor, -lowest_digit)), lowest_digit);
  for (const bfloat16 value : block)
    rounded.integers.push_back(static_cast<std::int32_t>(std::nearbyint(static_cast<float>(value) * factor)));
  rounded.unit = peak == 0 ? 0 : 1 / factor;
  return rounded;
}

/// A sum of one block must have the model's bits, and a longer one may differ by the roundings of adding up in float.
/// Each must also be as near to the true product as half a unit on each operand allows.
template <Products Kind>
void check_against_model(const Operands& x, const std::vector<float>& actual) {
  constexpr bool is_int16 = Kind == Products::int16;
  constexpr Index block_steps = is_int16 ? 512 : 256;
  const Index blocks = detail::ceil_div(x.k, block_steps);
  const auto rounded = [&](const std::vector<bfloat16>& lines, Index line, Index block, float largest) {
    const Index first = block * block_steps;
    return round_block(std::span(lines).subspan(line * x.k + first, std::min(block_steps, x.k - first)), largest);
  };
  // These walk through all rows and all columns, from the last.
  for (Index sample = 0; sample < std::max(x.m, x.n); ++sample) {
    const Index i = x.m - 1 - sample % x.m;
    const Index j = x.n - 1 - (sample + sample / x.n) % x.n;
    double modelled = 0;
    double sizes = 0;
    double allowed = 0;
    for (Index block = 0; block < blocks; ++block) {
      const RoundedBlock a = rounded(x.left, i, block, is_int16 ? 32767 : 127);
      const RoundedBlock b = rounded(x.right, j, block, is_int16 ? 32767 : 64);
      std::int64_t sum = 0;
      for (std::size_t p = 0; p < a.integers.size(); ++p) sum += std::int64_t{a.integers[p]} * b.integers[p];
      REQUIRE(std::abs(sum) <= std::numeric_limits<std::int32_t>::max());
      const float term = static_cast<float>(sum) * (a.unit * b.unit);
      modelled += term;
      sizes += std::abs(term);
      allowed += (a.unit * b.magnitudes + b.unit * a.magnitudes) / 2 + double{a.unit} * b.unit * block_steps / 4;
    }
    double exact = 0;
    for (Index p = 0; p < x.k; ++p)
      exact += detail::convert<double>(x.left[i * x.k + p]) * detail::convert<double>(x.right[j * x.k + p]);
    const double adding = 2 * static_cast<double>(blocks - 1) * roundoff<float> * sizes;
    INFO("row ", i, ", column ", j);
    REQUIRE(std::abs(actual[i * x.n + j] - modelled) <= adding);
    REQUIRE(std::abs(modelled - exact) <= allowed + 5 * roundoff<float> * sizes);
  }
}

/// Lines of the kinds that could overflow a sum or spoil a scale, in sizes within 2^20 of 2^exponent.
std::vector<bfloat16> awkward_lines(Index count, Index steps, int exponent, std::mt19937& random) {
  std::vector<bfloat16> lines;
  const auto uniform = [&] { return static_cast<float>(random() % 4096) / 2048 - 1; };
  for (Index line = 0; line < count; ++line) {
    const float size = std::ldexp(1.5F + uniform() / 2, exponent + static_cast<int>(random() % 41) - 20);
    const auto kind = random() % 7;
    const auto place = static_cast<Index>(random() % steps);
    for (Index p = 0; p < steps; ++p) {
      const float kinds[] = {uniform(),        1, -1, 0, p == place ? 1.0F : 0, p == place ? 1 : uniform() / 3000,
                             p < 2 ? -1.0F : 0};
      lines.emplace_back(size * kinds[kind]);
    }
  }
  return lines;
}

Operands awkward_operands(Index m, Index n, Index k, int exponent, unsigned seed) {
  std::mt19937 random(seed);
  Operands x{.m = m, .n = n, .k = k, .left = awkward_lines(m, k, exponent, random), .right = {}};
  x.right = awkward_lines(n, k, -exponent, random);
  return x;
}

}  // namespace

TEST_CASE("this instruction set's dot products are the portable ones") {
  namespace cpu = detail::cpu;
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    const auto left = static_cast<std::uint32_t>(random() | (round % 2 == 0 ? 0x7F7F7F7FU : 0));
    cpu::Cells right{};
    cpu::Cells bytes{};
    for (int i = 0; i < cpu::Floats::lanes; ++i) {
      right[i] = static_cast<std::uint32_t>(random());
      const auto byte = static_cast<std::uint8_t>(round % 3 == 0 ? i % 2 * 128 - 64 : random() % 129 - 64);
      bytes[i] = byte * 0x00010101U + ((right[i] % 64) << 24);
    }
    cpu::Cells int16_sums = right;
    cpu::Cells int8_sums = right;
    cpu::add_dots<2>(left, right, int16_sums);
    cpu::add_dots<4>(left ^ cpu::left_byte_offset * 0x01010101U, bytes, int8_sums);
    const cpu::Cells byte_totals = cpu::add_dots_portably<4>(cpu::Cells{} + 0x01010101U, bytes, cpu::Cells{});
    const auto lanes_of = [](cpu::Cells cells) {
      return detail::bit_cast<std::array<std::uint32_t, cpu::Floats::lanes>>(cells);
    };
    CHECK(lanes_of(int16_sums) == lanes_of(cpu::add_dots_portably<2>(cpu::Cells{} + left, right, right)));
    CHECK(lanes_of(int8_sums - cpu::left_byte_offset * byte_totals) ==
          lanes_of(cpu::add_dots_portably<4>(cpu::Cells{} + left, bytes, right)));
  }
}

TEST_CASE_TEMPLATE("no sum overflows, and zeros and outliers are safe, at any depth and size", P, Int16, Int8) {
  unsigned seed = 0;
  for (const Index k : {64, 67, 255, 256, 512, 513, 1030, 4200}) {
    // Squares of the second size vanish in float, and those of the third overflow.
    for (const int exponent : {0, -85, 85}) {
      ++seed;
      const Layout layout{.left_transposed = seed % 2 == 0, .right_transposed = seed / 2 % 2 == 0};
      INFO("depth ", k, ", exponent ", exponent, ", seed ", seed);
      if (k > 1000 && exponent != 0) continue;
      const Operands x = awkward_operands(64 + seed % 7, 64 + seed % 19, k, exponent, seed);
      check_against_model<P::products>(x, product<P::products>(x, layout));
    }
  }
}

TEST_CASE_TEMPLATE("a weight's gradient may sum over only a few rows", P, Int16, Int8) {
  for (const Index k : {1, 2, 3, 5}) {
    const Operands x = awkward_operands(130, 65, k, 0, 1);
    check_against_model<P::products>(x, product<P::products>(x, {.left_transposed = true, .right_transposed = false}));
  }
}

TEST_CASE_TEMPLATE("an integer product's bits do not depend on the threads or on the other rows", P, Int16, Int8) {
  for (const auto& [m, n, k] : {std::array<Index, 3>{1100, 70, 64}, {70, 790, 70}, {200, 130, 300}}) {
    Operands x = awkward_operands(m, n, k, 0, 2);
    for (const bool transposed : {false, true}) {
      const std::vector<float> alone = product<P::products>(x, {transposed, !transposed, 1});
      check_against_model<P::products>(x, alone);
      for (const int threads : {2, 7}) CHECK(product<P::products>(x, {transposed, !transposed, threads}) == alone);
    }
    std::vector<float> first_row = product<P::products>(x, {});
    first_row.resize(n);
    x.m = 1;
    x.left.resize(k);
    CHECK(product<P::products>(x, {}) == first_row);
  }
}

TEST_CASE_TEMPLATE("an infinity or a NaN reaches its row or column of an integer product, and no other", P, Int16,
                   Int8) {
  for (const bool transposed : {false, true}) {
    for (const double bad : {inf, -inf, nan}) {
      Operands x = awkward_operands(65, 66, 521, 0, 3);
      x.left[7 * x.k + 520] = detail::convert<bfloat16>(bad);
      x.right[65 * x.k + 2] = detail::convert<bfloat16>(bad);
      const std::vector<float> result = product<P::products>(x, {transposed, !transposed});
      for (Index at = 0; at < x.m * x.n; ++at) REQUIRE(std::isfinite(result[at]) == (at / x.n != 7 && at % x.n != 65));
    }
  }
}

}  // namespace halfstep::test::integer_kernels_cases
