#pragma once

#include <halfstep/backend/kernels/pointwise.hpp>
#include <halfstep/ops/reshape.hpp>
#include <halfstep/ops/rounding.hpp>

#include <array>
#include <limits>
#include <type_traits>

// Choosing, comparing and the rarer functions. Their operands broadcast, and either may be a plain number.
namespace halfstep {

/// The bounds of `clamp`.
struct ClampOptions {
  double min = -std::numeric_limits<double>::infinity();
  double max = std::numeric_limits<double>::infinity();
};

namespace detail {

template <class X, class Y>
struct ResultFor {};
template <class P, class D, class Q, class E>
struct ResultFor<Activation<P, D>, Activation<Q, E>> : std::type_identity<Activation<P, D>> {};
template <class P, class D, class Y>
struct ResultFor<Activation<P, D>, Y> : std::enable_if<std::is_arithmetic_v<Y>, Activation<P, D>> {};
template <class X, class P, class D>
struct ResultFor<X, Activation<P, D>> : std::enable_if<std::is_arithmetic_v<X>, Activation<P, D>> {};

/// The activation among two operands, of which the other is an activation or a number.
template <class X, class Y>
using ResultOf = typename ResultFor<X, Y>::type;

/// An activation, or a number in its place.
template <class Result>
struct Term {
  Result values{};
  double number = 0;
  bool is_number = false;

