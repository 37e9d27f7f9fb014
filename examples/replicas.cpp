// A hand-written loop on several processes: mpirun -n 4 replicas. Any number of them learns the same curve.
#include <halfstep/halfstep.hpp>
#include <halfstep/mpi.hpp>

#include <cmath>
#include <iostream>

namespace hs = halfstep;
using P = hs::Precision<float>;

struct Net {
  hs::Linear<P> hidden{1, 32, {.activation = hs::Nonlinearity::tanh}};
  hs::Linear<P> output{32, 1};

  auto operator()(const hs::Activation<P>& x) const { return output(hs::dropout(hidden(x), 0.01)); }
  void visit(auto&& f) { f("hidden", hidden), f("output", output); }
};

int main() try {
  const hs::Replicas replicas = hs::mpi_replicas();
  const hs::Context<hs::Cpu> context({.seed = 1, .replicas = replicas});
  Net net;
  context.initialize(net);  // The same seed gives every rank the same weights.
  hs::AdamW optimizer(net, {.lr = 0.02});
  hs::LossScaler<P> scaler;

  constexpr hs::Index batch = 50;
  const auto [first, count] = replicas.share(batch);
  std::vector<double> x, y;
  for (hs::Index i = first; i < first + count; ++i) {
    x.push_back(6.0 * static_cast<double>(i) / batch - 3);
    y.push_back(std::sin(x.back()));
  }

  double loss = 0;
  for (int step = 0; step < 200; ++step) {
    context.begin_micro_batch(first);  // Dropout then treats an example alike on any rank.
    // Given the loss, the step sums gradients while the backward pass still runs. Its result is the whole batch's.
    loss = scaler.step(hs::mean_squared_error(net(context.input<P>(x, {count, 1})), y), optimizer).loss();
  }
  if (replicas.rank() == 0) std::cout << "loss " << loss << " on " << replicas.size() << " ranks\n";
  return loss < 0.02 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 2;
}
