#pragma once

#include <halfstep/backend/runtime.hpp>

#include <string>

namespace halfstep::detail::tasks {

/// Something that the user should hear of once, with its first few places.
class Tally {
 public:
  void add(std::string_view place) {
    if (count_++ < shown) places_.append("\n  ").append(place);
  }

  Index count() const { return count_; }
  std::string text() const { return message(count_, places_, count_ > shown ? "\n  ..." : ""); }

  /// Says nothing if there is nothing to count.
  void report(const Log& log, const char* what) const {
    if (count_ > 0) log(message(what, ": ", text()));
  }

 private:
  static constexpr Index shown = 5;
  Index count_ = 0;
  std::string places_;
};

}  // namespace halfstep::detail::tasks
