#pragma once

#include <halfstep/numeric/random.hpp>
#include <halfstep/tensor/shape.hpp>

#include <cmath>

#include <functional>
#include <numbers>
#include <type_traits>
#include <utility>

namespace halfstep {

/// Gives a parameter's first values. `uniform()` draws from (0, 1), in a stream that belongs to that one element.
class Initializer {
 public:
  using Uniform = std::function<double()>;

  Initializer() = default;
  template <class F, class = std::enable_if_t<!std::is_same_v<F, Initializer> &&
                                              std::is_invocable_v<F&, const Shape&, const Uniform&>>>
  Initializer(F function) : function_(std::move(function)) {}

  /// For a function of its arguments alone, which may be called again at any time. A frozen parameter then needs no
  /// master copy.
  static Initializer pure(Initializer initializer) {
    initializer.pure_ = true;
    return initializer;
  }

  double operator()(const Shape& shape, const Uniform& uniform) const {
    detail::require(function_ != nullptr, "this Initializer has no function");
    return function_(shape, uniform);
  }
  bool is_pure() const { return pure_; }

 private:
  std::function<double(const Shape&, const Uniform&)> function_;
  bool pure_ = false;
};

namespace detail {

inline double standard_normal(const std::function<double()>& uniform) {
  const double radius = std::sqrt(-2 * std::log(uniform()));
  return radius * std::cos(2 * std::numbers::pi * uniform());
}

/// Weights are [outputs, inputs...].
inline double fan_in(const Shape& shape) { return static_cast<double>(shape.elements(1, shape.rank())); }

}  // namespace detail

/// The usual initializers.
namespace init {

inline Initializer constant(double value) {
  return Initializer::pure([=](const Shape&, const auto&) { return value; });
}

inline Initializer uniform(double low, double high) {
  return Initializer::pure([=](const Shape&, const auto& draw) { return low + (high - low) * draw(); });
}

inline Initializer normal(double deviation) {
  return Initializer::pure([=](const Shape&, const auto& draw) { return deviation * detail::standard_normal(draw); });
}

/// Redraws values beyond two deviations, as BERT's authors did.
inline Initializer truncated_normal(double deviation) {
  return Initializer::pure([=](const Shape&, const auto& draw) {
    for (;;) {
      if (const double x = detail::standard_normal(draw); std::abs(x) <= 2) return deviation * x;
    }
  });
}

/// Variance 2 / (inputs + outputs).
inline Initializer xavier_uniform() {
  return Initializer::pure([](const Shape& shape, const auto& draw) {
    return std::sqrt(6 / (detail::fan_in(shape) + static_cast<double>(shape[0]))) * (2 * draw() - 1);
  });
}

/// Variance 2 / inputs.
inline Initializer kaiming_normal() {
  return Initializer::pure([](const Shape& shape, const auto& draw) {
    return std::sqrt(2 / detail::fan_in(shape)) * detail::standard_normal(draw);
  });
}

/// Uniform within 1 / sqrt(inputs), as in PyTorch's linear layers.
inline Initializer fan_in_uniform() {
  return Initializer::pure(
      [](const Shape& shape, const auto& draw) { return (2 * draw() - 1) / std::sqrt(detail::fan_in(shape)); });
}

}  // namespace init
}  // namespace halfstep
