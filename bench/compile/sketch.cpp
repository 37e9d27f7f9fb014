// The model and loop of docs/guide_model.md, for times.py to compile.
#include <halfstep/halfstep.hpp>

namespace hs = halfstep;

#ifndef HALFSTEP_BENCH_TYPE
#define HALFSTEP_BENCH_TYPE hs::half
#endif

template <class P, class D = hs::Cpu>
struct Net {
  hs::Linear<P, D> hidden{784, 256};
  hs::LayerNorm<P, D> norm{256};
  hs::Linear<P, D> output{256, 10};

  auto operator()(const hs::Activation<P, D>& x) const { return output(hs::gelu(norm(hidden(x)))); }
  void visit(auto&& f) { f("hidden", hidden), f("norm", norm), f("output", output); }
};

int main() {
  using P = hs::Precision<HALFSTEP_BENCH_TYPE>;
  const hs::Context<hs::Cpu> context({.seed = 1});
  Net<P> net;
  context.initialize(net);
  hs::AdamW optimizer(net, {.lr = 1e-3});
  hs::LossScaler<P> scaler;

  const hs::HostTensor<float> x{{2, 784}, std::vector<float>(1568, 1)};
  const std::vector<int> y{3, 3};
  for (int step = 0; step < 10; ++step) {
    scaler.backward(hs::cross_entropy(net(context.input<P>(x)), y));
    scaler.step(optimizer);
  }
}
