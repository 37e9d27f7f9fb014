#pragma once

#include <halfstep/numeric/config.hpp>

#include <optional>
#include <string>

// What the machine, and the container that this process is in, allow it. `root` stands for "/".
namespace halfstep::detail {

/// The cores' worth of time that the process's control groups allow, rounded up. Infinite without a limit.
double allowed_cores(const std::string& root = "");

/// As many as affinity and those limits allow.
int available_threads();

/// What this process could take without swapping or being throttled; nothing where the system does not say.
std::optional<Index> free_host_memory(const std::string& root = "");

Index resident_bytes();

}  // namespace halfstep::detail

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/host/limits.ipp>
#endif
