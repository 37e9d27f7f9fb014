#pragma once

#include <halfstep/backend/runtime.hpp>

#include <type_traits>

// Runs code that the user wrote, in order with the library's kernels.
namespace halfstep::detail {

/// Not a lambda, in which nvcc would instantiate both branches.
template <class Work, class Pointer, class Stream>
void call_on_stream(const Runtime& runtime, const char* op, Work& work, Pointer pointer, Stream stream) {
  if constexpr (std::is_invocable_v<Work&, Pointer, Stream>) {
    work(pointer, stream);
  } else {
    require(runtime.options.stream != nullptr, op,
            ": your function takes no stream, so the context needs yours, but has its own; for the default stream, "
            "give it cudaStreamLegacy");
    work(pointer);
  }
}

/// Calls work(pointer), or on a GPU work(pointer, stream), unless tensors have no values.
template <class D, class Work, class Pointer>
void call_user(Runtime& runtime, [[maybe_unused]] const char* op, Work& work, Pointer pointer) {
  require(!compiles_programs<D>, op, ": ", D::name, " cannot run a kernel of your own; compose it of ops");
  if (runtime.shapes_only()) return;
  if constexpr (is_gpu<D>) {
    auto& backend = static_cast<BackendOf<D>&>(runtime);
    backend.lend_stream([&] { call_on_stream(runtime, op, work, pointer, backend.stream()); });
  } else {
    work(pointer);
  }
}

/// All that a body of scalar code needs of a team of lanes. D keeps instruction sets apart.
template <class D>
struct HostLane {
  static constexpr bool leader() { return true; }

  template <class F>
  static void each(Index count, const F& function) {
    for (Index i = 0; i < count; ++i) function(i);
  }
};

/// Launches a kernel around a user's scalar function. On the CPU, it works beside separately compiled kernels too.
template <class D, class Kernel>
void launch_scalar(Runtime& runtime, const Kernel& kernel) {
#ifndef __CUDACC__
  static_assert(!is_gpu<D>,
                "halfstep: a GPU runs this rule, so use it in a .cu file that includes <halfstep/cuda.cuh>.");
#endif
  if constexpr (is_gpu<D>) {
    launch<D>(runtime, kernel);
  } else if constexpr (compiles_programs<D>) {
    fail("step: ", D::name, " cannot run the rule of a CustomOptimizer or a CustomScaler; use a built-in one");
  } else {
    static_cast<BackendOf<D>&>(runtime).parallel_for(
        kernel.tasks(), [&](Index task, int /*worker*/) { kernel.template run<HostLane<D>>(task); });
  }
}

}  // namespace halfstep::detail
