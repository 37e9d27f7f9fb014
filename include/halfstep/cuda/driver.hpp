#pragma once

#include <cuda.h>
#include <dlfcn.h>

namespace halfstep::detail::cuda {

/// What only the driver can say. A program links only the runtime, so that it starts on a machine without a GPU, and
/// the runtime loads the driver. A stand-in for the runtime loads none, and has neither contexts nor clusters.
struct Driver {
  decltype(&cuDevicePrimaryCtxGetState) context_state = nullptr;
  decltype(&cuGraphKernelNodeGetAttribute) node_attribute = nullptr;

  /// True unless the driver denies it.
  bool has_context(int device) const {
    unsigned flags = 0;
    int active = 1;
    return context_state == nullptr || context_state(device, &flags, &active) != CUDA_SUCCESS || active != 0;
  }

  /// Zeros for a kernel without clusters.
  auto cluster_shape(CUgraphNode kernel) const {
    CUkernelNodeAttrValue value{};
    if (node_attribute != nullptr) node_attribute(kernel, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, &value);
    return value.clusterDim;
  }
};

/// Call it after the runtime has started.
inline Driver& driver() {
  static Driver functions = [] {
    void* const library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (library == nullptr) return Driver{};
    return Driver{.context_state =
                      reinterpret_cast<decltype(Driver::context_state)>(dlsym(library, "cuDevicePrimaryCtxGetState")),
                  .node_attribute = reinterpret_cast<decltype(Driver::node_attribute)>(
                      dlsym(library, "cuGraphKernelNodeGetAttribute"))};
  }();
  return functions;
}

}  // namespace halfstep::detail::cuda
