#pragma once

#include <halfstep/tensor/arena.hpp>

#include <algorithm>

namespace halfstep::detail {

HALFSTEP_CORE_INLINE Arena::Block Arena::allocate(Index bytes, Purpose purpose) {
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
  if (use_.bytes > use_.peak_bytes) {
    use_.peak_bytes = use_.bytes;
    at_peak_ = held_;
  }
  return block;
}

HALFSTEP_CORE_INLINE void Arena::release(const Block& block) {
  held_[block.purpose] -= block.bytes;
  use_.bytes -= block.bytes;
  if (block.own) use_.reserved_bytes -= granted(block.bytes);
  if (block.own || block.bytes == 0) return;
  auto freed = free_.emplace(Place{block.chunk, block.offset}, block.bytes).first;
  absorb_next(freed);
  if (freed != free_.begin()) absorb_next(--freed);
}

[[gnu::cold]] HALFSTEP_CORE_INLINE void Arena::trim() {
  for (Index i = 0; i < std::ssize(chunks_); ++i) {
    const auto whole = free_.find({i, 0});
    if (whole == free_.end() || whole->second != chunks_[i].bytes) continue;
    free_.erase(whole);
    use_.reserved_bytes -= granted(chunks_[i].bytes);
    chunks_[i] = {};
  }
  while (!chunks_.empty() && chunks_.back().bytes == 0) chunks_.pop_back();
}

HALFSTEP_CORE_INLINE void Arena::reserve_planned(Index bytes) {
  if (bytes > 0) add_chunk(bytes);
  planned_ = true;
}

[[gnu::cold]] HALFSTEP_CORE_INLINE Arena Arena::for_tracing(bool keeps_addresses) const {
  Arena copy = *this;
  if (!keeps_addresses) copy.reserve_ = nowhere;
  copy.use_.peak_bytes = use_.bytes;
  copy.at_peak_ = held_;
  copy.most_reserved_ = use_.reserved_bytes;
  copy.chunks_.push_back({nowhere(0), Index{1} << 60});
  copy.free_[{std::ssize(chunks_), 0}] = copy.chunks_.back().bytes;
  return copy;
}

HALFSTEP_CORE_INLINE std::shared_ptr<void> Arena::reserve(Index bytes) {
  auto memory = reserve_(bytes);
  use_.reserved_bytes += granted(bytes);
  most_reserved_ = std::max(most_reserved_, use_.reserved_bytes);
  ++use_.system_allocations;
  return memory;
}

[[gnu::cold]] HALFSTEP_CORE_INLINE Arena::Gap Arena::add_chunk(Index bytes) {
  bytes = round_up(bytes, alignment);
  chunks_.push_back({reserve(bytes), bytes});
  return free_.emplace(Place{std::ssize(chunks_) - 1, 0}, bytes).first;
}

HALFSTEP_CORE_INLINE Arena::Block Arena::carve(Index bytes) {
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

HALFSTEP_CORE_INLINE void Arena::absorb_next(Gap gap) {
  const auto next = std::next(gap);
  if (next == free_.end() || next->first != Place{gap->first.first, gap->first.second + gap->second}) return;
  gap->second += next->second;
  free_.erase(next);
}

}  // namespace halfstep::detail
