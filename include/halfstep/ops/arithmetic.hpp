#pragma once

#include <halfstep/ops/broadcast.hpp>
#include <halfstep/ops/unary.hpp>

// Elementwise arithmetic with NumPy's broadcasting. A plain number is never rounded to the compute type.
namespace halfstep {
namespace detail {

template <class P, class D>
void sum_backward(const Backward<P, D>& back, int side, double sign, const Shape& full, const Shape& shape) {
  using T = typename P::compute;
  if (shape.elements() != full.elements()) return back.give(side, sum_to<T, D>(back.gradient, full, shape, sign));
  if (sign > 0) return back.give(side, back.gradient);
  const auto negated = back.allocate(full.elements());
  back.launch(
      kernel::Unary<T>{{negated.size()}, kernel::Function::affine, back.gradient.data(), nullptr, negated.data(), -1});
  back.give(side, negated);
}

template <class P, class D>
Activation<P, D> binary(const char* name, kernel::Operation operation, const Activation<P, D>& a,
                        const Activation<P, D>& b) {
  using T = typename P::compute;
  using A = typename P::accumulator;
  Op<P, D> op(name, a, b);
  const std::array shapes{a.shape(), b.shape()};
  const Shape full = broadcast_shapes(a.shape(), b.shape(), name);
  const Layout layout = common_layout(layout_within(a, full), layout_within(b, full), name);
  const kernel::Walk walk = make_walk(full, strides_of(a.shape(), full), strides_of(b.shape(), full));
  const auto &x = Access::buffer(a), &y = Access::buffer(b);
  const auto out = op.allocate(full.elements());
  op.launch(kernel::Binary<T, T>{walk, operation, x.data(), y.data(), out.data()});

  if (operation == kernel::Operation::add || operation == kernel::Operation::subtract) {
    return op.result(out, full, layout, [=](auto& back) {
      if (back.wants(0)) sum_backward(back, 0, 1, full, shapes[0]);
      if (back.wants(1)) sum_backward(back, 1, operation == kernel::Operation::add ? 1 : -1, full, shapes[1]);
    });
  }
  return op.result(out, full, layout, [=](auto& back) {
    for (int side = 0; side < 2; ++side) {
      if (!back.wants(side)) continue;
      const auto products = [&]<class Out>(Buffer<Out> result) {
        back.launch(
            kernel::Binary<T, Out>{walk, operation, x.data(), y.data(), result.data(), back.gradient.data(), side});
        return result;
      };
      const Index size = full.elements();
      back.give(side, shapes[side].elements() == size
                          ? products(back.allocate(size))
                          : sum_to<T, D>(products(Buffer<A>(back.runtime, size)), full, shapes[side]));
    }
  });
}

}  // namespace detail

/// The arithmetic operators broadcast as in NumPy, and either operand may be a plain number.
template <class P, class D>
Activation<P, D> operator+(const Activation<P, D>& a, const detail::Matching<P, D>& b) {
  return detail::binary("add", detail::kernel::Operation::add, a, b);
}
template <class P, class D>
Activation<P, D> operator-(const Activation<P, D>& a, const detail::Matching<P, D>& b) {
  return detail::binary("subtract", detail::kernel::Operation::subtract, a, b);
}
template <class P, class D>
Activation<P, D> operator*(const Activation<P, D>& a, const detail::Matching<P, D>& b) {
  return detail::binary("multiply", detail::kernel::Operation::multiply, a, b);
}
template <class P, class D>
Activation<P, D> operator/(const Activation<P, D>& a, const detail::Matching<P, D>& b) {
  return detail::binary("divide", detail::kernel::Operation::divide, a, b);
}

template <class P, class D>
Activation<P, D> operator+(const Activation<P, D>& x, double b) {
  return detail::unary("add", detail::kernel::Function::affine, x, 1, b);
}
template <class P, class D>
Activation<P, D> operator*(const Activation<P, D>& x, double a) {
  return detail::unary("multiply", detail::kernel::Function::affine, x, a);
}
template <class P, class D>
Activation<P, D> operator-(double b, const Activation<P, D>& x) {
  return detail::unary("subtract", detail::kernel::Function::affine, x, -1, b);
}
template <class P, class D>
Activation<P, D> operator/(double a, const Activation<P, D>& x) {
  return detail::unary("divide", detail::kernel::Function::reciprocal, x, a);
}
template <class P, class D>
Activation<P, D> operator+(double b, const Activation<P, D>& x) {
  return x + b;
}
template <class P, class D>
Activation<P, D> operator*(double a, const Activation<P, D>& x) {
  return x * a;
}
template <class P, class D>
Activation<P, D> operator-(const Activation<P, D>& x, double b) {
  return x + -b;
}
template <class P, class D>
Activation<P, D> operator/(const Activation<P, D>& x, double a) {
  return x * (1 / a);
}
template <class P, class D>
Activation<P, D> operator-(const Activation<P, D>& x) {
  return x * -1.0;
}

/// `x += y` is `x = x + y`. No values change in place, so copies of x and the backward pass keep the old ones.
template <class P, class D, class Other>
Activation<P, D>& operator+=(Activation<P, D>& x, const Other& y) {
  x = x + y;
  return x;
}
template <class P, class D, class Other>
Activation<P, D>& operator-=(Activation<P, D>& x, const Other& y) {
  x = x - y;
  return x;
}
template <class P, class D, class Other>
Activation<P, D>& operator*=(Activation<P, D>& x, const Other& y) {
  x = x * y;
  return x;
}
template <class P, class D, class Other>
Activation<P, D>& operator/=(Activation<P, D>& x, const Other& y) {
  x = x / y;
  return x;
}

}  // namespace halfstep
