#pragma once

#include <halfstep/backend/kernel_list.hpp>
#include <halfstep/cuda/attention_bias.cuh>
#include <halfstep/cuda/batch_norm.cuh>
#include <halfstep/cuda/column_sums.cuh>
#include <halfstep/cuda/convolution.cuh>
#include <halfstep/cuda/cross_entropy.cuh>
#include <halfstep/cuda/depthwise.cuh>
#include <halfstep/cuda/gemm.cuh>
#include <halfstep/cuda/layer_norm.cuh>
#include <halfstep/cuda/relative_attention.cuh>
#include <halfstep/cuda/scatter.cuh>
#include <halfstep/cuda/transfers.cuh>

namespace halfstep::detail::cuda {

// `used` keeps an instance for the files that only declare it.
template <class Kernel>
__attribute__((used)) void Backend::run(const Kernel& kernel) {
  const DeviceScope scope(options.device_index);
  if constexpr (!std::is_same_v<Kernel, kernel::Transfers>) before_kernel();
  execute(*this, kernel);
}

// backend.hpp names this instance before it has that attribute, so it would be lost wherever its calls are inlined.
[[gnu::used]] inline const auto kept_instance = &Backend::run<kernel::Transfers>;

}  // namespace halfstep::detail::cuda
