// An op with CUDA kernels of your own. The library's kernels are compiled elsewhere, so this file builds quickly.
#include <halfstep/cuda.hpp>

#include <cmath>
#include <iostream>

namespace hs = halfstep;
using P = hs::Precision<hs::half, float>;
using T = P::compute;
using Activation = hs::Activation<P, hs::Cuda>;

// Running sums along each row, a thread to a row. Backwards, they are their own gradient.
__global__ void sum_along_rows(const T* x, T* out, hs::Index rows, hs::Index width, bool backwards) {
  const hs::Index row = hs::Index{blockIdx.x} * blockDim.x + threadIdx.x;
  float sum = 0;
  for (hs::Index i = 0; row < rows && i < width; ++i) {
    const hs::Index at = row * width + (backwards ? width - 1 - i : i);
    sum += static_cast<float>(x[at]);
    out[at] = T(sum);
  }
}

// `produce` takes the result's memory from the context, and gives the stream to launch on.
Activation launch(const Activation& x, bool backwards) {
  const hs::Context<hs::Cuda> context = x.context();
  return context.input<P>(context.produce<T>(x.shape(), [&](T* out, cudaStream_t stream) {
    const hs::Index width = x.shape()[-1], rows = x.shape().elements() / width;
    const auto blocks = static_cast<unsigned>((rows + 127) / 128);
    sum_along_rows<<<blocks, 128, 0, stream>>>(x.tensor().data(), out, rows, width, backwards);
  }));
}

Activation running_sum(const Activation& input) {
  return hs::custom_op(
      "running_sum", [](const Activation& x) { return launch(x, false); },
      [](const Activation& gradient, const Activation& /*x*/) { return launch(gradient, true); }, input);
}

// One example: the running sums that the weights should have.
struct Target {
  hs::Index size() const { return 1; }
  std::vector<float> batch(std::span<const hs::Index> /*rows*/) const { return {1, 3, 6, 10}; }
};

int main() {
  if (int count = 0; cudaGetDeviceCount(&count) != cudaSuccess || count == 0) {
    std::cout << "SKIPPED: there is no GPU\n";
    return 77;
  }
  const hs::Context<hs::Cuda> context;
  hs::Parameter<P, hs::Cuda> weights({1, 4});
  context.initialize(weights);
  hs::Sgd optimizer(weights, {.lr = 0.3, .momentum = 0.7});
  hs::LossScaler<P> scaler;

  // The Trainer plans the op's memory, and replays its kernels in each step's graph.
  hs::Trainer trainer(context, optimizer, scaler, {.epochs = 50, .batch = 1});
  trainer.fit(Target{}, [&](const std::vector<float>& sums) {
    return hs::mean_squared_error(running_sum(weights.use(context)), sums);
  });

  float expected = 0, error = 0;
  for (const float weight : weights.values()) error += std::pow(weight - ++expected, 2.0F);
  std::cout << "the weights are within " << std::sqrt(error) << " of 1, 2, 3 and 4\n";
  return std::sqrt(error) < 0x1p-7 ? 0 : 1;  // One step of fp16, at the largest sum.
}
