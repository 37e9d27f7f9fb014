#pragma once

#include <halfstep/host/limits.hpp>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <sstream>
#include <thread>
#include <vector>

#ifdef __linux__
#include <sched.h>
#endif

// The formats are those of cgroups(7), proc_pid_mountinfo(5) and the kernel's admin guide.
namespace halfstep::detail {
namespace cgroups {

/// Empty if there is no such file.
[[gnu::cold]] HALFSTEP_CORE_INLINE std::string text_of(const std::string& path) {
  std::string text;
  std::FILE* const file = std::fopen(path.c_str(), "re");
  if (file == nullptr) return text;
  char block[4096];
  while (const std::size_t size = std::fread(block, 1, sizeof block, file)) text.append(block, size);
  std::fclose(file);
  return text;
}

/// The number after `key` in a file of such lines; with an empty key, the file's first. "max" is no number.
[[gnu::cold]] HALFSTEP_CORE_INLINE std::optional<Index> figure_in(const std::string& path,
                                                                  const std::string& key = "") {
  std::istringstream file(text_of(path));
  for (std::string word; !key.empty() && file >> word && word != key;) {
  }
  Index value = 0;
  return file >> value ? std::optional(value) : std::nullopt;
}

[[gnu::cold]] HALFSTEP_CORE_INLINE bool lists(const std::string& names, const std::string& name) {
  return ("," + names + ",").find("," + name + ",") != std::string::npos;
}

/// A field of mountinfo, in which a blank is \040.
[[gnu::cold]] HALFSTEP_CORE_INLINE std::string field(const std::string& line, int number) {
  std::string text;
  for (std::size_t i = 0; i < line.size() && number >= 0; ++i) {
    if (line[i] == ' ') {
      --number;
    } else if (number == 0 && line[i] == '\\') {
      text += static_cast<char>(std::strtol(line.substr(i + 1, 3).c_str(), nullptr, 8));
      i += 3;
    } else if (number == 0) {
      text += line[i];
    }
  }
  return text;
}

/// Adds the folders of a group and of its parents, wherever its hierarchy is mounted. That of version 2 has no
/// `controller`.
[[gnu::cold]] HALFSTEP_CORE_INLINE void add_folders(std::vector<std::string>& folders, const std::string& root,
                                                    const std::string& controller, const std::string& group) {
  std::istringstream mounts(text_of(root + "/proc/self/mountinfo"));
  for (std::string line; std::getline(mounts, line);) {
    const std::string system = line.substr(std::min(line.find(" - "), line.size()));
    if (field(system, 2) != (controller.empty() ? "cgroup2" : "cgroup")) continue;
    if (!controller.empty() && !lists(field(system, 4), controller)) continue;
    // A container often sees only its own group, mounted as if it were the top.
    const std::string top = field(line, 3) == "/" ? "" : field(line, 3);
    if (!(group + "/").starts_with(top + "/")) continue;
    for (std::string below = group.substr(top.size());; below.resize(below.rfind('/'))) {
      folders.push_back(root);
      folders.back().append(field(line, 4)).append(below).append("/");
      if (below.find('/') == std::string::npos) break;
    }
  }
}

/// Those of every group whose limits on a resource bind this process.
[[gnu::cold]] HALFSTEP_CORE_INLINE std::vector<std::string> folders_for(const std::string& root,
                                                                        const std::string& controller) {
  std::vector<std::string> folders;
  std::istringstream groups(text_of(root + "/proc/self/cgroup"));
  // Each line is "number:controllers:path", and the path may hold colons too.
  for (std::string line; std::getline(groups, line);) {
    const std::size_t first = line.find(':'), second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first + 1, second - first - 1);
    if (controllers.empty() || lists(controllers, controller))
      add_folders(folders, root, controllers.empty() ? "" : controller, line.substr(second + 1));
  }
  return folders;
}

/// Cached files count as free.
[[gnu::cold]] HALFSTEP_CORE_INLINE Index memory_left_in(const std::string& folder) {
  constexpr Index unlimited = std::numeric_limits<Index>::max();
  const auto figure = [&](const char* file, const char* key, Index otherwise) {
    return figure_in(folder + "memory." + file, key).value_or(otherwise);
  };
  // Past `high`, the kernel all but stops a process. Version 1 also gives the lowest limit of parents that we cannot
  // see.
  const Index limit =
      std::min({figure("max", "", unlimited), figure("high", "", unlimited), figure("limit_in_bytes", "", unlimited),
                figure("stat", "hierarchical_memory_limit", unlimited)});
  if (limit == unlimited) return unlimited;
  const Index used = figure("current", "", figure("usage_in_bytes", "", 0));
  const Index cached = figure("stat", "total_active_file", figure("stat", "active_file", 0)) +
                       figure("stat", "total_inactive_file", figure("stat", "inactive_file", 0));
  return most(0, limit - most(0, used - cached));
}

}  // namespace cgroups

[[gnu::cold]] HALFSTEP_CORE_INLINE double allowed_cores(const std::string& root) {
  double cores = std::numeric_limits<double>::infinity();
  for (const std::string& folder : cgroups::folders_for(root, "cpu")) {
    Index quota = 0, period = 0;
    if (!(std::istringstream(cgroups::text_of(folder + "cpu.max")) >> quota >> period)) {
      quota = cgroups::figure_in(folder + "cpu.cfs_quota_us").value_or(0);
      period = cgroups::figure_in(folder + "cpu.cfs_period_us").value_or(0);
    }
    if (quota > 0 && period > 0) cores = std::min(cores, static_cast<double>(ceil_div(quota, period)));
  }
  return cores;
}

[[gnu::cold]] HALFSTEP_CORE_INLINE int available_threads() {
  double count = std::thread::hardware_concurrency();
#ifdef __linux__
  if (cpu_set_t allowed; sched_getaffinity(0, sizeof allowed, &allowed) == 0) count = CPU_COUNT(&allowed);
#endif
  return std::max(1, static_cast<int>(std::min(count, allowed_cores())));
}

[[gnu::cold]] HALFSTEP_CORE_INLINE std::optional<Index> free_host_memory(const std::string& root) {
  const auto kib = cgroups::figure_in(root + "/proc/meminfo", "MemAvailable:");
  if (!kib) return std::nullopt;
  Index left = *kib << 10;
  for (const std::string& folder : cgroups::folders_for(root, "memory"))
    left = least(left, cgroups::memory_left_in(folder));
  return left;
}

[[gnu::cold]] HALFSTEP_CORE_INLINE Index resident_bytes() {
  return cgroups::figure_in("/proc/self/status", "VmRSS:").value_or(0) << 10;
}

}  // namespace halfstep::detail