  template <class Q, class E>
  Term(const Activation<Q, E>& x) : values(x) {}
  template <class Number, class = std::enable_if_t<std::is_arithmetic_v<Number>>>
  Term(Number x) : number(static_cast<double>(x)), is_number(true) {}
};

template <class P, class D>
Activation<P, D> apply_formula(const char* name, kernel::Formula formula,
                               const std::array<Term<Activation<P, D>>, 2>& terms,
                               const Matching<P, D>* condition = nullptr) {
  using T = typename P::compute;
  using A = typename P::accumulator;
  const Activation<P, D> anchor = (condition ? *condition : terms[terms[0].is_number ? 1 : 0].values).detach();
  Op<P, D> op(name, terms[0].is_number ? anchor : terms[0].values, terms[1].is_number ? anchor : terms[1].values,
              anchor);
  const std::array shapes{terms[0].values.shape(), terms[1].values.shape()};
  const Shape full = broadcast_shapes(broadcast_shapes(shapes[0], shapes[1], name), anchor.shape(), name);
  const Buffer<T> mask = condition ? Access::buffer(broadcast_to(anchor, full)) : Buffer<T>{};
  kernel::Pointwise<T> kernel{make_walk(full, strides_of(shapes[0], full), strides_of(shapes[1], full)), formula};
  kernel.condition = mask.data();
  Layout layout = layout_within(anchor, full);
  std::array<Buffer<T>, 2> saved;
  for (int side = 0; side < 2; ++side) {
    kernel.numbers[side] = static_cast<A>(terms[side].number);
    if (terms[side].is_number) continue;
    kernel.operands[side] = terms[side].values.tensor().data();
    layout = common_layout(layout, layout_within(terms[side].values, full), name);
    // Where a gradient goes then depends only on the condition.
    if (!condition) saved[side] = Access::buffer(terms[side].values);
  }
  const auto out = op.allocate(full.elements());
  kernel.out = out.data();
  op.launch(kernel);
  return op.result(out, full, layout, [kernel, saved, mask, shapes, full](auto& back) {
    for (int side = 0; side < 2; ++side) {
      if (!back.wants(side)) continue;
      const bool repeated = shapes[side].elements() != full.elements();
      const auto narrow = repeated ? Buffer<T>{} : back.allocate(full.elements());
      const auto wide = repeated ? Buffer<A>(back.runtime, full.elements()) : Buffer<A>{};
      auto again = kernel;
      again.operands[0] = saved[0].data();
      again.operands[1] = saved[1].data();
      again.condition = mask.data();
      again.gradient = back.gradient.data();
      again.side = side;
      again.out = narrow.data();
      again.wide_out = wide.data();
      back.launch(again);
      back.give(side, repeated ? sum_to<T, D>(wide, full, shapes[side]) : narrow);
    }
  });
}

template <class Result>
Result pointwise(const char* name, kernel::Formula formula, const Term<Result>& x, const Term<Result>& y) {
  return apply_formula(name, formula, std::array{x, y});
}

template <class Result>
Result comparison(const char* name, kernel::Formula formula, Term<Result> x, Term<Result> y) {
  x.values = x.values.detach();
  y.values = y.values.detach();
  return pointwise(name, formula, x, y);
}

}  // namespace detail

/// The larger of two elements, with broadcasting; either may be a number. A NaN wins, and equal operands share the
/// gradient.
template <class X, class Y>
detail::ResultOf<X, Y> maximum(const X& x, const Y& y) {
  return detail::pointwise<detail::ResultOf<X, Y>>("maximum", detail::kernel::Formula::maximum, x, y);
}
/// The smaller of two elements, in the same way as `maximum`.
template <class X, class Y>
detail::ResultOf<X, Y> minimum(const X& x, const Y& y) {
  return detail::pointwise<detail::ResultOf<X, Y>>("minimum", detail::kernel::Formula::minimum, x, y);
}

/// A NaN stays, and an element on a bound gets its gradient. In 16 bits the bounds are rounded inwards, so that
/// clamp(p, 1e-8, 1 - 1e-8) gives neither 0 nor 1.
template <class P, class D>
Activation<P, D> clamp(const Activation<P, D>& x, double low, double high) {
  using T = typename P::compute;
  detail::require(low <= high, "clamp: needs a lower bound of at most the upper, but got ", low, " and ", high);
  std::array<detail::Term<Activation<P, D>>, 2> terms{x, high};
  terms[0].number = low;
  if constexpr (!std::is_same_v<T, typename P::accumulator>) {
    const double inner_low = detail::number_grid<T>.inwards(low, 1);
    const double inner_high = detail::number_grid<T>.inwards(high, -1);
    if (inner_low <= inner_high) {
      terms[0].number = inner_low;
      terms[1].number = inner_high;
    }
  }
  return detail::apply_formula("clamp", detail::kernel::Formula::clamp, terms);
}

/// For one bound: clamp(x, {.min = 0}).
template <class P, class D>
Activation<P, D> clamp(const Activation<P, D>& x, const ClampOptions& options) {
  return clamp(x, options.min, options.max);
}

/// x where the condition is not 0, and y elsewhere. What is not chosen may be anything, and gets a gradient of 0. x and
/// y may be numbers. One that would overflow the compute type, as -1e9 does fp16, is an error; give an infinity if that
/// is meant.
template <class P, class D>
Activation<P, D> where(const Activation<P, D>& condition, const detail::Term<detail::Matching<P, D>>& x,
                       const detail::Term<detail::Matching<P, D>>& y) {
  detail::number_grid<typename P::compute>.require_within(x.number, "where");
  detail::number_grid<typename P::compute>.require_within(y.number, "where");
  return detail::apply_formula("where", detail::kernel::Formula::select, std::array{x, y}, &condition);
}

/// A comparison gives 1 where it holds and 0 elsewhere, without a gradient. A plain number is not rounded to 16 bits.
template <class X, class Y>
detail::ResultOf<X, Y> operator<(const X& x, const Y& y) {
  return detail::comparison<detail::ResultOf<X, Y>>("less", detail::kernel::Formula::less, x, y);
}
template <class X, class Y>
detail::ResultOf<X, Y> operator<=(const X& x, const Y& y) {
  return detail::comparison<detail::ResultOf<X, Y>>("less_equal", detail::kernel::Formula::less_equal, x, y);
}
template <class X, class Y>
detail::ResultOf<X, Y> operator>(const X& x, const Y& y) {
  return detail::comparison<detail::ResultOf<X, Y>>("greater", detail::kernel::Formula::less, y, x);
}
template <class X, class Y>
detail::ResultOf<X, Y> operator>=(const X& x, const Y& y) {
  return detail::comparison<detail::ResultOf<X, Y>>("greater_equal", detail::kernel::Formula::less_equal, y, x);
}
template <class X, class Y>
detail::ResultOf<X, Y> operator==(const X& x, const Y& y) {
  return detail::comparison<detail::ResultOf<X, Y>>("equal", detail::kernel::Formula::equal, x, y);
}
template <class X, class Y>
detail::ResultOf<X, Y> operator!=(const X& x, const Y& y) {
  return detail::comparison<detail::ResultOf<X, Y>>("not_equal", detail::kernel::Formula::not_equal, x, y);
}

/// The power, with broadcasting; either operand may be a number.
template <class X, class Y>
detail::ResultOf<X, Y> pow(const X& base, const Y& exponent) {
  using detail::kernel::Formula;
  const detail::Term<detail::ResultOf<X, Y>> power(exponent);
  return detail::pointwise<detail::ResultOf<X, Y>>("pow", power.number == 2 ? Formula::square : Formula::power, base,
                                                   power);
}

/// 1 / sqrt(x), rounded once.
template <class P, class D>
Activation<P, D> rsqrt(const Activation<P, D>& x) {
  return detail::pointwise<Activation<P, D>>("rsqrt", detail::kernel::Formula::rsqrt, x, 0);
}

/// The sine of each element, in radians.
template <class P, class D>
Activation<P, D> sin(const Activation<P, D>& x) {
  return detail::pointwise<Activation<P, D>>("sin", detail::kernel::Formula::sin, x, 0);
}

/// The cosine of each element, in radians.
template <class P, class D>
Activation<P, D> cos(const Activation<P, D>& x) {
  return detail::pointwise<Activation<P, D>>("cos", detail::kernel::Formula::cos, x, 0);
}

}  // namespace halfstep
