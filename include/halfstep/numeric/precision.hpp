#pragma once

#include <halfstep/numeric/bfloat16.hpp>
#include <halfstep/numeric/half.hpp>

#include <string>
#include <type_traits>

struct __half;         // NOLINT(bugprone-reserved-identifier): CUDA's name
struct __nv_bfloat16;  // NOLINT(bugprone-reserved-identifier): CUDA's name

namespace halfstep {

/// Describes a number format. Specialise it for a type of your own that converts explicitly to and from float.
/// `digits` and `max_exponent` mean what they do in std::numeric_limits.
template <class T>
struct NumberTraits;

template <>
struct NumberTraits<half> {
  static constexpr const char* name = "fp16";
  static constexpr int digits = 11, max_exponent = 16;
};
template <>
struct NumberTraits<bfloat16> {
  static constexpr const char* name = "bf16";
  static constexpr int digits = 8, max_exponent = 128;
};
template <>
struct NumberTraits<float> {
  static constexpr const char* name = "fp32";
  static constexpr int digits = 24, max_exponent = 128;
};
template <>
struct NumberTraits<double> {
  static constexpr const char* name = "fp64";
  static constexpr int digits = 53, max_exponent = 1024;
};

/// For Precision<tf32>, on a GPU: everything is float, but matrix products round their operands to 11 digits.
struct tf32;

/// How an updated weight and its moments are stored in the master type.
enum class Rounding { nearest, stochastic };

namespace detail {

template <class T>
using Canonical = std::conditional_t<std::is_same_v<T, __half>, half,
                                     std::conditional_t<std::is_same_v<T, __nv_bfloat16>, bfloat16,
                                                        std::conditional_t<std::is_same_v<T, tf32>, float, T>>>;

/// The type in which arithmetic on T is done.
template <class T>
using Wide = std::conditional_t<std::is_same_v<T, double>, double, float>;

template <class To, class From>
HALFSTEP_HOST_DEVICE HALFSTEP_INLINE To convert(From value) {
  if constexpr (std::is_same_v<To, From> || (std::is_arithmetic_v<To> && std::is_arithmetic_v<From>)) {
    return static_cast<To>(value);
  } else {
    return static_cast<To>(static_cast<float>(value));
  }
}

template <class Compute, class Master, bool Tf32 = false>
struct Policy {
  static_assert(std::is_same_v<Master, Wide<Compute>> ||
                    (std::is_same_v<Master, bfloat16> && std::is_same_v<Compute, bfloat16>),
                "halfstep: master weights must be float (double with double, or bfloat16 with bfloat16), because "
                "other types lose updates and optimizer state.");

  using compute = Compute;            ///< Activations, their gradients, and the copy of a weight that kernels read.
  using master = Master;              ///< The weights that the optimizer updates.
  using accumulator = Wide<Compute>;  ///< Sums, statistics, losses and parameter gradients.
  using moment = Master;              ///< Optimizer state.
  static constexpr Rounding rounding = std::is_same_v<Master, accumulator> ? Rounding::nearest : Rounding::stochastic;
  static constexpr bool tf32_products = Tf32;
};

}  // namespace detail

/// The policy that decides every element type of a model.
template <class Compute, class Master = detail::Wide<Compute>>
using Precision = detail::Policy<detail::Canonical<Compute>, detail::Canonical<Master>, std::is_same_v<Compute, tf32>>;

/// "fp32", "tf32", "fp16", "bf16", "pure-bf16" or "fp64".
template <class P>
std::string precision_name() {
  if (P::tf32_products) return "tf32";
  return std::string(P::rounding == Rounding::stochastic ? "pure-" : "") + NumberTraits<typename P::compute>::name;
}

}  // namespace halfstep
