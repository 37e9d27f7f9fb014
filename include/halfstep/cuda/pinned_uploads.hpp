#pragma once

#include <halfstep/cuda/check.hpp>
#include <halfstep/numeric/config.hpp>

#include <array>
#include <bit>
#include <cstring>

namespace halfstep::detail::cuda {

/// Uploads outside graphs. A copy from pageable memory may wait for all that the stream has queued, so these pass
/// through two slabs of pinned memory. The host waits only if it has filled one while the other is still being read.
class PinnedUploads {
 public:
  static constexpr Index smallest_slab = Index{1} << 20, largest_slab = Index{32} << 20;

  /// The stream must have run dry before this object ends.
  void send(void* to, const void* from, Index bytes, cudaStream_t stream) {
    for (Index done = 0; done < bytes; done += largest_slab) {
      const Index piece = least(largest_slab, bytes - done);
      if (slabs_[turn_].bytes - used_ < piece) take_other_slab(piece);
      char* const pinned = static_cast<char*>(slabs_[turn_].memory.get()) + used_;
      std::memcpy(pinned, static_cast<const char*>(from) + done, piece);
      used_ += round_up(piece, 16);
      check(cudaMemcpyAsync(static_cast<char*>(to) + done, pinned, piece, cudaMemcpyHostToDevice, stream),
            "copy to the GPU");
      check(cudaEventRecord(slabs_[turn_].sent.get(), stream), "order an upload");
    }
  }

 private:
  struct Slab {
    std::shared_ptr<void> memory;
    Index bytes = 0;
    Shared<cudaEvent_t> sent;
  };

  /// Both slabs grow at once, so that the steps after the first take no memory. Each has room for a batch of images
  /// and for its step's small uploads.
  void take_other_slab(Index needed) {
    turn_ ^= 1;
    used_ = 0;
    const auto wanted = static_cast<Index>(std::bit_ceil<std::uint64_t>(needed + needed / 4));
    if (slabs_[turn_].bytes >= needed) return await_upload(slabs_[turn_].sent.get());
    for (Slab& slab : slabs_) {
      if (!slab.sent) slab.sent = make_event();
      await_upload(slab.sent.get());
    }
    const Index bytes = least(largest_slab, most(smallest_slab, wanted));
    for (Slab& slab : slabs_) {
      slab.memory = pinned_memory(bytes);
      slab.bytes = bytes;
    }
  }

  std::array<Slab, 2> slabs_;
  int turn_ = 0;
  Index used_ = 0;
};

}  // namespace halfstep::detail::cuda
