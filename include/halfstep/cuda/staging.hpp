#pragma once

#include <halfstep/cuda/check.hpp>
#include <halfstep/numeric/config.hpp>

#include <array>
#include <bit>
#include <cstring>

namespace halfstep::detail::cuda {

/// Gathers all that a graph needs from the host in pinned memory, and sends it in one copy while the graph before it
/// runs. Two slabs take turns, which also keeps the host from running more than a few graphs ahead.
class Staging {
 public:
  static constexpr Index largest_slab = Index{64} << 20;

  ~Staging() {
    if (stream_) cudaStreamSynchronize(stream_.get());
  }

  /// Takes the next slab.
  void open() {
    if (!stream_) stream_ = make_stream();
    Slab& slab = slabs_[turn_ ^= 1];
    if (!slab.sent) slab.sent = make_event(), slab.consumed = make_event();
    await_upload(slab.sent.get());
    used_ = 0;
    if (slab.bytes >= wanted_) return;
    slab.bytes = 0;
    slab.host = pinned_memory(wanted_);
    slab.device = nullptr, slab.device = device_memory(wanted_, "allocate memory for uploads");
    slab.bytes = wanted_;
  }

  Index room() const { return slabs_[turn_].bytes - used_; }

  /// Later slabs will have room for what this one holds and so many bytes more.
  void expect(Index bytes) {
    wanted_ = most(wanted_, least(largest_slab, static_cast<Index>(std::bit_ceil<std::uint64_t>(used_ + bytes))));
  }

  /// Returns where the bytes will be on the device. They must fit the room.
  const void* add(const void* from, Index bytes) {
    const Slab& slab = slabs_[turn_];
    const Index offset = used_;
    std::memcpy(static_cast<char*>(slab.host.get()) + offset, from, bytes);
    used_ += round_up(bytes, 16);
    return static_cast<char*>(slab.device.get()) + offset;
  }

  /// `read()` queues the work that reads the slab on `reader`.
  template <class Read>
  void send(cudaStream_t reader, const Read& read) const {
    const Slab& slab = slabs_[turn_];
    cudaStream_t stream = stream_.get();
    check(cudaStreamWaitEvent(stream, slab.consumed.get()), "order an upload");
    check(cudaMemcpyAsync(slab.device.get(), slab.host.get(), used_, cudaMemcpyHostToDevice, stream),
          "copy to the GPU");
    check(cudaEventRecord(slab.sent.get(), stream), "order an upload");
    check(cudaStreamWaitEvent(reader, slab.sent.get()), "order an upload");
    read();
    check(cudaEventRecord(slab.consumed.get(), reader), "order an upload");
  }

 private:
  struct Slab {
    std::shared_ptr<void> host, device;
    Index bytes = 0;
    Shared<cudaEvent_t> sent, consumed;
  };

  Shared<cudaStream_t> stream_;
  std::array<Slab, 2> slabs_;
  int turn_ = 0;
  Index used_ = 0, wanted_ = Index{1} << 20;
};

}  // namespace halfstep::detail::cuda
