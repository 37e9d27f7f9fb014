#pragma once

#include <halfstep/numeric/config.hpp>

#include <string_view>

namespace halfstep {

/// A Log that writes to standard error. Lines may quote users' files, so control characters are spelled out.
HALFSTEP_TASKS_INLINE void print_line(std::string_view line);

}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_TASKS
#include <halfstep/tasks/print_line.ipp>
#endif
