// A loss scaler of your own. You write how the scale moves; the library scales, checks and skips.
#include <halfstep/halfstep.hpp>

#include <iostream>

namespace hs = halfstep;
using P = hs::Precision<hs::half, float>;

// Forgives a lone overflow: only the second in a row lowers the scale. It runs on the device, so no step waits for it.
struct Forgiving {
  int growth_interval = 1000;
  int good_steps = 0, overflows = 0;

  HALFSTEP_HOST_DEVICE double operator()(double scale, bool overflow) {
    overflows = overflow ? overflows + 1 : 0;
    good_steps = overflow ? 0 : good_steps + 1;
    if (overflow) return overflows >= 2 ? scale / 2 : scale;
    return good_steps % growth_interval == 0 ? scale * 2 : scale;
  }

  // What a checkpoint keeps.
  void visit_state(const hs::State& state) { state("good_steps", good_steps), state("overflows", overflows); }
};

int main() {
  const hs::Context<hs::Cpu> context({.seed = 1});
  hs::Parameter<P> weight({1});
  context.initialize(weight);
  hs::Sgd optimizer(weight, {.lr = 1e-3});

  // It is an hs::Scaler, so a Trainer takes it too.
  hs::CustomScaler scaler(context, Forgiving{.growth_interval = 3}, {.scale = 1024});

  // The gradient is the input, and 100 times 1024 is too much for fp16.
  std::vector<double> scales;
  for (const double input : {1, 100, 1, 100, 100, 100, 1, 1}) {
    scaler.backward(hs::mean_loss(weight.use(context) * input));
    const hs::StepResult result = scaler.step(optimizer);
    scales.push_back(scaler.scale());
    std::cout << (result.skipped() ? "skipped" : "updated") << ", and the scale is " << scales.back() << '\n';
  }
  return scales == std::vector<double>{1024, 1024, 1024, 1024, 512, 512, 512, 1024} ? 0 : 1;
}
