#pragma once

#include <isa-l/crc.h>

#include <cstdint>
#include <string_view>

namespace halfstep::detail {

/// CRC-32C, continuing from that of the bytes `before`.
inline std::uint32_t crc32c(std::string_view bytes, std::uint32_t before = 0) {
  std::uint32_t state = ~before;
  while (!bytes.empty()) {
    const std::string_view part = bytes.substr(0, std::size_t{1} << 30);  // ISA-L counts in an int.
    auto* data = reinterpret_cast<unsigned char*>(const_cast<char*>(part.data()));
    state = crc32_iscsi(data, static_cast<int>(part.size()), state);
    bytes.remove_prefix(part.size());
  }
  return ~state;
}

/// As TensorFlow stores one.
inline std::uint32_t masked(std::uint32_t crc) { return (crc >> 15 | crc << 17) + 0xA282EAD8; }

/// The machine is little-endian, as the files are.
template <class T>
T number_at(std::string_view bytes, std::size_t offset) {
  T value{};
  bytes.substr(offset).copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

}  // namespace halfstep::detail
