#pragma once

#include <halfstep/autograd/paths.hpp>
#include <halfstep/tensor/error.hpp>

#include <fnmatch.h>

namespace halfstep::detail {

[[gnu::cold]] HALFSTEP_CORE_INLINE std::string join_path(const std::string& parent, std::string_view name) {
  std::string path = parent;
  if (!parent.empty() && !name.empty()) path += '.';
  return path.append(name);
}

[[gnu::cold]] HALFSTEP_CORE_INLINE bool selects(const std::string& pattern, const std::string& path) {
  // A layer may have a name such as "heads[0]", so only * and ? are special.
  std::string glob;
  for (const char c : pattern) glob.append(c == '[' || c == '\\' ? "\\" : "").append(1, c);
  return ::fnmatch(glob.c_str(), path.c_str(), 0) == 0 || ::fnmatch((glob + ".*").c_str(), path.c_str(), 0) == 0;
}

[[gnu::cold]] HALFSTEP_CORE_INLINE void require_match(const std::string& pattern, const std::vector<std::string>& paths,
                                                      const char* op, const char* kind) {
  for (const std::string& path : paths) {
    if (selects(pattern, path)) return;
  }
  fail(op, ": the pattern '", pattern, "' matches no ", kind,
       paths.empty() ? "" : message("; their names run from '", paths.front(), "' to '", paths.back(), "'"));
}

}  // namespace halfstep::detail
