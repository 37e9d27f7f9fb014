#pragma once

#include <halfstep/tensor/error.hpp>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

namespace halfstep::detail {

/// Call it straight after the system call that failed, while `errno` still holds the reason.
[[noreturn]] inline void fail_system(const char* action, const std::filesystem::path& path, int reason = errno) {
  fail("cannot ", action, " ", path.string(), ": ", std::generic_category().message(reason));
}

/// The status with links followed. A path that is absent is no error, but one that we may not look at is.
inline std::filesystem::file_status status_of(const std::filesystem::path& path) {
  std::error_code error;
  const auto status = std::filesystem::status(path, error);
  if (!std::filesystem::status_known(status)) fail_system("look at", path, error.value());
  return status;
}

inline bool is_file(const std::filesystem::path& path) { return std::filesystem::is_regular_file(status_of(path)); }
inline bool is_folder(const std::filesystem::path& path) { return std::filesystem::is_directory(status_of(path)); }

inline void create_folders(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) fail_system("create the folder", folder, error.value());
}

/// In byte order. A folder that is absent has none.
inline std::vector<std::string> names_in(const std::filesystem::path& folder) {
  std::set<std::string> names;
  if (!is_folder(folder)) return {};
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error))
    names.insert(entry.path().filename().string());
  if (error) fail_system("list", folder, error.value());
  return {names.begin(), names.end()};
}

/// Whether a name that came from a file or a server stays inside the folder it is appended to.
inline bool is_plain_file_name(std::string_view name) {
  constexpr std::string_view forbidden("/\\\0", 3);
  return !name.empty() && name != "." && name != ".." && name.find_first_of(forbidden) == std::string_view::npos;
}

/// If a standard stream is closed, the next file gets its number, and what is printed would land in that file.
inline int above_standard_streams(int descriptor) {
  if (descriptor < 0 || descriptor > STDERR_FILENO) return descriptor;
  const int moved = ::fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  ::close(descriptor);
  return moved;
}

/// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor(const std::filesystem::path& path, int flags)
      : value_(above_standard_streams(::open(path.c_str(), flags | O_CLOEXEC, 0666))) {}
  /// A second one for what is open already.
  explicit Descriptor(int other) : value_(::fcntl(other, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (is_open()) ::close(value_);
  }

  bool is_open() const { return value_ >= 0; }
  int get() const { return value_; }

  /// Network file systems report a full disk as late as this, so writers need the result.
  bool close() { return ::close(std::exchange(value_, -1)) == 0; }

 private:
  int value_;
};

/// Makes the names in a folder survive a power cut.
inline void sync_folder(const std::filesystem::path& folder) {
  const Descriptor handle(folder, O_RDONLY | O_DIRECTORY);
  if (!handle.is_open() || (::fsync(handle.get()) != 0 && errno != EINVAL)) fail_system("sync", folder);
}

/// Gives a file that replaces another the same permissions. The group's go with the group, or are dropped.
inline void inherit_permissions(const Descriptor& file, const struct stat& old) {
  const bool same_group = ::fchown(file.get(), static_cast<uid_t>(-1), old.st_gid) == 0;
  // Only a file system that has no permissions refuses this to the file's owner.
  ::fchmod(file.get(), old.st_mode & (same_group ? 0777 : 0707));
}

inline void read_at(int descriptor, const std::filesystem::path& path, std::uint64_t offset, std::span<std::byte> out) {
  while (!out.empty()) {
    const auto count = ::pread(descriptor, out.data(), out.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_system("read", path);
    if (count == 0) fail(path.string(), " is truncated: it ends before byte ", offset + out.size());
    out = out.subspan(static_cast<std::size_t>(count));
    offset += static_cast<std::uint64_t>(count);
  }
}

/// A file read at explicit offsets, so that threads can share it.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path) : path_(std::move(path)), descriptor_(path_, O_RDONLY) {
    if (!descriptor_.is_open()) fail_system("open", path_);
  }

  const std::filesystem::path& path() const { return path_; }

  std::uint64_t size() const {
    struct stat status {};
    if (::fstat(descriptor_.get(), &status) != 0) fail_system("read", path_);
    return static_cast<std::uint64_t>(status.st_size);
  }

  void read(std::uint64_t offset, std::span<std::byte> out) const { read_at(descriptor_.get(), path_, offset, out); }

 private:
  std::filesystem::path path_;
  Descriptor descriptor_;
};

