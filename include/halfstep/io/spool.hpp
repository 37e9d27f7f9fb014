#pragma once

#include <halfstep/io/file.hpp>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <string>

namespace halfstep::detail {

/// Bytes that are appended, and then read by any number of threads. Beyond a limit they go to a file without a
/// name, which therefore ends with the process, however that ends.
class Spool {
 public:
  static constexpr std::size_t memory_limit = std::size_t{16} << 20;
  /// For what is mostly read in order, and so loses little on disk.
  static constexpr std::size_t small_limit = std::size_t{4} << 20;

  Spool() = default;
  explicit Spool(std::size_t limit) : limit_(limit) {}
  Spool(const Spool&) = delete;
  Spool& operator=(const Spool&) = delete;
  ~Spool() {
    if (file_ >= 0) ::close(file_);
  }

  std::uint64_t size() const { return stored_ + tail_.size(); }

  void append(std::string_view bytes) {
    const std::size_t room = stored_ == 0 ? limit_ : block_bytes;
    if (tail_.size() + bytes.size() > room) {
      store(tail_);
      std::string().swap(tail_);
      if (bytes.size() > block_bytes) return store(bytes);
    }
    // Growing by steps would hold two copies. What is reserved takes no memory until it is written.
    if (tail_.size() + bytes.size() > std::max(tail_.capacity(), block_bytes)) tail_.reserve(room);
    tail_ += bytes;
  }

  /// Forgets what lies beyond `size`.
  void shorten(std::uint64_t size) {
    stored_ = std::min(stored_, size);
    tail_.resize(size - stored_);
  }

  void read(std::uint64_t offset, std::span<char> out) const {
    const auto on_disk =
        static_cast<std::size_t>(std::min<std::uint64_t>(out.size(), stored_ - std::min(stored_, offset)));
    read_at(file_, folder_, offset, std::as_writable_bytes(out.first(on_disk)));
    if (on_disk < out.size()) tail_.copy(out.data() + on_disk, out.size() - on_disk, offset + on_disk - stored_);
  }

 private:
  static constexpr std::size_t block_bytes = std::size_t{1} << 20;

  void store(std::string_view bytes) {
    if (file_ < 0) {
      // Not /tmp, which is often held in memory.
      const char* chosen = std::getenv("TMPDIR");
      folder_ = chosen != nullptr && *chosen != '\0' ? chosen : "/var/tmp";
      std::string name = (folder_ / "halfstep-XXXXXX").string();
      file_ = above_standard_streams(::mkostemp(name.data(), O_CLOEXEC));
      if (file_ < 0) fail_system(action, folder_);
      ::unlink(name.c_str());
    }
    for (std::size_t done = 0; done < bytes.size();) {
      const auto count = ::pwrite(file_, bytes.data() + done, bytes.size() - done, static_cast<off_t>(stored_ + done));
      if (count < 0 && errno != EINTR) fail_system(action, folder_);
      done += static_cast<std::size_t>(std::max<ssize_t>(count, 0));
    }
    stored_ += bytes.size();
  }

  static constexpr const char* action = "keep an index or unpacked data (TMPDIR names another place) in";
  std::size_t limit_ = memory_limit;
  std::filesystem::path folder_;
  int file_ = -1;
  std::uint64_t stored_ = 0;
  std::string tail_;
};

}  // namespace halfstep::detail
