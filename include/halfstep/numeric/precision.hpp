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

/// How a policy multiplies matrices. Only the products' operands are rounded; what is stored keeps its type.
///
/// For integers, each row or column is cut into blocks along the summed axis, and each block has its own scale:
/// - int16 has blocks of 512. The scale is the largest power of two that keeps a block's Euclidean length within 46,000
///   and its elements within 32,767. No dot product can then overflow int32, an outlier gets all 15 bits, and most bf16
///   values are not rounded at all.
/// - int8 has blocks of 256, scaled by their largest element: the gradient to 127, and the other operand to 64. Without
///   VNNI, x86 would saturate on two full bytes, so one operand has 7 bits everywhere.
///
/// An infinity or a NaN makes its block's scale NaN, so the step is skipped as in any other policy. The integers and
/// their sums are the same on every instruction set and for any number of threads.
enum class Products {
  native,  ///< In the compute type.
  tf32,    ///< For float on a GPU: with 11 digits.
  int16,   ///< For bfloat16 on the CPU: in 16-bit integers.
  int8,    ///< The same in the forward pass, and in 8-bit integers in the backward pass.
};

/// Precision<tf32> is short for Precision<float, float, Products::tf32>.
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

constexpr bool are_integers(Products kind) { return kind == Products::int16 || kind == Products::int8; }

template <class Compute, class Master, Products Kind = Products::native>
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
  static constexpr Products products = Kind;
  static constexpr bool tf32_products = Kind == Products::tf32;

  static_assert(!tf32_products || std::is_same_v<Compute, float>, "halfstep: tf32 products need Precision<float>.");
  static_assert(!are_integers(Kind) || (std::is_same_v<Compute, bfloat16> && std::is_same_v<Master, float>),
                "halfstep: integer products need Precision<bfloat16, float>.");
};

/// Policies that differ only in their products share their other kernels.
template <class P>
using Stored = Policy<typename P::compute, typename P::master>;

}  // namespace detail

/// The policy that decides every element type of a model. A program holds the kernels of the policies that it names,
/// and no others. CUDA's `__half` and `__nv_bfloat16` may stand for `half` and `bfloat16`.
///
/// A policy has these types, and the constants `rounding`, `products` and `tf32_products`:
/// - `compute`: activations, their gradients, and the copy of a weight that kernels read.
/// - `master`: the weights that the optimizer updates, and that are saved.
/// - `accumulator`: all arithmetic, such as sums, statistics, losses and parameter gradients. It is at least float.
/// - `moment`: optimizer state.
template <class Compute, class Master = detail::Wide<Compute>,
          Products Kind = std::is_same_v<Compute, tf32> ? Products::tf32 : Products::native>
using Precision = detail::Policy<detail::Canonical<Compute>, detail::Canonical<Master>, Kind>;

/// "fp32", "tf32", "fp16", "bf16", "pure-bf16", "int16", "int8" or "fp64".
template <class P>
std::string precision_name() {
  if (P::tf32_products) return "tf32";
  if (P::products == Products::int16) return "int16";
  if (P::products == Products::int8) return "int8";
  return std::string(P::rounding == Rounding::stochastic ? "pure-" : "") + NumberTraits<typename P::compute>::name;
}

}  // namespace halfstep
