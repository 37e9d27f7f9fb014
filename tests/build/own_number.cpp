// A number type that the library has never heard of trains a network, with only a specialisation of NumberTraits.
#include <doctest/doctest.h>
#include <halfstep/halfstep.hpp>

#include <cmath>

namespace own_number {

/// E5M2: the upper byte of an IEEE half, with its infinities, so overflow can be seen.
class Float8 {
 public:
  Float8() = default;
  explicit Float8(float value) {
    // Rounding through half could round twice, so the step is taken in float.
    const float step = std::ldexp(1.0F, std::max(std::isfinite(value) ? std::ilogb(value) : 0, -14) - 2);
    byte_ = static_cast<std::uint8_t>(halfstep::half(std::nearbyint(value / step) * step).bits() >> 8);
  }
  explicit operator float() const { return float(halfstep::half::from_bits(static_cast<std::uint16_t>(byte_ << 8))); }

 private:
  std::uint8_t byte_;
};

}  // namespace own_number

template <>
struct halfstep::NumberTraits<own_number::Float8> {
  static constexpr const char* name = "fp8";
  static constexpr int digits = 3, max_exponent = 16;
};

namespace own_number {

namespace hs = halfstep;
using P = hs::Precision<Float8, float>;

struct Net {
  hs::Linear<P> hidden{2, 40};
  hs::LayerNorm<P> norm{40};
  hs::Linear<P> output{40, 2};

  auto operator()(const hs::Activation<P>& x) const { return output(hs::gelu(norm(hidden(x)))); }
  void visit(auto&& f) { f("hidden", hidden), f("norm", norm), f("output", output); }
};

TEST_CASE("an 8-bit float of the user's own learns the quadrants, with one byte an activation") {
  static_assert(sizeof(P::compute) == 1 && std::is_same_v<hs::LossScaler<P>, hs::DynamicScaler>);
  CHECK(hs::precision_name<P>() == "fp8");

  hs::HostTensor<float> x{{144, 2}};
  std::vector<int> y;
  for (int row = 0; row < 12; ++row) {
    for (int column = 0; column < 12; ++column) {
      for (const int place : {row, column}) x.values.push_back((static_cast<float>(place) - 5.5F) / 4);
      y.push_back((row < 6) != (column < 6));  // No line separates these.
    }
  }
  const hs::Context<hs::Cpu> context({.seed = 1});
  CHECK(context.input<P>({1.1, 1.125, 1.375, 57344, 61440}, {5}).to_vector() ==
        std::vector<float>{1, 1, 1.5, 57344, INFINITY});

  Net net;
  context.initialize(net);
  hs::AdamW optimizer(net, {.lr = 1e-2});
  hs::LossScaler<P> scaler({.scale = 1 << 24});
  int skipped = 0;
  for (int step = 0; step < 200; ++step) {
    scaler.backward(hs::cross_entropy(net(context.input<P>(x)), y));
    skipped += scaler.step(optimizer).skipped() ? 1 : 0;
  }
  CHECK(skipped > 0);
  CHECK(skipped < 20);
  const auto mode = context.evaluation();
  CHECK(hs::accuracy(net(context.input<P>(x)).to_host(), y) > 0.95);
}

}  // namespace own_number
