// Both back ends, CUDA's own half type and a user's kernel in one file under nvcc.
#include <cuda_fp16.h>
#include <halfstep/cuda.cuh>

#include <iostream>

namespace hs = halfstep;
using P = hs::Precision<__half, float>;

struct Hypotenuse {
  HALFSTEP_HOST_DEVICE float operator()(float a, float b) const { return sqrtf(a * a + b * b); }
};

template <class D>
bool works(const hs::ContextOptions& options) {
  const hs::Context<D> context(options);
  hs::Linear<P, D> layer(2, 1, {.initializer = hs::init::constant(0.125)});
  context.initialize(layer);
  hs::Sgd optimizer(layer, {.lr = 1});
  hs::NoScaler scaler;
  try {
    hs::map(Hypotenuse{}, layer.weight.use(context), layer.weight.use(context));
    return false;  // It would have cut the gradient in silence.
  } catch (const hs::Error&) {
  }
  const auto x =
      hs::map(Hypotenuse{}, context.template input<P>({300, 5}, {2}), context.template input<P>({400, 12}, {2}));
  scaler.backward(hs::mean_loss(layer(x)));
  return scaler.step(optimizer).loss() == 64.125 && layer.weight.values() == std::vector{-499.875F, -12.875F};
}

int main() {
  cudaStream_t stream = nullptr;
  if (cudaStreamCreate(&stream) != cudaSuccess) {
    std::cout << "SKIPPED: there is no GPU\n";
    return 77;
  }
  const bool same_bits = __half_as_ushort(__float2half(0.1F)) == hs::half(0.1F).bits();
  return same_bits && works<hs::Cpu>({}) && works<hs::Cuda>({.stream = stream}) ? 0 : 1;
}
