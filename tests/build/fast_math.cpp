// Built with all of -ffast-math that the headers accept, an overflow must still skip the step.
#include <halfstep/halfstep.hpp>

namespace hs = halfstep;

int main() {
  using P = hs::Precision<hs::half>;
  const hs::Context<hs::Cpu> context;
  hs::Parameter<P> weight({1}, hs::init::constant(1));
  context.initialize(weight);
  hs::Sgd optimizer(weight, {.lr = 0.25});
  hs::LossScaler<P> scaler;
  const auto skips = [&] {
    scaler.backward(hs::mean_loss(weight.use(context)));
    return scaler.step(optimizer).skipped();
  };
  return skips() && !skips() && weight.values()[0] == 0.75F ? 0 : 1;
}
