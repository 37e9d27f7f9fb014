#pragma once

#include <halfstep/autograd/paths.hpp>
#include <halfstep/tensor/error.hpp>

namespace halfstep::detail {

[[gnu::cold]] HALFSTEP_CORE_INLINE std::string join_path(const std::string& parent, std::string_view name) {
  std::string path = parent;
  if (!parent.empty() && !name.empty()) path += '.';
  return path.append(name);
}

[[gnu::cold]] HALFSTEP_CORE_INLINE bool glob_matches(std::string_view pattern, std::string_view text) {
  std::size_t p = 0, t = 0, star = std::string_view::npos, resume = 0;
  while (t < text.size()) {
    if (p < pattern.size() && pattern[p] == '*') {
      star = p++;
      resume = t;
    } else if (p < pattern.size() && (pattern[p] == '?' || pattern[p] == text[t])) {
      ++p;
      ++t;
    } else if (star != std::string_view::npos) {
      p = star + 1;
      t = ++resume;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', p) == std::string_view::npos;
}

[[gnu::cold]] HALFSTEP_CORE_INLINE bool selects(const std::string& pattern, const std::string& path) {
  return glob_matches(pattern, path) || glob_matches(pattern + ".*", path);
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
