#pragma once

#include <halfstep/autograd/op.hpp>
#include <halfstep/backend/kernels/functions.hpp>

namespace halfstep {
namespace detail {

template <class P, class D>
Activation<P, D> unary(const char* name, kernel::Function function, const Activation<P, D>& x, double a = 1,
                       double b = 0) {
  using Kernel = kernel::Unary<typename P::compute>;
  Op<P, D> op(name, x);
  const auto& input = Access::buffer(x);
  const auto out = op.allocate(input.size());
  const auto wide_a = static_cast<typename P::accumulator>(a), wide_b = static_cast<typename P::accumulator>(b);
  op.launch(Kernel{{out.size()}, function, input.data(), nullptr, out.data(), wide_a, wide_b});
  // An affine function's slope does not depend on x, so x need not stay.
  const auto saved = function == kernel::Function::affine ? decltype(out){} : input;
  return op.result(out, x.shape(), layout_of(x), [=](auto& back) {
    const auto dx = back.reuse_gradient();
    const auto* at = saved ? saved.data() : back.gradient.data();
    back.launch(Kernel{{dx.size()}, function, at, back.gradient.data(), dx.data(), wide_a, wide_b});
    back.give(0, dx);
  });
}

template <class To, class D, class From>
Buffer<To> converted(const Buffer<From>& x) {
  if constexpr (std::is_same_v<To, From>) {
    return x;
  } else if constexpr (std::is_same_v<To, float> || std::is_same_v<From, float>) {
    Buffer<To> out(x.memory(), x.size());
    launch<D>(runtime_of(x), kernel::Convert<From, To>{{x.size()}, x.data(), out.data()});
    return out;
  } else {
    return converted<To, D>(converted<float, D>(x));  // Each policy then needs only its own two kernels.
  }
}

}  // namespace detail

/// The differentiable way from one policy to another.
template <class Q, class P, class D>
Activation<Q, D> cast(const Activation<P, D>& x) {
  detail::Op<Q, D> op("cast", x);
  const auto out = detail::converted<typename Q::compute, D>(detail::Access::buffer(x));
  return op.result(out, x.shape(), detail::layout_of(x), [](auto& back) {
    back.template as<P>().give(0, detail::converted<typename P::compute, D>(back.gradient));
  });
}

/// max(x, 0).
template <class P, class D>
Activation<P, D> relu(const Activation<P, D>& x) {
  return detail::unary("relu", detail::kernel::Function::relu, x);
}

/// The exact form, with erf.
template <class P, class D>
Activation<P, D> gelu(const Activation<P, D>& x) {
  return detail::unary("gelu", detail::kernel::Function::gelu, x);
}

/// GELU, approximated with tanh.
template <class P, class D>
Activation<P, D> gelu_tanh(const Activation<P, D>& x) {
  return detail::unary("gelu_tanh", detail::kernel::Function::gelu_tanh, x);
}

/// x * sigmoid(x), also known as swish.
template <class P, class D>
Activation<P, D> silu(const Activation<P, D>& x) {
  return detail::unary("silu", detail::kernel::Function::silu, x);
}

/// The hyperbolic tangent of each element.
template <class P, class D>
Activation<P, D> tanh(const Activation<P, D>& x) {
  return detail::unary("tanh", detail::kernel::Function::tanh, x);
}

/// 1 / (1 + exp(-x)).
template <class P, class D>
Activation<P, D> sigmoid(const Activation<P, D>& x) {
  return detail::unary("sigmoid", detail::kernel::Function::sigmoid, x);
}

/// The exponential of each element.
template <class P, class D>
Activation<P, D> exp(const Activation<P, D>& x) {
  return detail::unary("exp", detail::kernel::Function::exp, x);
}

/// The natural logarithm of each element.
template <class P, class D>
Activation<P, D> log(const Activation<P, D>& x) {
  return detail::unary("log", detail::kernel::Function::log, x);
}

/// The square root of each element.
template <class P, class D>
Activation<P, D> sqrt(const Activation<P, D>& x) {
  return detail::unary("sqrt", detail::kernel::Function::sqrt, x);
}

/// The absolute value of each element.
template <class P, class D>
Activation<P, D> abs(const Activation<P, D>& x) {
  return detail::unary("abs", detail::kernel::Function::abs, x);
}

}  // namespace halfstep
