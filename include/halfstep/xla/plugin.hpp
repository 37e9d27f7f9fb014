#pragma once

#include <halfstep/xla/devices.hpp>

#include <dlfcn.h>
#include <glob.h>

#include <cassert>
#include <cstddef>
#include <cstdint>
#include <cstdlib>

// Each field of PJRT_Api has the name of its own type, which GCC refuses under -Wpedantic unless it is an extension.
__extension__ extern "C" {
#include <pjrt_c_api.h>
}

/// The arguments of one of PJRT's functions, which begin with their own size.
#define HALFSTEP_PJRT_ARGUMENTS(name) ::halfstep::detail::xla::sized<PJRT_##name##_Args>(PJRT_##name##_Args_STRUCT_SIZE)

// Finding and loading a plugin. Only .ipp files include this.
namespace halfstep::detail::xla {

static_assert(PJRT_API_MAJOR == 0 && PJRT_API_MINOR >= Devices::oldest_api,
              "halfstep: this pjrt_c_api.h is too old; version 0.81 or a later 0.x is needed.");

template <class Arguments>
Arguments sized(std::size_t size) {
  Arguments arguments{};
  arguments.struct_size = size;
  return arguments;
}

/// The file that the user names, or else libtpu where pip or the system's loader has it.
inline std::string find_plugin() {
  for (const char* variable : {"PJRT_LIBRARY_PATH", "TPU_LIBRARY_PATH"}) {
    if (const char* path = std::getenv(variable); path != nullptr && *path != 0) return path;
  }
  std::vector<std::string> prefixes;
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    if (const char* prefix = std::getenv(variable)) prefixes.emplace_back(prefix);
  }
  prefixes.insert(prefixes.end(), {"~/.local", "/usr/local"});
  for (const std::string& prefix : prefixes) {
    glob_t found{};
    ::glob((prefix + "/lib/python3*/*-packages/libtpu/libtpu.so").c_str(), GLOB_TILDE, nullptr, &found);
    std::string path = found.gl_pathc > 0 ? found.gl_pathv[0] : "";
    ::globfree(&found);
    if (!path.empty()) return path;
  }
  return "libtpu.so";
}

class Plugin {
 public:
  explicit Plugin(const std::string& path) {
    void* const library = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr)
      fail("xla: cannot load a PJRT plugin; install libtpu, or set PJRT_LIBRARY_PATH to a plugin's file. ",
           ::dlerror());
    const auto get_api = bit_cast<const PJRT_Api* (*)()>(::dlsym(library, "GetPjrtApi"));
    require(get_api != nullptr, "xla: ", path, " is no PJRT plugin, since it lacks GetPjrtApi");
    api = get_api();
    const PJRT_Api_Version& own = api->pjrt_api_version;
    version = message(own.major_version, ".", own.minor_version);
    require(own.major_version == 0 && own.minor_version >= Devices::oldest_api, "xla: the plugin ", path,
            " has version ", version, " of PJRT's API, but 0.", Devices::oldest_api, " or a later 0.x is needed");
    auto start = HALFSTEP_PJRT_ARGUMENTS(Plugin_Initialize);
    check(api->PJRT_Plugin_Initialize(&start), "start the plugin");
  }

  /// Empty without an error.
  std::string take_message(PJRT_Error* error) const {
    if (error == nullptr) return "";
    auto read = HALFSTEP_PJRT_ARGUMENTS(Error_Message);
    read.error = error;
    api->PJRT_Error_Message(&read);
    std::string text(read.message, read.message_size);
    auto destroy = HALFSTEP_PJRT_ARGUMENTS(Error_Destroy);
    destroy.error = error;
    api->PJRT_Error_Destroy(&destroy);
    return text;
  }

  void check(PJRT_Error* error, const char* action) const {
    if (error != nullptr) fail("xla: cannot ", action, ": ", take_message(error));
  }

  std::shared_ptr<void> own(PJRT_Buffer* buffer) const {
    return {buffer, [this](PJRT_Buffer* owned) {
              auto destroy = HALFSTEP_PJRT_ARGUMENTS(Buffer_Destroy);
              destroy.buffer = owned;
              take_message(api->PJRT_Buffer_Destroy(&destroy));
            }};
  }

  std::shared_ptr<void> own(PJRT_Event* event) const {
    return {event, [this](PJRT_Event* owned) {
              auto destroy = HALFSTEP_PJRT_ARGUMENTS(Event_Destroy);
              destroy.event = owned;
              take_message(api->PJRT_Event_Destroy(&destroy));
            }};
  }

  std::shared_ptr<void> own(PJRT_LoadedExecutable* executable) const {
    return {executable, [this](PJRT_LoadedExecutable* owned) {
              auto destroy = HALFSTEP_PJRT_ARGUMENTS(LoadedExecutable_Destroy);
              destroy.executable = owned;
              take_message(api->PJRT_LoadedExecutable_Destroy(&destroy));
            }};
  }

  const PJRT_Api* api = nullptr;
  std::string version;
};

}  // namespace halfstep::detail::xla
