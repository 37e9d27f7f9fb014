#pragma once

#include <sys/resource.h>

#include <fstream>
#include <string>

namespace halfstep::detail {

/// The most memory that this process has had resident. getrusage alone includes the peak of the one that started it.
inline double peak_resident_mib() {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("VmHWM:")) return std::stod(line.substr(6)) / 1024;
  }
  rusage usage{};  // Some sandboxes' kernels lack that line.
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) / 1024;
}

}  // namespace halfstep::detail
