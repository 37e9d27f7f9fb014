#pragma once

#include <halfstep/backend/runtime.hpp>

#include <cuda_runtime_api.h>

#include <algorithm>
#include <memory>
#include <string>

namespace halfstep::detail::cuda {

inline void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Otherwise the next launch would report it again.
  fail("CUDA: cannot ", action, ": ", cudaGetErrorString(status));
}

/// Makes a GPU current for a while, and leaves the caller's choice as it was.
class DeviceScope {
 public:
  explicit DeviceScope(int device) : device_(device) {
    check(cudaGetDevice(&previous_), "find the current GPU");
    if (previous_ != device_) check(cudaSetDevice(device_), "select the GPU");
  }
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope() {
    if (previous_ != device_) cudaSetDevice(previous_);
  }

 private:
  int device_, previous_ = 0;
};

/// One GPU and one stream. Everything is queued on it in order, so memory can be reused as soon as the host frees it.
/// The kernels are defined in cuda/kernels.cuh.
class Backend final : public Runtime {
 public:
  explicit Backend(const ContextOptions& settings)
      : Runtime(settings, Index{2} << 20), stream_(static_cast<cudaStream_t>(settings.stream)) {
    int count = 0;
    const cudaError_t status = cudaGetDeviceCount(&count);
    if (status != cudaSuccess) cudaGetLastError();
    require(status == cudaSuccess && count > 0, "CUDA was asked for, but no GPU is usable: ",
            status == cudaSuccess ? "none is visible" : cudaGetErrorString(status));
    require(options.device_index >= 0 && options.device_index < count, "CUDA: there is no GPU ", options.device_index,
            " among the ", count, " visible");
    const DeviceScope scope(options.device_index);
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, options.device_index), "read the GPU's properties");
    name_ = properties.name;
    capability_ = 10 * properties.major + properties.minor;
    if (stream_ == nullptr) {
      check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "create a stream");
      own_stream_ = {stream_, [](cudaStream_t stream) { cudaStreamDestroy(stream); }};
    }
    void* flag = nullptr;
    check(cudaHostAlloc(&flag, sizeof(Fault), cudaHostAllocMapped), "allocate pinned memory");
    fault_ = {static_cast<Fault*>(flag), [](Fault* memory) { cudaFreeHost(memory); }};
    *fault_ = Fault::none;
  }

  ~Backend() override { cudaStreamSynchronize(stream_); }

  template <class Kernel>
  void run(const Kernel& kernel);

  cudaStream_t stream() const { return stream_; }
  int capability() const { return capability_; }

  /// The runtime copies pageable memory aside before it returns, so the source may be freed at once.
  void upload(void* to, const void* from, Index bytes) override {
    const DeviceScope scope(options.device_index);
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, stream_), "copy to the GPU");
  }
  void copy(void* to, const void* from, Index bytes) override {
    const DeviceScope scope(options.device_index);
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, stream_), "copy on the GPU");
  }
  void zero(void* to, Index bytes) override {
    const DeviceScope scope(options.device_index);
    check(cudaMemsetAsync(to, 0, bytes, stream_), "clear memory");
  }
  void synchronize() override { check(cudaStreamSynchronize(stream_), "finish the queued work"); }
  volatile Fault* fault() override { return fault_.get(); }
  MemoryAround memory_around() const override {
    const DeviceScope scope(options.device_index);
    std::size_t free = 0, total = 0;
    check(cudaMemGetInfo(&free, &total), "read the GPU's free memory");
    // The runtime does not say what other processes hold, so anything beyond a large CUDA context is taken for theirs.
    // The growth is for kernels, which the driver loads when they are first used.
    return {std::clamp<Index>(static_cast<Index>(total - free) - arena_bytes(), 0, Index{768} << 20), Index{128} << 20,
            static_cast<Index>(free)};
  }
  std::string description() const override {
    return message("cuda:", options.device_index, ", ", name_, ", compute capability ", capability_ / 10, ".",
                   capability_ % 10);
  }

  /// Made by the first product, so that this header does without cuBLASLt's.
  std::shared_ptr<void> blas;

 private:
  void download(void* to, const void* from, Index bytes) override {
    const DeviceScope scope(options.device_index);
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, stream_), "copy from the GPU");
    synchronize();
  }

  std::shared_ptr<void> reserve(Index bytes) override {
    const DeviceScope scope(options.device_index);
    void* memory = nullptr;
    const cudaError_t status = cudaMalloc(&memory, bytes);
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();
      fail("out of GPU memory: ", bytes >> 20, " MiB more were needed, with ", arena.use().reserved_bytes >> 20,
           " MiB in use");
    }
    check(status, "allocate memory");
    return {memory, [](void* data) { cudaFree(data); }};  // It waits for the kernels that still use the memory.
  }

  cudaStream_t stream_;
  std::shared_ptr<void> own_stream_;
  std::shared_ptr<Fault> fault_;
  std::string name_;
  int capability_ = 0;
};

}  // namespace halfstep::detail::cuda
