#pragma once

#include <halfstep/io/file.hpp>
#include <halfstep/train/memory_plan.hpp>

#include <sys/file.h>

#include <ctime>
#include <memory>
#include <vector>

namespace halfstep::detail::tasks {

/// A folder that exists, can be written, and is used by no other run. If it was made for this one and stays empty, it
/// is removed again.
class FolderClaim {
 public:
  explicit FolderClaim(std::filesystem::path folder) : FolderClaim() {
    create(folder);
    lock(std::move(folder));
  }

  /// A new folder in `parent`, named for the time.
  static FolderClaim of_new_run(const std::filesystem::path& parent) {
    const std::time_t now = std::time(nullptr);
    std::tm local{};
    char stamp[32];
    std::strftime(stamp, sizeof stamp, "%Y-%m-%d_%H-%M-%S", ::localtime_r(&now, &local));
    FolderClaim claim;
    std::filesystem::path folder = parent / stamp;
    for (int number = 2; !claim.create(folder); ++number) folder = parent / message(stamp, "_", number);
    claim.lock(folder);
    return claim;
  }

  FolderClaim(FolderClaim&&) = default;
  ~FolderClaim() {
    for (auto folder = created_.rbegin(); folder != created_.rend(); ++folder) ::rmdir(folder->c_str());
  }

  const std::filesystem::path& path() const { return path_; }

  /// Takes room on the folder's disk, as a file without a name, which therefore ends with the process.
  void set_aside(Index bytes) {
    const std::filesystem::path name = path_ / ".room";
    room_ = std::make_unique<Descriptor>(name, O_WRONLY | O_CREAT | O_TRUNC);
    if (!room_->is_open()) fail_system("write to the output folder", path_);
    ::unlink(name.c_str());
    const int reason = ::posix_fallocate(room_->get(), 0, bytes);
    require(reason != ENOSPC && reason != EDQUOT && reason != EFBIG, "the output folder ", path_.string(),
            " has no room for the model's ", in_mib(bytes), " MiB: ", std::generic_category().message(reason));
  }

  void release_room() { room_.reset(); }

 private:
  FolderClaim() = default;

  /// Returns whether the folder is new.
  bool create(const std::filesystem::path& folder) {
    std::filesystem::path part;
    bool is_new = false;
    for (const std::filesystem::path& name : folder) {
      part /= name;
      is_new = !name.empty() && ::mkdir(part.c_str(), 0777) == 0;
      if (is_new) created_.push_back(part);
      const int reason = errno;
      std::error_code ignored;
      if (!std::filesystem::is_directory(part, ignored))
        fail_system("write to the output folder", folder, reason == EEXIST ? ENOTDIR : reason);
    }
    return is_new;
  }

  /// Some network file systems have no locks.
  void lock(std::filesystem::path folder) {
    path_ = std::move(folder);
    lock_ = std::make_unique<Descriptor>(path_, O_RDONLY | O_DIRECTORY);
    if (!lock_->is_open() || ::access(path_.c_str(), W_OK | X_OK) != 0)
      fail_system("write to the output folder", path_);
    if (::flock(lock_->get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return;
    created_.clear();
    fail("another run is using ", path_.string(), "; give another --output");
  }

  std::filesystem::path path_;
  std::vector<std::filesystem::path> created_;
  std::unique_ptr<Descriptor> lock_;
  std::unique_ptr<Descriptor> room_;
};

}  // namespace halfstep::detail::tasks
