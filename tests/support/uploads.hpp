#pragma once

#include <atomic>

namespace halfstep::test {

/// The copies to a GPU so far, by the kind of memory that they came from. main.cpp counts them.
struct Uploads {
  std::atomic<long> pinned = 0, pageable = 0;

  void reset() {
    pinned = 0;
    pageable = 0;
  }
};

inline Uploads uploads;

}  // namespace halfstep::test
