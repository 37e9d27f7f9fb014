#pragma once

#include <halfstep/io/crc32c.hpp>
#include <halfstep/tensor/error.hpp>

#include <vector>

namespace halfstep::detail::tasks {

/// Tells a resumed run whether its examples, and their order, are the same. Checkpoints hold its text.
class Fingerprint {
 public:
  void add(const auto&... fields) {
    ++count_;
    (mix(fields), ...);
  }

  std::uint32_t checksum() const { return crc_; }
  std::string text() const { return message(count_, " examples with the checksum ", crc_); }

 private:
  void mix(std::int64_t number) { crc_ = crc32c({reinterpret_cast<const char*>(&number), sizeof number}, crc_); }

  void mix(const std::string& text) {
    mix(std::ssize(text));
    crc_ = crc32c(text, crc_);
  }

  template <class T>
  void mix(const std::vector<T>& list) {
    mix(std::ssize(list));
    for (const T& element : list) mix(element);
  }

  std::int64_t count_ = 0;
  std::uint32_t crc_ = 0;
};

}  // namespace halfstep::detail::tasks
