#pragma once

#include <halfstep/cuda/driver.hpp>
#include <halfstep/tensor/error.hpp>

#include <cuda_runtime_api.h>

#include <memory>
#include <type_traits>

// Calls into the CUDA runtime: their errors, the GPU that they act on, and who frees what they make.
namespace halfstep::detail::cuda {

inline void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Otherwise the next launch would report it again.
  fail("CUDA: cannot ", action, ": ", cudaGetErrorString(status));
}

/// Makes a GPU current for a while, and leaves the caller's choice as it was. A thread that has chosen none is on GPU
/// 0. Going back there would make a context on it, of hundreds of megabytes, for each rank of a machine.
class DeviceScope {
 public:
  explicit DeviceScope(int device) : device_(device) {
    check(cudaGetDevice(&previous_), "find the current GPU");
    if (previous_ != device_) check(cudaSetDevice(device_), "select the GPU");
  }
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope() {
    if (previous_ != device_ && driver().has_context(previous_)) cudaSetDevice(previous_);
  }

 private:
  int device_, previous_ = 0;
};

template <class Handle>
using Shared = std::shared_ptr<std::remove_pointer_t<Handle>>;

inline Shared<cudaStream_t> make_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
  return {stream, cudaStreamDestroy};
}

inline Shared<cudaEvent_t> make_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "create an event");
  return {event, cudaEventDestroy};
}

/// Waits only if the copy that this event follows is still to end.
inline void await_upload(cudaEvent_t sent) {
  if (cudaEventQuery(sent) == cudaSuccess) return;
  cudaGetLastError();
  check(cudaEventSynchronize(sent), "finish an upload");
}

inline std::shared_ptr<void> device_memory(std::size_t bytes, const char* action) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes), action);
  return {memory, cudaFree};
}

/// Kernels can use it too.
inline std::shared_ptr<void> pinned_memory(std::size_t bytes) {
  void* memory = nullptr;
  check(cudaHostAlloc(&memory, bytes, cudaHostAllocMapped), "allocate pinned memory");
  return {memory, cudaFreeHost};
}

}  // namespace halfstep::detail::cuda
