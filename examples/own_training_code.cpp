// Your arrays and your kernels, with only the number type, the scaler and the optimizer from halfstep.
#include <halfstep/halfstep.hpp>

#include <array>
#include <cmath>
#include <iostream>

namespace hs = halfstep;
using P = hs::Precision<hs::half, float>;
using Halves = std::array<hs::half, 2>;

// Your code: it fits a line to y = 3x - 2, and keeps weights and gradients in fp16.
// On a GPU this would be a kernel, which reads `*scale` there, so that the host never waits.
void my_backward(const Halves& line, const double* scale, Halves& gradient) {
  float sums[2] = {};
  for (const float x : {-1.0F, 0.0F, 1.0F, 2.0F}) {
    const float error = static_cast<float>(line[0]) * x + static_cast<float>(line[1]) - (3 * x - 2);
    const float upstream = 2 * error / 4 * static_cast<float>(*scale);  // Of the mean loss, times the scale.
    sums[0] += upstream * x, sums[1] += upstream;
  }
  gradient = {hs::half(sums[0]), hs::half(sums[1])};
}

int main() {
  std::array<float, 2> weights{};
  Halves line{}, gradient{};

  // For a GPU: hs::Context<hs::Cuda> context({.stream = your_stream}), and device pointers.
  const hs::Context<hs::Cpu> context({.threads = 1});
  // One tensor. For several, give the optimizer a std::vector of views, or a struct whose `visit` names them.
  hs::ParameterView<P> view(
      context, {2}, {.weights = weights.data(), .compute_weights = line.data(), .compute_gradient = gradient.data()});
  hs::AdamW optimizer(view, {.lr = 0.1, .weight_decay = 0, .clip_norm = 1, .schedule = {0, 300, hs::Decay::cosine}});
  hs::LossScaler<P> scaler;

  constexpr int steps = 300;
  for (int step = 0; step < steps; ++step) {
    scaler.backward(context, view, [&](const double* scale) { my_backward(line, scale, gradient); });
    scaler.step(optimizer);  // Unscale, check, clip, then update `weights` and `line`, or skip.
  }

  // The first gradients overflowed fp16, so those steps were skipped, and the scale fell.
  const hs::Index skipped = steps - optimizer.updates();
  std::cout << "y = " << weights[0] << " x + " << weights[1] << ", after " << skipped << " skipped steps\n";
  // fp16 has steps of 2^-9 here.
  return std::abs(weights[0] - 3) < 0x1p-9 && std::abs(weights[1] + 2) < 0x1p-9 && skipped > 0 ? 0 : 1;
}
