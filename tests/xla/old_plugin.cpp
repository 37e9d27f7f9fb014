// A PJRT plugin that has nothing but a version, which is too old.
#include <cassert>
#include <cstddef>
#include <cstdint>

__extension__ extern "C" {  // See halfstep/xla/plugin.hpp.
#include <pjrt_c_api.h>
}

extern "C" const PJRT_Api* GetPjrtApi() {  // NOLINT(readability-identifier-naming): PJRT's name
  static PJRT_Api api{};
  api.pjrt_api_version.minor_version = 40;
  return &api;
}
