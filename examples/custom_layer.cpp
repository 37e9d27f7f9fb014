// A layer of your own from existing ops, an op with its own backward, and the check that they are right.
#include <halfstep/halfstep.hpp>

#include <cmath>
#include <iostream>

namespace hs = halfstep;

// A new op: softsign, x / (1 + |x|). `map` makes one kernel of a function, which gets floats whatever the policy.
struct Softsign {
  template <class T>
  HALFSTEP_HOST_DEVICE T operator()(T x) const {
    return x / (1 + std::abs(x));
  }
};
struct SoftsignBackward {
  template <class T>
  HALFSTEP_HOST_DEVICE T operator()(T gradient, T x) const {
    return gradient / ((1 + std::abs(x)) * (1 + std::abs(x)));
  }
};

template <class P, class D>
hs::Activation<P, D> softsign(const hs::Activation<P, D>& input) {
  return hs::custom_op(
      "softsign", [](const auto& x) { return hs::map(Softsign{}, x); },
      [](const auto& gradient, const auto& x) { return hs::map(SoftsignBackward{}, gradient, x); }, input);
}

// A new layer: a gated linear unit with a learned scale. Made of ops, it needs no backward.
template <class P, class D = hs::Cpu>
struct GatedUnit {
  hs::Linear<P, D> value, gate;
  hs::Parameter<P, D> scale;

  GatedUnit(hs::Index inputs, hs::Index outputs)
      : value(inputs, outputs), gate(inputs, outputs), scale({outputs}, hs::init::constant(1)) {}

  auto operator()(const hs::Activation<P, D>& x) const { return value(x) * softsign(gate(x)) * scale.use(x.context()); }
  void visit(auto&& f) { f("value", value), f("gate", gate), f("scale", scale); }
};

// Exclusive or, which no linear layer can learn.
template <class P>
hs::Loss<> loss_of(const GatedUnit<P>& unit, const hs::Context<>& context) {
  return hs::cross_entropy(unit(context.input<P>({-1, -1, -1, 1, 1, -1, 1, 1}, {4, 2})), {0, 1, 1, 0});
}

int main() {
  const hs::Context<hs::Cpu> context({.seed = 1});

  // The same layer in double, against numerical derivatives.
  GatedUnit<hs::Precision<double>> exact(2, 2);
  context.initialize(exact);
  const hs::GradientCheck check = hs::check_gradients(context, exact, [&] { return loss_of(exact, context); });
  std::cout << "largest gradient error: " << check.error << ", in " << check.parameter << '\n';

  using P = hs::Precision<hs::bfloat16, float>;
  GatedUnit<P> unit(2, 2);
  context.initialize(unit);
  hs::AdamW optimizer(unit, {.lr = 0.05});
  hs::LossScaler<P> scaler;
  for (int step = 0; step < 100; ++step) {
    scaler.backward(loss_of(unit, context));
    scaler.step(optimizer);
  }
  const double loss = loss_of(unit, context).value();
  std::cout << "loss after training in bf16: " << loss << '\n';
  return check.passed && loss < 0.01 ? 0 : 1;
}
