#pragma once

#include <sys/resource.h>

namespace examples {

/// The most memory that this process has had resident.
inline double peak_resident_mib() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) / 1024;
}

}  // namespace examples
