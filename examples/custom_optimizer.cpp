// An optimizer of your own. You write one element's update; the library unscales, clips, schedules and skips.
#include <halfstep/halfstep.hpp>

#include <cmath>
#include <iostream>

namespace hs = halfstep;
using P = hs::Precision<hs::bfloat16, float>;

// Lion (Chen and others, 2023) moves each weight by the sign of a blend of its momentum and gradient.
struct Lion {
  float beta1 = 0.9F, beta2 = 0.99F;
  float lr = 0, weight_decay = 0;

  // Ahead of a tensor's elements. `step.updates` serves a bias correction.
  HALFSTEP_HOST_DEVICE void prepare(const hs::UpdateStep& step) {
    lr = static_cast<float>(step.lr), weight_decay = static_cast<float>(step.weight_decay);
  }

  // Each reference after the gradient is a moment, which starts at 0 and is kept in checkpoints.
  HALFSTEP_HOST_DEVICE void operator()(float& weight, float gradient, float& momentum) const {
    const float blend = beta1 * momentum + (1 - beta1) * gradient;
    weight -= lr * ((blend > 0 ? 1.0F : blend < 0 ? -1.0F : 0.0F) + weight_decay * weight);
    momentum = beta2 * momentum + (1 - beta2) * gradient;
  }
};

int main() {
  const hs::Context<hs::Cpu> context({.seed = 1});
  hs::Linear<P> line(1, 1);
  context.initialize(line);

  // It is an hs::Optimizer, so a Trainer takes it too.
  hs::CustomOptimizer optimizer("Lion", line, Lion{}, {.lr = 0.05, .schedule = {0, 400, hs::Decay::cosine}});
  hs::LossScaler<P> scaler;
  const std::vector<float> x{-1, 0, 1, 2}, y{-5, -2, 1, 4};
  for (int step = 0; step < 400; ++step) {
    scaler.backward(hs::mean_squared_error(line(context.input<P>(x, {4, 1})), y));
    scaler.step(optimizer);
  }

  const float slope = line.weight.values()[0];
  std::cout << "the slope is " << slope << ", and should be 3\n";
  return std::abs(slope - 3) < 0x1p-5 ? 0 : 1;  // One step of bf16, at the largest y.
}
