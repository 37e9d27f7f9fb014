#pragma once

#include <halfstep/io/crc32c.hpp>
#include <halfstep/tensor/error.hpp>

#include <vector>

namespace examples {

/// Tells a resumed run whether its examples, and their order, are the same.
class Fingerprint {
 public:
  void add(const auto&... fields) { ++count_, (mix(fields), ...); }
  std::string text() const { return halfstep::detail::message(count_, " examples with the checksum ", crc_); }

 private:
  void mix(std::int64_t number) {
    crc_ = halfstep::detail::crc32c({reinterpret_cast<const char*>(&number), sizeof number}, crc_);
  }
  void mix(const std::string& text) { mix(std::ssize(text)), crc_ = halfstep::detail::crc32c(text, crc_); }

  template <class T>
  void mix(const std::vector<T>& list) {
    mix(std::ssize(list));
    for (const T& element : list) mix(element);
  }

  std::int64_t count_ = 0;
  std::uint32_t crc_ = 0;
};

}  // namespace examples
