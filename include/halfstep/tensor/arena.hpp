#pragma once

#include <halfstep/numeric/config.hpp>

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

namespace halfstep {

/// A context's tensor memory.
struct MemoryUse {
  Index bytes = 0;               ///< Held by tensors now.
  Index peak_bytes = 0;          ///< The most that tensors have held at once.
  Index reserved_bytes = 0;      ///< Taken from the system or the driver now.
  Index system_allocations = 0;  ///< How often memory has been taken from there.
};

namespace detail {

enum class Lifetime { step, model };

/// Best-fit allocation with coalescing inside large chunks, because batches of text differ in size at every step.
/// It never touches the memory, so it serves any device.
class Arena {
 public:
  using Reserve = std::function<std::shared_ptr<void>(Index bytes)>;

  struct Block {
    void* data = nullptr;
    Index chunk = 0, offset = 0, bytes = 0;
    std::shared_ptr<void> own{};  ///< Set when the block is an allocation by itself.
  };

  Arena(Reserve reserve, bool separate) : reserve_(std::move(reserve)), separate_(separate) {}

  Block allocate(Index bytes, Lifetime lifetime) {
    if (bytes == 0) return {};
    Block block;
    if (separate_ || lifetime == Lifetime::model) {
      block.own = reserve(bytes);
      block.data = block.own.get();
      block.bytes = bytes;
    } else {
      block = carve(round_up(bytes, alignment));
    }
    use_.bytes += block.bytes;
    use_.peak_bytes = std::max(use_.peak_bytes, use_.bytes);
    return block;
  }

  void release(const Block& block) {
    use_.bytes -= block.bytes;
    if (block.own) use_.reserved_bytes -= block.bytes;
    if (block.own || block.bytes == 0) return;
    Index offset = block.offset;
    Index bytes = block.bytes;
    if (const auto next = by_place_.find({block.chunk, offset + bytes}); next != by_place_.end()) bytes += take(next);
    if (auto previous = by_place_.lower_bound({block.chunk, offset}); previous != by_place_.begin()) {
      const auto [chunk, start] = (--previous)->first;
      if (chunk == block.chunk && start + previous->second == offset) {
        offset = start;
        bytes += take(previous);
      }
    }
    give(block.chunk, offset, bytes);
  }

  const MemoryUse& use() const { return use_; }

 private:
  using Places = std::map<std::pair<Index, Index>, Index>;
  static constexpr Index alignment = 256;  // What cuBLASLt asks of a workspace.
  static constexpr Index smallest_chunk = Index{4} << 20;

  std::shared_ptr<void> reserve(Index bytes) {
    auto memory = reserve_(bytes);
    use_.reserved_bytes += bytes;
    ++use_.system_allocations;
    return memory;
  }

  Block carve(Index bytes) {
    if (by_size_.lower_bound({bytes, 0, 0}) == by_size_.end()) {
      // Growing by a quarter keeps chunks few without reserving much more than a step needs.
      const Index size = round_up(std::max(bytes, chunk_bytes_ / 4), smallest_chunk);
      chunks_.push_back(reserve(size));
      chunk_bytes_ += size;
      give(std::ssize(chunks_) - 1, 0, size);
    }
    const auto [size, chunk, offset] = *by_size_.lower_bound({bytes, 0, 0});
    take(by_place_.find({chunk, offset}));
    if (size > bytes) give(chunk, offset + bytes, size - bytes);
    return {static_cast<char*>(chunks_[chunk].get()) + offset, chunk, offset, bytes};
  }

  void give(Index chunk, Index offset, Index bytes) {
    by_place_[{chunk, offset}] = bytes;
    by_size_.insert({bytes, chunk, offset});
  }

  Index take(Places::iterator place) {
    const Index bytes = place->second;
    by_size_.erase({bytes, place->first.first, place->first.second});
    by_place_.erase(place);
    return bytes;
  }

  Reserve reserve_;
  bool separate_;
  std::vector<std::shared_ptr<void>> chunks_;
  Index chunk_bytes_ = 0;
  Places by_place_;                                    // (chunk, offset) -> free bytes
  std::set<std::tuple<Index, Index, Index>> by_size_;  // (free bytes, chunk, offset)
  MemoryUse use_;
};

}  // namespace detail
}  // namespace halfstep
