#pragma once

#include <halfstep/autograd/activation.hpp>

#include <iterator>
#include <type_traits>

// What lets an op refuse wrong arguments at compile time, in one sentence.
namespace halfstep::detail {

template <class T>
inline constexpr bool is_activation = false;
template <class P, class D>
inline constexpr bool is_activation<Activation<P, D>> = true;

template <class Range>
using ElementOf = std::remove_cvref_t<decltype(*std::begin(std::declval<const Range&>()))>;
template <class Range>
concept Numbers = requires(const Range& range) {
  std::size(range);
  static_cast<float>(*std::begin(range));
};
template <class Range>
concept Integers = Numbers<Range> && std::is_integral_v<ElementOf<Range>>;
/// A loss's targets: numbers on the host, or an activation.
template <class T>
concept Targets = Numbers<T> || is_activation<T>;

/// An axis as an argument. C++ would let 0.5 or `true` pass for an int.
struct Axis {
  int number = 0;

  template <class T, class = std::enable_if_t<std::is_convertible_v<T, int>>>
  Axis(const T& axis) : number(static_cast<int>(axis)) {
    static_assert(!std::is_floating_point_v<T> && !std::is_same_v<T, bool>,
                  "halfstep: this argument is an axis, so it must be an integer.");
  }
};

/// What a call that has been refused returns, so that no further error follows from it.
template <class T>
T refused();

/// The device of the activation among a loss's arguments, if there is one.
template <class... Arguments>
struct DeviceAmong : std::type_identity<Cpu> {};
template <class First, class... Rest>
struct DeviceAmong<First, Rest...> : DeviceAmong<Rest...> {};
template <class P, class D, class... Rest>
struct DeviceAmong<Activation<P, D>, Rest...> : std::type_identity<D> {};

}  // namespace halfstep::detail
