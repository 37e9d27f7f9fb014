#pragma once

#include <fcntl.h>
#include <unistd.h>

namespace halfstep::detail {

/// In a process that was started with standard error closed, the next file to be opened would take its number, and
/// would get our progress and warnings. This gives the number to /dev/null instead.
inline void reserve_standard_error() {
  if (::fcntl(STDERR_FILENO, F_GETFD) != -1) return;
  const int null = ::open("/dev/null", O_WRONLY);
  if (null < 0 || null == STDERR_FILENO) return;
  ::dup2(null, STDERR_FILENO);
  ::close(null);
}

}  // namespace halfstep::detail
