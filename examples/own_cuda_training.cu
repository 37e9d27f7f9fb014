// own_training_code.cpp on a GPU: your device memory, your kernel and your stream. No step waits for the device.
#include <cuda_fp16.h>
#include <halfstep/cuda.hpp>

#include <cmath>
#include <iostream>

namespace hs = halfstep;
using P = hs::Precision<__half, float>;

struct Arrays {
  float weights[2], gradient[2];
  __half line[2];
};

// Your code: it fits a line to y = 3x - 2, with a thread for each of the two weights.
__global__ void my_backward(Arrays* arrays, const double* scale) {
  float sum = 0;
  for (float x = -1; x <= 2; ++x) {
    const float error = __half2float(arrays->line[0]) * x + __half2float(arrays->line[1]) - (3 * x - 2);
    const __half upstream = __float2half(2 * error / 4 * static_cast<float>(*scale));  // It can overflow.
    sum += __half2float(upstream) * (threadIdx.x == 0 ? x : 1);
  }
  arrays->gradient[threadIdx.x] = sum;
}

// Returns how many steps were skipped.
hs::Index train(Arrays* arrays, cudaStream_t my_stream) {
  const hs::Context<hs::Cuda> context({.stream = my_stream});
  auto* line = reinterpret_cast<hs::half*>(arrays->line);  // The two types have the same bits.
  hs::ParameterView<P, hs::Cuda> view(
      context, {2}, {.weights = arrays->weights, .gradient = arrays->gradient, .compute_weights = line});
  hs::Sgd optimizer(view, {.lr = 0.3});
  hs::LossScaler<P> scaler;

  constexpr int steps = 50;
  for (int step = 0; step < steps; ++step) {
    scaler.backward(context, view,
                    [&](const double* scale, cudaStream_t stream) { my_backward<<<1, 2, 0, stream>>>(arrays, scale); });
    scaler.step(optimizer);
  }
  return steps - optimizer.updates();
}

int main() {
  cudaStream_t stream = nullptr;
  if (cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) != cudaSuccess) {
    std::cout << "SKIPPED: there is no GPU\n";
    return 77;
  }
  Arrays* arrays = nullptr;
  if (cudaMalloc(&arrays, sizeof(Arrays)) != cudaSuccess) return 1;
  cudaMemsetAsync(arrays, 0, sizeof(Arrays), stream);

  const hs::Index skipped = train(arrays, stream);

  Arrays end{};
  cudaMemcpy(&end, arrays, sizeof(Arrays), cudaMemcpyDeviceToHost);
  cudaFree(arrays), cudaStreamDestroy(stream);
  std::cout << "y = " << end.weights[0] << " x + " << end.weights[1] << ", after " << skipped << " skipped steps\n";
  // fp16 has steps of 2^-9 here.
  return std::abs(end.weights[0] - 3) < 0x1p-9 && std::abs(end.weights[1] + 2) < 0x1p-9 && skipped > 0 ? 0 : 1;
}
