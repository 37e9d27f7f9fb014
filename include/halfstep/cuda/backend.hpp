#pragma once

#include <halfstep/backend/kernels/transfers.hpp>
#include <halfstep/backend/runtime.hpp>
#include <halfstep/cuda/graph_cache.hpp>
#include <halfstep/cuda/pinned_uploads.hpp>
#include <halfstep/cuda/staging.hpp>

#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace halfstep::detail::cuda {

/// One GPU and one stream. Everything is queued on it in order, so memory can be reused as soon as the host frees it.
/// The kernels are defined in cuda/kernels.cuh.
class Backend final : public Runtime {
 public:
  explicit Backend(const ContextOptions& settings)
      : Runtime(on_own_gpu(settings), Index{2} << 20), stream_(static_cast<cudaStream_t>(settings.stream)) {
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
    if (stream_ == nullptr) own_stream_ = make_stream(), stream_ = own_stream_.get();
    fault_ = std::static_pointer_cast<Fault>(pinned_memory(sizeof(Fault)));
    *fault_ = Fault::none;
    constexpr std::size_t ticket_bytes = ticket_count * sizeof(unsigned);
    tickets_ = std::static_pointer_cast<unsigned>(device_memory(ticket_bytes, "allocate memory"));
    check(cudaMemsetAsync(tickets_.get(), 0, ticket_bytes, stream_), "clear memory");
  }

  ~Backend() override { cudaStreamSynchronize(stream_); }

  template <class Kernel>
  void run(const Kernel& kernel);

  cudaStream_t stream() const { return stream_; }
  int capability() const { return capability_; }

  /// Counters by which a kernel's blocks learn which of them ends last. Each kernel leaves them at 0.
  static constexpr Index ticket_count = Index{1} << 16;
  unsigned* tickets() const { return tickets_.get(); }

  /// The compute capability that the code which this GPU runs for a kernel was written for.
  int code_version(const void* function) {
    int& version = code_versions_[function];
    if (version > 0) return version;
    cudaFuncAttributes code{};
    const cudaError_t status = cudaFuncGetAttributes(&code, function);
    check(status, status == cudaErrorNoKernelImageForDevice || status == cudaErrorInvalidDeviceFunction
                      ? "run on this GPU; build with its CMAKE_CUDA_ARCHITECTURES"
                      : "find a kernel");
    return version = code.ptxVersion;
  }

  /// Takes something that tells the kernel which is being launched from all others.
  void note_kernel(std::uint64_t identity) { capture_->chain = capture_->chain.fork(identity); }

  /// Calls queue(), which adds the user's own work to the stream, after ours.
  template <class Queue>
  void lend_stream(const Queue& queue) {
    const DeviceScope scope(options.device_index);
    before_kernel();
    static char identity = 0;  // One for each function of the user's.
    note_kernel(reinterpret_cast<std::uintptr_t>(&identity));
    queue();
    check(cudaGetLastError(), "launch your kernel");
  }

  /// Where an address lies, unless that is in this GPU's memory.
  std::string other_place(const void* address) const {
    const DeviceScope scope(options.device_index);
    cudaPointerAttributes place{};
    check(cudaPointerGetAttributes(&place, address), "look up an address");
    if (place.type == cudaMemoryTypeManaged) return "";
    if (place.type != cudaMemoryTypeDevice) return "host memory";
    return place.device == options.device_index ? "" : message("memory of GPU ", place.device);
  }

