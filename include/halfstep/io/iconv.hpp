#pragma once

#include <iconv.h>

#include <cstdint>
#include <span>
#include <string_view>

namespace halfstep::detail {

/// Owns one conversion of iconv's.
class Iconv {
 public:
  Iconv(const char* to, const char* from) : handle_(::iconv_open(to, from)) {}
  Iconv(const Iconv&) = delete;
  Iconv& operator=(const Iconv&) = delete;
  ~Iconv() {
    if (is_open()) ::iconv_close(handle_);
  }

  bool is_open() const { return reinterpret_cast<std::intptr_t>(handle_) != -1; }

  /// Converts as much as is valid and fits in `room`, and leaves the rest in `input`. An empty input gives what the
  /// conversion has held back, such as a letter that an accent might have followed.
  std::string_view convert(std::string_view& input, std::span<char> room) {
    char* from = const_cast<char*>(input.data());
    char* to = room.data();
    std::size_t left = input.size();
    std::size_t unused = room.size();
    ::iconv(handle_, input.empty() ? nullptr : &from, &left, &to, &unused);
    input.remove_prefix(input.size() - left);
    return {room.data(), room.size() - unused};
  }

 private:
  iconv_t handle_;
};

}  // namespace halfstep::detail
