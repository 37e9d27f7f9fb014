#pragma once

#include <halfstep/numeric/config.hpp>
#include <halfstep/tensor/error.hpp>

#include <algorithm>
#include <fstream>
#include <limits>
#include <optional>
#include <string>

namespace halfstep::detail {

/// The number after `key` in a file of such lines; with an empty key, the file's first.
[[gnu::cold]] inline std::optional<Index> figure_in(const std::string& path, const std::string& key = "") {
  std::ifstream file(path);
  for (std::string word; !key.empty() && file >> word && word != key;) {
  }
  Index value = 0;
  return file >> value ? std::optional(value) : std::nullopt;
}

/// What a control group and its parents still allow, for both versions of cgroups. Cached files count as free.
[[gnu::cold]] inline Index memory_left_in_group(const std::string& root, std::string group) {
  Index left = std::numeric_limits<Index>::max();
  for (;; group.resize(group.rfind('/'))) {
    for (const bool old : {false, true}) {
      const std::string files = message(root, old ? "/memory" : "", group, "/memory.");
      const auto limit = figure_in(files + (old ? "limit_in_bytes" : "max"));
      if (!limit) continue;
      Index used = figure_in(files + (old ? "usage_in_bytes" : "current")).value_or(0);
      for (const char* cache : {"active_file", "inactive_file"})
        used -= figure_in(files + "stat", message(old ? "total_" : "", cache)).value_or(0);
      left = std::min(left, std::max<Index>(0, *limit - std::max<Index>(0, used)));
    }
    if (group.find('/') == std::string::npos) return left;
  }
}

/// What this process could take without swapping; nothing where the system does not say.
[[gnu::cold]] inline std::optional<Index> free_host_memory() {
  const auto kib = figure_in("/proc/meminfo", "MemAvailable:");
  if (!kib) return std::nullopt;
  Index left = *kib << 10;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (line.starts_with("0::") || line.find(":memory:") != std::string::npos)
      left = std::min(left, memory_left_in_group("/sys/fs/cgroup", line.substr(line.rfind(':') + 1)));
  }
  return left;
}

[[gnu::cold]] inline Index resident_bytes() { return figure_in("/proc/self/status", "VmRSS:").value_or(0) << 10; }

}  // namespace halfstep::detail
