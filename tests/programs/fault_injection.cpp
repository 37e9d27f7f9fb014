// A library to preload. Once a program begins to save, it kills it just ahead of its HALFSTEP_KILL_AT-th call that
// changes a file. The C library's headers are left out, since their declarations differ from one version to the next.
#include <dlfcn.h>

#include <cstdarg>
#include <cstddef>

extern "C" {
char* getenv(const char* name);
long strtol(const char* text, char** end, int base);
char* strstr(const char* text, const char* part);
int raise(int signal);
}

namespace {

void count_call(const char* path = "") {
  constexpr int kill_signal = 9;
  static bool saving = false;
  static long calls = 0;
  saving = saving || strstr(path, ".halfstep-saving") != nullptr;
  if (saving && ++calls == strtol(getenv("HALFSTEP_KILL_AT"), nullptr, 10)) raise(kill_signal);
}

template <class Result = int, class... Arguments>
Result call_real(const char* name, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(dlsym(RTLD_NEXT, name))(arguments...);
}

template <class... Arguments>
int counted(const char* name, const char* path, Arguments... arguments) {
  count_call(path);
  return call_real(name, arguments...);
}

}  // namespace

extern "C" {

int mkdir(const char* path, unsigned mode) { return counted("mkdir", path, path, mode); }
int rmdir(const char* path) { return counted("rmdir", path, path); }
int remove(const char* path) { return counted("remove", path, path); }
int unlink(const char* path) { return counted("unlink", path, path); }
int unlinkat(int folder, const char* path, int flags) { return counted("unlinkat", path, folder, path, flags); }
int rename(const char* from, const char* to) { return counted("rename", from, from, to); }
int link(const char* from, const char* to) { return counted("link", to, from, to); }
int symlink(const char* target, const char* path) { return counted("symlink", path, target, path); }
int chmod(const char* path, unsigned mode) { return counted("chmod", path, path, mode); }

/// It guards against a power cut, not a kill, and would take most of the test's time.
int fsync(int /*file*/) {
  count_call();
  return 0;
}

int fchmodat(int folder, const char* path, unsigned mode, int flags) {
  return counted("fchmodat", path, folder, path, mode, flags);
}

int linkat(int from_folder, const char* from, int to_folder, const char* to, int flags) {
  return counted("linkat", to, from_folder, from, to_folder, to, flags);
}

int renameat2(int from_folder, const char* from, int to_folder, const char* to, unsigned flags) {
  return counted("renameat2", from, from_folder, from, to_folder, to, flags);
}

int open(const char* path, int flags, ...) {
  constexpr int create = 0100;
  va_list rest;
  va_start(rest, flags);
  const unsigned mode = va_arg(rest, unsigned);
  va_end(rest);
  if ((flags & create) != 0) count_call(path);
  return call_real("open", path, flags, mode);
}

/// Only the first of several writes to one file in a row counts.
long write(int file, const void* bytes, std::size_t count) {
  static int last_file = 0;
  if (file > 2 && file != last_file) count_call();
  last_file = file;
  return call_real<long>("write", file, bytes, count);
}
}
