#pragma once

#include <halfstep/xla/storage.hpp>

#include <algorithm>
#include <atomic>

namespace halfstep::detail::xla {

HALFSTEP_XLA_INLINE std::vector<Piece>::iterator Block::after(Index offset) {
  return std::partition_point(pieces.begin(), pieces.end(), [&](const Piece& piece) { return piece.end() <= offset; });
}

HALFSTEP_XLA_INLINE std::byte* Block::host_bytes() {
  if (!host) host = std::make_shared<std::vector<std::byte>>(bytes);
  if (host.use_count() > 1) host = std::make_shared<std::vector<std::byte>>(*host);
  return host->data();
}

HALFSTEP_XLA_INLINE void Block::drop_unused_host_bytes() {
  if (host && std::none_of(pieces.begin(), pieces.end(), [](const Piece& piece) { return piece.is_on_host(); }))
    host = nullptr;
}

HALFSTEP_XLA_INLINE void* Storage::allocate(Index bytes) {
  // Far from any address that a process has, so that a slip crashes and corrupts nothing.
  static std::atomic<Index> next = Index{1} << 60;
  const Index address = next.fetch_add(round_up(bytes + 1, 256));
  blocks.emplace_hint(blocks.end(), address, Block{bytes});
  return bit_cast<void*>(address);
}

HALFSTEP_XLA_INLINE void Storage::release(const void* address) { blocks.erase(bit_cast<Index>(address)); }

HALFSTEP_XLA_INLINE bool Storage::has(const void* address) const { return blocks.contains(bit_cast<Index>(address)); }

HALFSTEP_XLA_INLINE Place Storage::locate(const void* address) {
  const auto number = bit_cast<Index>(address);
  auto found = blocks.upper_bound(number);
  if (found == blocks.begin() || number - std::prev(found)->first > std::prev(found)->second.bytes)
    fail("xla: an op was given a tensor or parameter of another context; each needs its own copy of a model");
  --found;
  return {found->second, number - found->first};
}

}  // namespace halfstep::detail::xla
