#pragma once

#include <halfstep/io/file.hpp>
#include <halfstep/io/strings.hpp>
#include <halfstep/tensor/error.hpp>

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

namespace halfstep::detail {

inline bool is_commit_hash(std::string_view text) {
  return text.size() == 40 && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

/// One model's part of the cache that huggingface_hub keeps:
///
///     models--OWNER--NAME/blobs/ETAG              contents
///     models--OWNER--NAME/blobs/ETAG.incomplete   the start of a download
///     models--OWNER--NAME/snapshots/COMMIT/FILE   a relative link to a blob
///     models--OWNER--NAME/.no_exist/COMMIT/FILE   empty: that commit has no such file
///     models--OWNER--NAME/refs/REVISION           the commit that a branch or tag last stood for
///     .locks/models--OWNER--NAME/ETAG.lock        held with flock during a download
class HubCache {
 public:
  HubCache(const std::filesystem::path& root, std::string model) {
    if (const auto slash = model.find('/'); slash != std::string::npos) model.replace(slash, 1, "--");
    folder_ = root / ("models--" + model);
    locks_ = root / ".locks" / ("models--" + model);
  }

  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }
  bool has(const std::string& commit, const std::string& file) const { return is_file(snapshot(commit) / file); }

  bool known_absent(const std::string& commit, const std::string& file) const {
    return is_file(folder_ / ".no_exist" / commit / file);
  }

  /// Failure is ignored, so that a complete cache may be read-only.
  void mark_absent(const std::string& commit, const std::string& file) const {
    std::error_code ignored;
    const std::filesystem::path path = folder_ / ".no_exist" / commit / file;
    std::filesystem::create_directories(path.parent_path(), ignored);
    const Descriptor marker(path, O_WRONLY | O_CREAT);
  }

  std::optional<std::string> commit_of(const std::string& revision) const {
    if (is_commit_hash(revision)) return revision;
    const auto file = folder_ / "refs" / revision;
    if (!is_file(file)) return std::nullopt;
    std::string commit(trim(read_file(file)));
    return is_commit_hash(commit) ? std::optional(std::move(commit)) : std::nullopt;
  }

  void set_commit(const std::string& revision, const std::string& commit) const {
    if (commit_of(revision) == commit) return;
    const auto file = folder_ / "refs" / revision;
    create_folders(file.parent_path());
    write_file(file, commit);
  }

  /// Puts a file in a snapshot. `download` creates the blob, and runs only if it is absent once we hold its lock.
  void add(const std::string& commit, const std::string& file, const std::string& etag,
           const std::function<void(const std::filesystem::path&)>& download,
           const std::function<void()>& before_waiting) const {
    const auto blob = folder_ / "blobs" / etag;
    const auto link = snapshot(commit) / file;
    for (const auto& needed : {blob.parent_path(), link.parent_path(), locks_}) create_folders(needed);
    const auto lock_path = locks_ / (etag + ".lock");
    const Descriptor lock(lock_path, O_RDWR | O_CREAT);
    if (!lock.is_open()) fail_system("create", lock_path);
    // Some network file systems have no locks. Blobs appear atomically, so that costs at most a second download.
    if (acquire(lock, before_waiting)) remove_leftovers(etag);
    if (has(commit, file)) return;
    if (!is_file(blob)) download(blob);

    std::error_code error;
    std::filesystem::remove(folder_ / ".no_exist" / commit / file, error);
    std::filesystem::remove(link, error);  // a link whose blob was deleted
    std::filesystem::create_symlink(blob.lexically_relative(link.parent_path()), link, error);
    // Where there are no links, huggingface_hub too keeps the file itself in the snapshot.
    if (error && error != std::errc::file_exists) std::filesystem::rename(blob, link, error);
    if (!has(commit, file)) fail_system("create", link, error.value());
  }

 private:
  static bool acquire(const Descriptor& lock, const std::function<void()>& before_waiting) {
    if (::flock(lock.get(), LOCK_EX | LOCK_NB) == 0) return true;
    if (errno != EWOULDBLOCK) return false;
    before_waiting();
    while (::flock(lock.get(), LOCK_EX) != 0) {
      if (errno != EINTR) return false;
    }
    return true;
  }

  /// What huggingface_hub left behind when it was killed during a download, under names that no one resumes from.
  void remove_leftovers(const std::string& etag) const {
    std::error_code ignored;
    for (const auto& entry : std::filesystem::directory_iterator(folder_ / "blobs", ignored)) {
      const std::string name = entry.path().filename().string();
      if (name.starts_with(etag + ".") && name.ends_with(".incomplete") && name != etag + ".incomplete") {
        std::filesystem::remove(entry.path(), ignored);
      }
    }
  }

  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

}  // namespace halfstep::detail
