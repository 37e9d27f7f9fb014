#pragma once

#include <halfstep/backend/kernels/elementwise.hpp>
#include <halfstep/backend/kernels/rank_moments.hpp>
#include <halfstep/cuda/backend.hpp>

#include <nccl.h>

namespace halfstep {
namespace detail::cuda {

inline void check(ncclResult_t status, const char* action) {
  if (status != ncclSuccess)
    fail("NCCL: cannot ", action, ": ", ncclGetErrorString(status), "; NCCL_DEBUG=WARN says more");
}

/// Collectives on a stream of their own, beside the backward pass. They are queued between the step's graphs.
class NcclLink final : public Link {
 public:
  explicit NcclLink(Runtime& runtime)
      : backend_(static_cast<Backend&>(runtime)), device_(runtime.options.device_index) {
    const DeviceScope scope(device_);
    Group& group = *runtime.group();
    std::vector<ncclUniqueId> id(1);
    if (group.rank == 0) check(ncclGetUniqueId(id.data()), "start");
    id = group.exchange("connecting GPUs", id)[0];
    const Group::Waiting waiting(&group);
    check(ncclCommInitRank(&ranks_, group.size, id[0], group.rank),
          "connect the ranks, each of which needs its own GPU");
    stream_ = make_stream(), event_ = make_event();
  }
  NcclLink(const NcclLink&) = delete;
  NcclLink& operator=(const NcclLink&) = delete;
  ~NcclLink() override { std::uncaught_exceptions() > 0 ? ncclCommAbort(ranks_) : ncclCommDestroy(ranks_); }

  void start(std::span<const Array> arrays) override {
    const DeviceScope scope(device_);
    backend_.between_graphs([&] { queue(arrays); });
  }

  void convert(const Array& from, const Array& to) override {
    with_types(from, to, [&]<class From, class To>(const From* in, To* out) {
      launch<Cuda>(backend_, kernel::Convert<From, To>{{from.count}, in, out});
    });
  }

  void convert_moments(const Array& moments, double count, double* sums, bool to_sums) override {
    kernel::with_rank_moments(moments.data, moments.count, moments.element_bytes, count, sums, to_sums,
                              [&](const auto& body) { launch<Cuda>(backend_, body); });
  }

  /// The rest of the step runs eagerly. After the gradients that is only the optimizer's few launches, and a BatchNorm
  /// that all ranks share would cut a step into more kinds of graph than are kept.
  void finish() override {
    const DeviceScope scope(device_);
    backend_.end_graph();
    order(stream_.get(), backend_.stream());
    ncclResult_t status = ncclSuccess;
    check(ncclCommGetAsyncError(ranks_, &status), "read its state");
    check(status, "reach another rank");
  }

 private:
  void queue(std::span<const Array> arrays) const {
    order(backend_.stream(), stream_.get());
    check(ncclGroupStart(), "begin a bucket");
    for (const auto& [data, count, bytes, source] : arrays) {
      const ncclDataType_t type = bytes == 2 ? ncclBfloat16 : bytes == 4 ? ncclFloat : ncclDouble;
      check(source < 0 ? ncclAllReduce(data, data, count, type, ncclSum, ranks_, stream_.get())
                       : ncclBroadcast(data, data, count * bytes, ncclChar, source, ranks_, stream_.get()),
            "queue a tensor");
    }
    check(ncclGroupEnd(), "send a bucket");
  }

  void order(cudaStream_t earlier, cudaStream_t later) const {
    check(cudaEventRecord(event_.get(), earlier), "order a collective");
    check(cudaStreamWaitEvent(later, event_.get()), "order a collective");
  }

  Backend& backend_;
  int device_;
  ncclComm_t ranks_ = nullptr;
  Shared<cudaStream_t> stream_;
  Shared<cudaEvent_t> event_;
};

}  // namespace detail::cuda

/// Lets the replicas serve CUDA contexts too.
inline Replicas with_nccl(Replicas replicas) {
  if (const auto& group = detail::Access::state(replicas))
    group->gpu_link = [](detail::Runtime& runtime) { return std::make_unique<detail::cuda::NcclLink>(runtime); };
  return replicas;
}

}  // namespace halfstep
