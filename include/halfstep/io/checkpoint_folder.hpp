#pragma once

#include <halfstep/io/checkpoint_files.hpp>

#include <sys/file.h>

namespace halfstep::detail {

/// A run's checkpoints, each in a folder named for its step. Whenever the process dies, each is whole or absent.
class CheckpointFolder {
 public:
  explicit CheckpointFolder(std::filesystem::path folder) : folder_(std::move(folder)) {}

  /// Keeps other runs out from now on, and not only from the first checkpoint.
  void reserve() {
    if (!lock_ && is_folder(folder_)) claim();
  }

  const std::filesystem::path& path() const { return folder_; }

  std::filesystem::path path_of(Index step) const {
    const std::string digits = std::to_string(step);
    return folder_ / ("step-" + std::string(most(0, 8 - std::ssize(digits)), '0') + digits);
  }

  /// The newest first.
  std::vector<Index> steps() const {
    std::vector<Index> found;
    for (const std::filesystem::path& entry : entries()) {
      const std::string name = entry.filename().string();
      const Index step = name.size() > 5 ? std::strtoll(name.c_str() + 5, nullptr, 10) : -1;
      if (step >= 0 && path_of(step).filename() == name) found.push_back(step);
    }
    std::sort(found.rbegin(), found.rend());
    return found;
  }

  void add(Index step, const StateContents& contents) {
    const std::filesystem::path partial = path_of(step).concat(AtomicFile::temporary_suffix);
    try {
      create_folders(folder_);
      if (!lock_) claim(), sync_folder(folder_ / "..");
      require(!is_folder(path_of(step)), path_of(step).string(), " exists already");
      create_folders(partial);
      write_checkpoint(partial, contents);
      rename(partial, path_of(step));
      sync_folder(folder_);
    } catch (const Error& error) {
      std::error_code ignored;
      if (lock_) std::filesystem::remove_all(partial, ignored);
      const std::vector<Index> others = steps();
      fail("the checkpoint of step ", step, " could not be saved: ", error.what(),
           others.empty() ? "" : message(". That of step ", others[0], " is still usable"));
    }
  }

  void remove(Index step) const {
    const std::filesystem::path leaving = path_of(step).concat(AtomicFile::temporary_suffix);
    rename(path_of(step), leaving);
    erase(leaving);
  }

  /// Out of the way, but not lost.
  std::filesystem::path set_aside(Index step) const {
    std::filesystem::path aside = path_of(step).concat(".damaged");
    while (is_folder(aside)) aside.concat(".damaged");
    rename(path_of(step), aside);
    return aside;
  }

 private:
  /// Keeps other runs out, and clears up after one that was killed. Some network file systems have no locks.
  void claim() {
    auto lock = std::make_unique<Descriptor>(folder_, O_RDONLY | O_DIRECTORY);
    if (!lock->is_open()) fail_system("open", folder_);
    require(::flock(lock->get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK, "another run is using ",
            folder_.string());
    lock_ = std::move(lock);
    for (const std::filesystem::path& entry : entries()) {
      if (entry.filename().string().starts_with("step-") && entry.extension() == AtomicFile::temporary_suffix)
        erase(entry);
    }
  }

  std::vector<std::filesystem::path> entries() const {
    std::error_code error;
    if (!is_folder(folder_)) return {};
    const std::filesystem::directory_iterator first(folder_, error);
    if (error) fail_system("list", folder_, error.value());
    return {begin(first), end(first)};
  }

  static void rename(const std::filesystem::path& from, const std::filesystem::path& to) {
    if (::rename(from.c_str(), to.c_str()) != 0) fail_system("rename", from);
  }

  static void erase(const std::filesystem::path& path) {
    std::error_code error;
    std::filesystem::remove_all(path, error);
    if (error) fail_system("remove", path, error.value());
  }

  std::filesystem::path folder_;
  std::unique_ptr<Descriptor> lock_;
};

}  // namespace halfstep::detail
