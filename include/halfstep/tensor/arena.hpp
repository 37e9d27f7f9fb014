#pragma once

#include <halfstep/numeric/config.hpp>

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <memory>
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

/// The first three come and go, and share the arena's chunks. What outlives a step would split those, and so is
/// allocated singly.
enum class Purpose { activations, workspace, step_gradients, weights, gradients, optimizer_state };

struct BytesByPurpose {
  std::array<Index, 6> bytes{};

  Index& operator[](Purpose purpose) { return bytes[static_cast<std::size_t>(purpose)]; }
  Index operator[](Purpose purpose) const { return bytes[static_cast<std::size_t>(purpose)]; }
};

/// First-fit allocation with coalescing inside large chunks, because batches of text differ in size at every step.
/// Where a block lands does not depend on the size of the last chunk, so a trace finds the size that it needs.
/// The arena never touches the memory, so it serves any device.
class Arena {
 public:
  using Reserve = std::function<std::shared_ptr<void>(Index bytes)>;

  struct Block {
    void* data = nullptr;
    Index chunk = 0, offset = 0, bytes = 0;
    Purpose purpose = Purpose::activations;
    std::shared_ptr<void> own{};  ///< Set when the block is an allocation by itself.
  };

  /// The system rounds an allocation of more than half a `page` up to whole ones.
  Arena(Reserve reserve, bool separate, Index page = 1)
      : reserve_(std::move(reserve)), separate_(separate), page_(page) {}

  /// An address that nothing may read or write.
  static std::shared_ptr<void> nowhere(Index /*bytes*/) {
    alignas(alignment) static char place;
    return {std::shared_ptr<void>(), &place};
  }

  Block allocate(Index bytes, Purpose purpose) {
    if (bytes == 0) return {};
    Block block;
    if (separate_ || purpose >= Purpose::weights) {
      block.own = reserve(bytes);
      block.data = block.own.get();
      block.bytes = bytes;
    } else {
      block = carve(round_up(bytes, alignment));
    }
    block.purpose = purpose;
    held_[purpose] += block.bytes;
    use_.bytes += block.bytes;
    if (use_.bytes > use_.peak_bytes) use_.peak_bytes = use_.bytes, at_peak_ = held_;
    return block;
  }

  void release(const Block& block) {
    held_[block.purpose] -= block.bytes;
    use_.bytes -= block.bytes;
    if (block.own) use_.reserved_bytes -= granted(block.bytes);
    if (block.own || block.bytes == 0) return;
    auto freed = free_.emplace(Place{block.chunk, block.offset}, block.bytes).first;
    absorb_next(freed);
    if (freed != free_.begin()) absorb_next(--freed);
  }

  /// Gives the chunks that hold nothing back to the system.
  [[gnu::cold]] void trim() {
    for (Index i = 0; i < std::ssize(chunks_); ++i) {
      const auto whole = free_.find({i, 0});
      if (whole == free_.end() || whole->second != chunks_[i].bytes) continue;
      free_.erase(whole);
      use_.reserved_bytes -= granted(chunks_[i].bytes);
      chunks_[i] = {};
    }
    while (!chunks_.empty() && chunks_.back().bytes == 0) chunks_.pop_back();
  }

  /// Takes at once what a trace needed. Should more be needed after all, the arena grows by no more than that.
  void reserve_planned(Index bytes) {
    if (bytes > 0) add_chunk(bytes);
    planned_ = true;
  }

  /// A copy that takes no memory, and whose last chunk has no end.
  [[gnu::cold]] Arena for_tracing() const {
    Arena copy = *this;
    copy.reserve_ = nowhere;
    copy.use_.peak_bytes = use_.bytes, copy.at_peak_ = held_, copy.most_reserved_ = use_.reserved_bytes;
    copy.chunks_.push_back({nowhere(0), Index{1} << 60});
    copy.free_[{std::ssize(chunks_), 0}] = copy.chunks_.back().bytes;
    return copy;
  }

  const MemoryUse& use() const { return use_; }
  const BytesByPurpose& at_peak() const { return at_peak_; }
  Index most_reserved() const { return most_reserved_; }

  /// How far into the last chunk blocks have reached.
  Index reach() const { return chunks_.back().reach; }
  Index granted(Index bytes) const { return bytes > page_ / 2 ? round_up(bytes, page_) : bytes; }

 private:
  using Place = std::pair<Index, Index>;   // A chunk, and an offset in it.
  static constexpr Index alignment = 256;  // What cuBLASLt asks of a workspace.
  static constexpr Index smallest_chunk = Index{4} << 20;

  struct Chunk {
    std::shared_ptr<void> memory{};
    Index bytes = 0, reach = 0;
  };

  std::shared_ptr<void> reserve(Index bytes) {
    auto memory = reserve_(bytes);
    use_.reserved_bytes += granted(bytes);
    most_reserved_ = std::max(most_reserved_, use_.reserved_bytes);
    ++use_.system_allocations;
    return memory;
  }

  auto add_chunk(Index bytes) -> std::map<Place, Index>::iterator {
    bytes = round_up(bytes, alignment);
    chunks_.push_back({reserve(bytes), bytes});
    return free_.emplace(Place{std::ssize(chunks_) - 1, 0}, bytes).first;
  }

  Block carve(Index bytes) {
    auto gap = free_.begin();
    while (gap != free_.end() && gap->second < bytes) ++gap;
    if (gap == free_.end()) {
      // Growing by a quarter keeps chunks few without reserving much more than a step needs.
      Index so_far = 0;
      for (const Chunk& chunk : chunks_) so_far += chunk.bytes;
      gap = add_chunk(round_up(std::max(bytes, planned_ ? 0 : so_far / 4), smallest_chunk));
    }
    const auto [chunk, offset] = gap->first;
    if (gap->second > bytes) free_[{chunk, offset + bytes}] = gap->second - bytes;
    free_.erase(gap);
    chunks_[chunk].reach = std::max(chunks_[chunk].reach, offset + bytes);
    return {static_cast<char*>(chunks_[chunk].memory.get()) + offset, chunk, offset, bytes};
  }

  void absorb_next(std::map<Place, Index>::iterator gap) {
    const auto next = std::next(gap);
    if (next == free_.end() || next->first != Place{gap->first.first, gap->first.second + gap->second}) return;
    gap->second += next->second;
    free_.erase(next);
  }

  Reserve reserve_;
  bool separate_, planned_ = false;
  Index page_, most_reserved_ = 0;
  std::vector<Chunk> chunks_;
  std::map<Place, Index> free_;
  MemoryUse use_;
  BytesByPurpose held_, at_peak_;
};

}  // namespace detail
}  // namespace halfstep
