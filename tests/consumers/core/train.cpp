// Trains a small network on XOR, which no linear model can learn, and fails unless it has learnt it.
#include <halfstep/halfstep.hpp>

#include <iostream>

namespace hs = halfstep;
using P = hs::Precision<hs::bfloat16, float>;

struct Net {
  hs::Linear<P> hidden{2, 16, {.activation = hs::Nonlinearity::tanh}};
  hs::Linear<P> output{16, 2};

  auto operator()(const hs::Activation<P>& x) const { return output(hidden(x)); }
  void visit(auto&& f) { f("hidden", hidden), f("output", output); }
};

int main() {
  const hs::Context<hs::Cpu> context({.seed = 1, .threads = 1});
  Net net;
  context.initialize(net);
  hs::AdamW optimizer(net, {.lr = 0.05});
  hs::LossScaler<P> scaler;

  const hs::HostTensor<float> x{{4, 2}, {0, 0, 0, 1, 1, 0, 1, 1}};
  const std::vector<int> y{0, 1, 1, 0};
  double loss = 0;
  for (int step = 0; step < 100; ++step)
    loss = scaler.step(hs::cross_entropy(net(context.input<P>(x)), y), optimizer).loss();

  std::cout << "the loss fell to " << loss << '\n';
  return loss < 0.05 ? 0 : 1;  // Guessing gives 0.69.
}
