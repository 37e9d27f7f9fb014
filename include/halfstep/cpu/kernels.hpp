#pragma once

#include <halfstep/backend/kernel_list.hpp>
#include <halfstep/cpu/backend.hpp>

// nvcc's pass for the GPU has no use for these, and rejects their vector types.
#ifndef __CUDA_ARCH__
#ifdef __NVCC__
#pragma nv_diagnostic push
#pragma nv_diag_suppress 1675  // nvcc does not know `#pragma GCC unroll`, but passes it on.
#endif
#include <halfstep/cpu/attention.hpp>
#include <halfstep/cpu/gemm.hpp>
#include <halfstep/cpu/integer_gemm.hpp>
#include <halfstep/cpu/relative_attention.hpp>
#include <halfstep/cpu/turn_weights.hpp>
#ifdef __NVCC__
#pragma nv_diagnostic pop
#endif

namespace halfstep::detail::cpu {
inline namespace HALFSTEP_ISA {

/// Runs a kernel that brings its own body.
template <class Kernel>
void execute(Backend& backend, const Kernel& kernel) {
  const Index tasks = kernel.tasks();
  if (tasks == 0) return;
  // Threads take long runs of tasks, which the hardware prefetches well, and small kernels stay on one thread.
  constexpr Index fewest_elements = 16384;
  const Index grain = std::max(ceil_div(fewest_elements, kernel.task_size() + 16), tasks / (16 * backend.threads()));
  backend.parallel_for(ceil_div(tasks, grain), [&](Index group, int /*worker*/) {
    run_tasks(kernel, group * grain, least(tasks, (group + 1) * grain));
  });
}

// `used` keeps an instance for the files that only declare it.
template <class Kernel>
[[gnu::used]] void Backend::run(const Kernel& kernel) {
  execute(*this, kernel);
}

}  // namespace HALFSTEP_ISA
}  // namespace halfstep::detail::cpu
#endif
