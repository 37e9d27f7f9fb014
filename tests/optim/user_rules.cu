// What only nvcc can compile of a user's code: an optimizer and a scaler, which must give the bits of the library's own
// in the Trainer's graphs, and a kernel on CUDA's own type.
#include <cuda_fp16.h>
#include <halfstep/cuda.cuh>

#include <iostream>

namespace hs = halfstep;

// With powers of two as factors, fusing a multiplication changes no bit.
struct Momentum {
  float lr = 0;

  HALFSTEP_HOST_DEVICE void prepare(const hs::UpdateStep& step) { lr = static_cast<float>(step.lr); }
  HALFSTEP_HOST_DEVICE void operator()(float& weight, float gradient, float& momentum) const {
    momentum = momentum / 2 + gradient;
    weight -= lr * momentum;
  }
};

struct Dynamic {
  int good_steps = 0;

  HALFSTEP_HOST_DEVICE double operator()(double scale, bool overflow) {
    good_steps = overflow ? 0 : good_steps + 1;
    return overflow ? scale / 2 : good_steps % 2 == 0 ? scale * 2 : scale;
  }
};

constexpr hs::Index size = 8192, steps = 8;  // Two tasks, and a mean that divides by a power of two.

struct Targets {
  hs::Index size() const { return 1; }
  std::vector<float> batch(std::span<const hs::Index> /*rows*/) const {
    std::vector<float> values;
    for (hs::Index i = 0; i < ::size; ++i) values.push_back(static_cast<float>(i % 29));
    return values;
  }
};

struct Outcome {
  std::vector<float> weights;
  double scale;
  hs::Index updates;
  bool operator==(const Outcome&) const = default;
};

template <class P>
Outcome train(bool custom) {
  const hs::Context<hs::Cuda> context({.seed = 1, .separate_allocations = true});
  hs::Parameter<P, hs::Cuda> weights({1, size});
  context.initialize(weights);
  const auto fit = [&](hs::Optimizer&& optimizer, hs::Scaler&& scaler) {
    hs::Trainer(context, optimizer, scaler, {.epochs = steps, .batch = 1})
        .fit(Targets{}, [&](const std::vector<float>& y) { return hs::mean_squared_error(weights.use(context), y); });
    return Outcome{weights.values(), scaler.scale(), optimizer.updates()};
  };
  return custom ? fit(hs::CustomOptimizer("Mine", weights, Momentum{}, {.lr = 16}),
                      hs::CustomScaler(context, Dynamic{}, {.scale = 0x1p24}))
                : fit(hs::Sgd(weights, {.lr = 16, .momentum = 0.5}),
                      hs::DynamicScaler({.scale = 0x1p24, .growth_interval = 2}));
}

template <class P>
bool agrees(bool overflows) {
  const Outcome theirs = train<P>(true), ours = train<P>(false);
  std::cout << hs::precision_name<P>() << ": " << theirs.updates << " updates and a weight of " << theirs.weights[1]
            << ", against " << ours.updates << " and " << ours.weights[1] << '\n';
  return theirs == ours && ours.weights[1] > 0 && (ours.updates < steps) == overflows;
}

__global__ void count_up(__half* out) { out[threadIdx.x] = __float2half(static_cast<float>(threadIdx.x)); }

bool launches() {
  const hs::Context<hs::Cuda> context;
  const auto produce = [&](unsigned threads) {
    return context.produce<__half>({threads},
                                   [&](__half* out, cudaStream_t stream) { count_up<<<1, threads, 0, stream>>>(out); });
  };
  try {
    produce(2048);  // More than a block may have.
    return false;
  } catch (const hs::Error& error) {
    std::cout << error.what() << '\n';
  }
  const auto made = produce(3);
  return context.view(reinterpret_cast<const __half*>(made.data()), {3}).to_vector<float>() ==
         std::vector<float>{0, 1, 2};
}

int main() {
  if (int count = 0; cudaGetDeviceCount(&count) != cudaSuccess || count == 0) {
    std::cout << "SKIPPED: there is no GPU\n";
    return 77;
  }
  using Fp16 = hs::Precision<hs::half, float>;
  using PureBf16 = hs::Precision<hs::bfloat16, hs::bfloat16>;
  return agrees<Fp16>(true) && agrees<PureBf16>(false) && launches() ? 0 : 1;
}