inline void write_all(const Descriptor& file, const std::filesystem::path& path, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const auto count = ::write(file.get(), bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_system("write", path);
    bytes = bytes.subspan(static_cast<std::size_t>(count));
  }
}

/// A file that others may read while it is written. It starts with its first `kept` bytes.
class GrowingFile {
 public:
  explicit GrowingFile(std::filesystem::path path, std::uint64_t kept = 0)
      : path_(std::move(path)), descriptor_(path_, O_WRONLY | O_CREAT | O_APPEND) {
    if (!descriptor_.is_open() || ::ftruncate(descriptor_.get(), static_cast<off_t>(kept)) != 0)
      fail_system("write", path_);
  }

  void write(std::string_view text) { write_all(descriptor_, path_, std::as_bytes(std::span(text))); }

 private:
  std::filesystem::path path_;
  Descriptor descriptor_;
};

/// A file that appears under its name whole or not at all. Without `commit` the old contents stay.
class AtomicFile {
 public:
  static constexpr std::string_view temporary_suffix = ".incomplete";

  explicit AtomicFile(std::filesystem::path path)
      : path_(std::move(path)), temporary_(temporary_name(path_)), descriptor_(temporary_, create_new) {
    if (!descriptor_.is_open()) fail_system("write", path_);
    if (struct stat old{}; ::stat(path_.c_str(), &old) == 0) inherit_permissions(descriptor_, old);
  }
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile() {
    if (!committed_) ::unlink(temporary_.c_str());
  }

  void write(std::span<const std::byte> bytes) { write_all(descriptor_, path_, bytes); }
  void write(std::string_view text) { write(std::as_bytes(std::span(text.data(), text.size()))); }

  void commit() {
    // Without the sync, a power cut could leave the new name on an empty file. EINVAL: this file system has none.
    if (::fsync(descriptor_.get()) != 0 && errno != EINVAL) fail_system("write", path_);
    if (!descriptor_.close()) fail_system("write", path_);
    std::error_code error;
    std::filesystem::rename(temporary_, path_, error);
    if (error) fail_system("write", path_, error.value());
    committed_ = true;
  }

 private:
  static constexpr int create_new = O_WRONLY | O_CREAT | O_EXCL;

  /// The time is there because containers that share a folder often have the same process id.
  static std::filesystem::path temporary_name(const std::filesystem::path& path) {
    static std::atomic<unsigned> count{0};
    const auto time = static_cast<std::uint64_t>(std::chrono::system_clock::now().time_since_epoch().count());
    return path.string() + "." + std::to_string(::getpid()) + "-" + std::to_string(count++) + "-" +
           std::to_string(time) + std::string(temporary_suffix);
  }

  std::filesystem::path path_;
  std::filesystem::path temporary_;
  Descriptor descriptor_;
  bool committed_ = false;
};

/// Reads to the end instead of asking for a size, so pipes work too.
template <class Take>
void for_each_block(const Descriptor& file, const std::filesystem::path& path, const Take& take) {
  std::string block(std::size_t{1} << 16, '\0');
  for (ssize_t count = 0; (count = ::read(file.get(), block.data(), block.size())) != 0;) {
    if (count < 0 && errno != EINTR) fail_system("read", path);
    if (count > 0) take(std::string_view(block.data(), static_cast<std::size_t>(count)));
  }
}

/// For the files that describe a model. XLM-R's tokenizer.json, among the largest, has 17 MB.
inline std::string read_file(const std::filesystem::path& path) {
  constexpr std::size_t max_mib = 256;
  const Descriptor file(path, O_RDONLY);
  if (!file.is_open()) fail_system("open", path);
  const auto require_within_limit = [&](std::uint64_t size) {
    require(size <= max_mib << 20, path.string(), " is larger than the limit of ", max_mib, " MiB");
  };
  std::string contents;
  if (struct stat status{}; ::fstat(file.get(), &status) == 0) {
    require_within_limit(status.st_size);
    contents.reserve(status.st_size);
  }
  for_each_block(file, path, [&](std::string_view block) {
    require_within_limit(contents.size() + block.size());
    contents += block;
  });
  return contents;
}

inline void write_file(const std::filesystem::path& path, std::string_view contents) {
  AtomicFile file(path);
  file.write(contents);
  file.commit();
}

}  // namespace halfstep::detail
