#pragma once

#include <halfstep/tensor/error.hpp>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <limits>
#include <string>
#include <thread>

#ifdef __linux__
#include <sched.h>
#endif

namespace halfstep::detail {

/// The cores' worth of time that a control group and its parents allow, for both versions of cgroups.
[[gnu::cold]] inline double core_quota(const std::string& root, std::string group) {
  double cores = std::numeric_limits<double>::infinity();
  for (;; group.resize(group.rfind('/'))) {
    double quota = 0, period = 0;
    if (!(std::ifstream(message(root, group, "/cpu.max")) >> quota >> period)) {
      std::ifstream(message(root, "/cpu", group, "/cpu.cfs_quota_us")) >> quota;
      std::ifstream(message(root, "/cpu", group, "/cpu.cfs_period_us")) >> period;
    }
    if (quota > 0 && period > 0) cores = std::min(cores, quota / period);
    if (group.find('/') == std::string::npos) return cores;
  }
}

/// Infinite without a container's limit.
[[gnu::cold]] inline double allowed_cores() {
  double cores = std::numeric_limits<double>::infinity();
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (line.starts_with("0::") || line.find(":cpu,") != std::string::npos || line.find(":cpu:") != std::string::npos) {
      cores = std::min(cores, std::ceil(core_quota("/sys/fs/cgroup", line.substr(line.rfind(':') + 1))));
    }
  }
  return cores;
}

[[gnu::cold]] inline int available_threads() {
  double count = std::thread::hardware_concurrency();
#ifdef __linux__
  if (cpu_set_t allowed; sched_getaffinity(0, sizeof allowed, &allowed) == 0) count = CPU_COUNT(&allowed);
#endif
  return std::max(1, static_cast<int>(std::min(count, allowed_cores())));
}

}  // namespace halfstep::detail
