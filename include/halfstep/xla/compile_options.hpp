#pragma once

#include <cstdint>
#include <string>
#include <vector>

// XLA's CompileOptionsProto, in protobuf's wire format. The numbers are those of its fields.
namespace halfstep::detail::xla {
namespace wire {

inline std::string varint(std::uint64_t number) {
  std::string bytes;
  for (; number >= 0x80; number >>= 7) bytes += static_cast<char>((number & 0x7F) | 0x80);
  return bytes + static_cast<char>(number);
}

inline std::string number(std::uint64_t field, std::int64_t value) {
  return varint(field << 3) + varint(static_cast<std::uint64_t>(value));
}

inline std::string nested(std::uint64_t field, const std::string& bytes) {
  return varint(field << 3 | 2) + varint(bytes.size()) + bytes;
}

}  // namespace wire

/// For one program that XLA partitions over these devices.
inline std::string compile_options(const std::vector<int>& device_ids) {
  const auto count = std::ssize(device_ids);
  std::string assignment = wire::number(1, 1);  // replica_count
  assignment += wire::number(2, count);         // computation_count
  for (const int id : device_ids) assignment += wire::nested(3, wire::number(1, id));

  std::string build = wire::number(1, -1);       // device_ordinal
  build += wire::number(4, 1);                   // num_replicas
  build += wire::number(5, count);               // num_partitions
  build += wire::number(6, count > 1 ? 1 : 0);   // use_spmd_partitioning
  build += wire::nested(9, assignment);          // device_assignment
  build += wire::number(19, count > 1 ? 1 : 0);  // use_shardy_partitioner

  // Otherwise XLA leaves out roundings to 16 bits, and a value would depend on which kernel reads it.
  const std::string keep_roundings =
      wire::nested(1, "xla_allow_excess_precision") + wire::nested(2, wire::number(2, 0));
  return wire::nested(3, build) + wire::nested(7, keep_roundings);
}

}  // namespace halfstep::detail::xla
