#pragma once

#include <cstdint>

namespace halfstep::detail::tasks {

/// What holding out needs to know of an example.
struct SplitKey {
  /// Examples of one group give each other away, so they stay on one side.
  std::uint64_t group;
  /// Each stratum, such as a class, is divided in the same proportion. They are numbered from 0.
  std::uint32_t stratum;
  /// Holding out fills this in, and then sorts the keys in place.
  std::uint32_t row = 0;
};

}  // namespace halfstep::detail::tasks
