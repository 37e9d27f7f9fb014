// Built once for each instruction set, with TRAIN as the name of its only visible function.
#include <halfstep/halfstep.hpp>

#include <iostream>

namespace hs = halfstep;

// Whatever touches halfstep goes in an unnamed namespace. Elsewhere the linker would take both builds' `Line` for one.
namespace {

using P = hs::Precision<hs::bfloat16>;

struct Line {
  hs::Linear<P> layer{1, 1};
  void visit(auto&& f) { f("layer", layer); }
};

}  // namespace

bool TRAIN() {
  const hs::Context<hs::Cpu> context({.seed = 1});
  Line line;
  context.initialize(line);
  hs::Sgd optimizer(line, {.lr = 0.25});
  hs::LossScaler<P> scaler;
  const std::vector<float> x{-1, 0, 1}, y{-1, 1, 3};
  double loss = 0;
  for (int step = 0; step < 30; ++step) {
    scaler.backward(hs::mean_squared_error(line.layer(context.input<P>(x, {3, 1})), y));
    loss = scaler.step(optimizer).loss();
  }
  std::cout << context.description() << ": loss " << loss << '\n';
  return loss < 0.01;
}
