#pragma once

#include <halfstep/tensor/error.hpp>

#include <cstdint>
#include <string>

namespace examples {

/// Something that the user should hear of once, with its first few places.
struct Tally {
  static constexpr std::int64_t shown = 5;
  std::int64_t count = 0;
  std::string places{};

  void add(const std::string& place) { places += count++ < shown ? "\n  " + place : ""; }
  std::string text() const { return halfstep::detail::message(count, places, count > shown ? "\n  ..." : ""); }
};

}  // namespace examples
