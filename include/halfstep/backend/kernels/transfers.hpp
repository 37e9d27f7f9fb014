#pragma once

#include <halfstep/numeric/config.hpp>

namespace halfstep::detail::kernel {

/// Several copies and clearings in one launch. None may touch what another writes.
struct Transfers {
  static constexpr int capacity = 12;

  struct Job {
    char* to;
    const char* from;  ///< Null for zeros.
    Index bytes;
  };
  int count = 0;
  Job jobs[capacity] = {};

  bool admits(const Job& next) const {
    for (int i = 0; i < count; ++i) {
      if (next.to < jobs[i].to + jobs[i].bytes && jobs[i].to < next.to + next.bytes) return false;
    }
    return count < capacity;
  }
};

}  // namespace halfstep::detail::kernel
