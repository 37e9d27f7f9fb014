#pragma once

#include <halfstep/io/strings.hpp>
#include <halfstep/tasks/print_line.hpp>

#include <cstdio>

namespace halfstep {

HALFSTEP_TASKS_INLINE void print_line(std::string_view line) {
  std::fputs((detail::printable(line) + '\n').c_str(), stderr);
}

}  // namespace halfstep
