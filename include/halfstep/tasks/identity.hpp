#pragma once

#include <halfstep/tensor/error.hpp>

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace halfstep::detail::tasks {

/// A number that copies of an example share: the 64-bit FNV-1a hash of its parts. It decides which examples are held
/// out, so unlike std::hash it must be the same in every build.
class Identity {
 public:
  /// Texts that differ only in their blanks, or in the case of ASCII letters, count as copies.
  Identity& add_text(std::string_view text) {
    bool started = false;
    bool after_blank = false;
    for (const char c : text) {
      if (c == ' ' || (c >= '\t' && c <= '\r')) {
        after_blank = started;
        continue;
      }
      if (after_blank) mix(' ');
      mix(static_cast<std::byte>(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c));
      started = true;
      after_blank = false;
    }
    mix('\n');
    return *this;
  }

  Identity& add_bytes(std::span<const std::byte> bytes) {
    for (const std::byte byte : bytes) mix(byte);
    return *this;
  }

  std::uint64_t value() const { return value_; }

 private:
  void mix(auto byte) { value_ = (value_ ^ static_cast<std::uint8_t>(byte)) * 0x100000001B3ULL; }

  std::uint64_t value_ = 0xCBF29CE484222325ULL;
};

/// A number that the examples with one value of the column `split_by` share.
inline std::uint64_t split_group_of(const std::optional<std::string>& value, const std::string& split_by,
                                    const std::string& place) {
  if (!value || value->empty()) fail(place, ": there is no \"", split_by, "\" for --split-by");
  return Identity().add_bytes(std::as_bytes(std::span(*value))).value();
}

}  // namespace halfstep::detail::tasks
