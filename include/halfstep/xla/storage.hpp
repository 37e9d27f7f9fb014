#pragma once

#include <halfstep/xla/devices.hpp>

#include <cstddef>
#include <map>

// The back end's addresses have no memory behind them. They name allocations, and this notes where their values are.
namespace halfstep::detail::xla {

/// A run of an allocation's bytes.
struct Piece {
  enum class Kind {
    host,     ///< Uploaded, and as yet of no type.
    pending,  ///< A node of the program that is being recorded.
    device,
    lost  ///< The program that was to make it has failed.
  };

  Index offset, bytes;
  Kind kind;
  Type type = Type::u8;
  Dims shape{};                  ///< With any filler.
  bool varies = false;           ///< See Frame.
  const char* fields = nullptr;  ///< See Array.
  bool on_host_too = false;
  std::shared_ptr<DeviceArray> array{};
  int node = -1;
  Index program = 0;  ///< The number of the program that has `node`.

  Index end() const { return offset + bytes; }
  bool is_on_host() const { return kind == Kind::host || on_host_too; }
};

struct Block {
  Index bytes;
  std::vector<Piece> pieces{};  ///< In order. What none covers is zero.
  std::shared_ptr<std::vector<std::byte>> host{};
  /// An input of the program `donor_program` that held this block's last value, and that nothing else needs.
  int donor = -1;
  Index donor_program = 0;
  /// For ids: the room of the table that they last picked from, or 0 if it had no filler.
  Index table_room = 0;

  /// The first piece that ends after `offset`.
  std::vector<Piece>::iterator after(Index offset);
  /// Writable, and shared with no other block.
  std::byte* host_bytes();
  void drop_unused_host_bytes();
};

struct Place {
  Block& block;
  Index offset;
};

class Storage {
 public:
  using Blocks = std::map<Index, Block>;

  /// No address is ever given twice in a process.
  void* allocate(Index bytes);
  void release(const void* address);
  bool has(const void* address) const;
  Place locate(const void* address);

  Blocks blocks;
};

}  // namespace halfstep::detail::xla

#ifndef HALFSTEP_SEPARATE_XLA
#include <halfstep/xla/storage.ipp>
#endif
