// A model and its training loop, written by hand. The task: which of ten blurred templates is this?
#include <halfstep/halfstep.hpp>

#include <iostream>
#include <random>

namespace hs = halfstep;

// A model is a struct of layers, a forward pass, and a `visit` that names the layers.
template <class P, class D = hs::Cpu>
struct Net {
  hs::Linear<P, D> hidden{784, 256};
  hs::LayerNorm<P, D> norm{256};
  hs::Linear<P, D> output{256, 10};

  auto operator()(const hs::Activation<P, D>& x) const { return output(hs::gelu(norm(hidden(x)))); }
  void visit(auto&& f) { f("hidden", hidden), f("norm", norm), f("output", output); }
};

struct Batch {
  hs::HostTensor<float> x{{64, 784}};
  std::vector<int> y;
};

Batch draw_batch(std::mt19937& random) {
  Batch batch;
  std::normal_distribution<float> noise;
  for (int row = 0; row < 64; ++row) {
    const int label = batch.y.emplace_back(random() % 10);
    for (int pixel = 0; pixel < 784; ++pixel)
      batch.x.values.push_back(noise(random) + (pixel % 10 == label ? 0.7F : 0));
  }
  return batch;
}

int main() {
  using P = hs::Precision<hs::half, float>;  // The only line that differs between fp32, fp16 and bf16.
  hs::Context<hs::Cpu> context({.seed = 1});
  Net<P> net;
  context.initialize(net);
  hs::AdamW optimizer(net, {.lr = 1e-3});
  hs::LossScaler<P> scaler;  // Dynamic for half; does not scale float or bfloat16.
  std::cout << context.description() << ", " << hs::precision_name<P>() << '\n';

  std::mt19937 random(1);
  for (int step = 1; step <= 100; ++step) {
    const auto [x, y] = draw_batch(random);
    scaler.backward(hs::cross_entropy(net(context.input<P>(x)), y));
    const hs::StepResult result = scaler.step(optimizer);  // Unscale, check, clip, then update or skip.
    if (step % 20 == 0)
      std::cout << "step " << step << ": loss " << result.loss() << ", scale " << result.scale() << '\n';
  }

  const auto mode = context.evaluation();
  const auto [x, y] = draw_batch(random);
  const double accuracy = hs::accuracy(net(context.input<P>(x)).to_host(), y);
  std::cout << "accuracy on new data: " << accuracy << '\n';
  return accuracy > 0.9 ? 0 : 1;
}