  void begin_graph() override {
    if (stream_ == cudaStreamLegacy) return warn("graphs", "steps run eagerly, since the legacy stream has no graphs.");
    const DeviceScope scope(options.device_index);
    staging_.open();
    check(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeRelaxed), "begin a graph");
    capture_->active = true, capture_->launches = 0, capture_->chain = {};
  }

  void end_graph() override {
    if (!capture_->active) return;
    const DeviceScope scope(options.device_index);
    run_transfers();
    capture_->active = false;
    const auto freed = std::exchange(capture_->freed, {});
    cudaGraph_t graph = nullptr;
    check(cudaStreamEndCapture(stream_, &graph),
          "replay the step as a graph; if the loss calls CUDA itself, turn the Trainer's `graphs` off");
    const Shared<cudaGraph_t> owner(graph, cudaGraphDestroy);
    const RandomKey key = capability_ >= 90 ? with_cluster_shapes(capture_->chain, graph) : capture_->chain;
    cudaGraphExec_t executable = graphs_.executable_for(graph, key.value);
    staging_.send(stream_, [&] { check(cudaGraphLaunch(executable, stream_), "launch a graph"); });
  }

  void next_graph() override {
    if (capture_->active) end_graph(), begin_graph();
  }

  /// Calls queue(), whose work cannot be part of a graph, after the work so far has been submitted.
  template <class Queue>
  void between_graphs(const Queue& queue) {
    const bool was_capturing = capture_->active;
    end_graph();
    queue();
    if (was_capturing) begin_graph();
  }

  /// The source may be freed at once.
  void upload(void* to, const void* from, Index bytes) override {
    const DeviceScope scope(options.device_index);
    if (!capture_->active) return uploads_.send(to, from, bytes, stream_);
    for (Index done = 0, piece = 0; done < bytes; done += piece) {
      if (staging_.room() < bytes - done) staging_.expect(bytes - done), next_graph();
      piece = least(staging_.room(), bytes - done);
      transfer(static_cast<char*>(to) + done, staging_.add(static_cast<const char*>(from) + done, piece), piece);
    }
  }
  void copy(void* to, const void* from, Index bytes) override {
    const DeviceScope scope(options.device_index);
    if (!capture_->active)
      return check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, stream_), "copy on the GPU");
    run_transfers(), transfer(to, from, bytes), run_transfers();
  }
  void zero(void* to, Index bytes) override {
    const DeviceScope scope(options.device_index);
    if (capture_->active) return transfer(to, nullptr, bytes);
    check(cudaMemsetAsync(to, 0, bytes, stream_), "clear memory");
  }
  void synchronize() override {
    end_graph();
    const Group::Waiting waiting(group());
    check(cudaStreamSynchronize(stream_), "finish the queued work");
  }
  volatile Fault* fault() override { return fault_.get(); }
  MemoryAround memory_around() const override {
    const DeviceScope scope(options.device_index);
    std::size_t free = 0, total = 0;
    check(cudaMemGetInfo(&free, &total), "read the GPU's free memory");
    // The runtime does not say what other processes hold, so anything beyond a large CUDA context is taken for theirs.
    // The growth is for kernels, which the driver loads when they are first used, for graphs and their uploads,
    // and for cuBLASLt's workspace.
    return {std::clamp<Index>(static_cast<Index>(total - free) - arena_bytes(), 0, Index{768} << 20),
            (Index{160} << 20) + 2 * Staging::largest_slab, static_cast<Index>(free)};
  }
  std::string description() const override {
    return message("cuda:", options.device_index, ", ", name_, ", compute capability ", capability_ / 10, ".",
                   capability_ % 10);
  }

  /// Made by the first product, so that this header does without cuBLASLt's.
  std::shared_ptr<void> blas;

 private:
  /// The state of the graph that is being recorded.
  struct Capture {
    /// A deep model makes several graphs, so that none grows large.
    static constexpr Index most_launches = 2048;
    bool active = false;
    Index launches = 0;
    RandomKey chain;
    std::vector<std::shared_ptr<void>> freed;  ///< Memory that the graph may still use.
  };

  /// A scheduler may show each rank only its own GPU.
  static ContextOptions on_own_gpu(ContextOptions settings) {
    const auto& group = Access::state(settings.replicas);
    if (int count = 0; group && cudaGetDeviceCount(&count) == cudaSuccess && count > 1) {
      require(settings.device_index + group->local_size <= count, "CUDA: ", group->local_size,
              " ranks share a machine with ", count, " GPUs, but each needs its own");
      settings.device_index += group->local_rank;
    }
    return settings;
  }

  void before_kernel() {
    if (!capture_->active) return;
    if (++capture_->launches > Capture::most_launches) next_graph();
    run_transfers();
  }

  /// In a graph, neighbouring transfers share a launch, unless the caller may put work of their own between them.
  void transfer(void* to, const void* from, Index bytes) {
    const kernel::Transfers::Job job{static_cast<char*>(to), static_cast<const char*>(from), bytes};
    if (!transfers_.admits(job)) run_transfers();
    transfers_.jobs[transfers_.count++] = job;
    if (!own_stream_) run_transfers();
  }
  void run_transfers() {
    if (transfers_.count > 0) run(std::exchange(transfers_, {}));
  }

  void download(void* to, const void* from, Index bytes) override {
    if (capture_->active && *fault_ == Fault::none) {
      warn("graphs", "the loss reads values on the host, so the rest of each such step runs eagerly, which is slower.");
    }
    end_graph();
    const DeviceScope scope(options.device_index);
    const Group::Waiting waiting(group());
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, stream_), "copy from the GPU");
    synchronize();
  }

  std::shared_ptr<void> reserve(Index bytes) override {
    const DeviceScope scope(options.device_index);
    void* memory = nullptr;
    cudaError_t status = cudaMalloc(&memory, bytes);
    if (status == cudaErrorMemoryAllocation && !capture_->freed.empty()) {
      cudaGetLastError();
      next_graph();
      status = cudaMalloc(&memory, bytes);
    }
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();
      fail("out of GPU memory: ", bytes >> 20, " MiB more were needed, with ", arena.use().reserved_bytes >> 20,
           " MiB in use");
    }
    check(status, "allocate memory");
    return {memory, [capture = capture_](void* data) {
              const std::shared_ptr<void> owner(data, cudaFree);  // It waits for the kernels that have been launched.
              if (capture->active) capture->freed.push_back(owner);
            }};
  }

  cudaStream_t stream_;
  Shared<cudaStream_t> own_stream_;
  std::shared_ptr<Fault> fault_;
  std::shared_ptr<unsigned> tickets_;
  std::string name_;
  int capability_ = 0;
  std::map<const void*, int> code_versions_;
  std::shared_ptr<Capture> capture_ = std::make_shared<Capture>();
  kernel::Transfers transfers_;
  PinnedUploads uploads_;
  Staging staging_;
  GraphCache graphs_;
};

}  // namespace halfstep::detail::cuda

template <>
struct halfstep::detail::BackendFor<halfstep::Cuda> {
  using type = cuda::Backend;
};
