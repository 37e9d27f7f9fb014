#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace halfstep::detail {

inline std::uint32_t crc32c_by_table(std::uint32_t crc, std::string_view bytes) {
  static constexpr auto table = [] {
    std::array<std::uint32_t, 256> remainders{};
    for (std::uint32_t byte = 0; byte < 256; ++byte) {
      std::uint32_t remainder = byte;
      for (int bit = 0; bit < 8; ++bit) remainder = remainder >> 1 ^ ((remainder & 1) != 0 ? 0x82F63B78 : 0);
      remainders[byte] = remainder;
    }
    return remainders;
  }();
  for (const char c : bytes) crc = crc >> 8 ^ table[(crc ^ static_cast<unsigned char>(c)) & 0xFF];
  return crc;
}

#if defined(__x86_64__) && !defined(__CUDACC__)
[[gnu::target("sse4.2")]] inline std::uint32_t crc32c_by_instruction(std::uint32_t start, std::string_view bytes) {
  std::uint64_t crc = start;
  for (std::uint64_t word = 0; bytes.size() >= sizeof word; bytes.remove_prefix(sizeof word)) {
    std::memcpy(&word, bytes.data(), sizeof word);
    crc = __builtin_ia32_crc32di(crc, word);
  }
  return crc32c_by_table(static_cast<std::uint32_t>(crc), bytes);
}
#endif

/// CRC-32C, continuing from that of the bytes `before`.
inline std::uint32_t crc32c(std::string_view bytes, std::uint32_t before = 0) {
#if defined(__x86_64__) && !defined(__CUDACC__)
  if (__builtin_cpu_supports("sse4.2")) return ~crc32c_by_instruction(~before, bytes);
#endif
  return ~crc32c_by_table(~before, bytes);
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
