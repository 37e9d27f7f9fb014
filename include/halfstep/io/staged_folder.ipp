#pragma once

#include <halfstep/io/staged_folder.hpp>

#include <sys/file.h>

#include <algorithm>
#include <vector>

namespace halfstep::detail {

/// The steps of a commit. All its state is on disk, in the work folder, so that another process can take over:
///
///     lock       held by the writer
///     new/NAME   the files to come
///     old/NAME   links to the files to go
///     plan       the names that change, each after '+' if it has a new file and else after '-'
///     current    a link to old or to new
///     unlinked   present once a commit without links has begun
class FolderSwitch {
 public:
  using Path = std::filesystem::path;

  explicit FolderSwitch(
      const Path& folder, std::function<void()> on_change = [] {})
      : folder_(folder), work_(folder / StagedFolder::work_name), on_change_(std::move(on_change)) {}

  Path staging() const { return work_ / "new"; }
  bool is_half_done() const { return ::access((work_ / "unlinked").c_str(), F_OK) == 0; }

  /// The last writer removes the lock's file, so a lock counts only if its file is still there.
  [[gnu::cold]] std::unique_ptr<Descriptor> lock() const {
    const Path path = work_ / "lock";
    for (;;) {
      create_folders(folder_);
      if (::mkdir(work_.c_str(), 0777) != 0 && errno != EEXIST) fail_system("write", folder_);
      auto file = std::make_unique<Descriptor>(path, O_RDWR | O_CREAT);
      if (!file->is_open() && errno == ENOENT && !is_link(work_) && !is_link(path)) continue;
      if (!file->is_open()) fail_system("write", path);
      // Any other failure means that the file system has no locks.
      if (::flock(file->get(), LOCK_EX) != 0 && errno == EINTR) continue;
      struct stat held {};
      struct stat named {};
      if (::fstat(file->get(), &held) != 0) fail_system("look at", path);
      if (::stat(path.c_str(), &named) == 0 && named.st_ino == held.st_ino) return file;
    }
  }

  /// What is left is harmless, and the next writer removes it.
  void unlock(std::unique_ptr<Descriptor>& lock) const {
    ::unlink((work_ / "lock").c_str());
    lock.reset();
    ::rmdir(work_.c_str());
  }

  [[gnu::cold]] void commit(const std::set<std::string>& dropped) const {
    std::set<std::string> coming;
    for (const std::string& name : names_in(staging())) list_files(staging(), name, coming);
    std::set<std::string> names = coming;
    for (const std::string& name : dropped) list_files(folder_, name, names);
    std::string plan;
    for (const std::string& name : names) {
      require_place_for(name);
      plan += (coming.contains(name) ? '+' : '-') + name + '\0';
    }
    seal(coming, names);
    write_file(work_ / "plan", plan);
    if (prepare_links(names)) {
      for (const std::string& name : names) replace_by_link(folder_ / name, link_target(name));
      sync_parents(folder_, names);
      replace_by_link(work_ / "current", "new");
    } else {
      ::unlink((work_ / "current").c_str());
      write_file(work_ / "unlinked", "");
      on_change_();
    }
    sync_folder(work_);
    settle();
    for (const std::string& name : dropped) remove_empty_folders(folder_ / name);
  }

  /// Leaves plain files in the folder: the new ones if the switch has been made, else the old ones.
  [[gnu::cold]] void settle() const {
    if (is_file(work_ / "plan")) {
      std::set<std::string> names;
      std::set<std::string> coming;
      const std::string plan = read_file(work_ / "plan");
      for (std::size_t at = 0; at < plan.size(); at = plan.find('\0', at) + 1) {
        const std::string name = plan.c_str() + at + 1;
        require(plan.back() == '\0' && stays_inside(name), (work_ / "plan").string(), " is damaged");
        names.insert(name);
        if (plan[at] == '+') coming.insert(name);
      }
      if (is_half_done()) {
        exchange_files(names, coming);
      } else {
        resolve_links(names);
      }
      sync_parents(folder_, names);
    }
    for (const char* name : {"plan", "unlinked", "current"}) erase(work_ / name);
    for (const std::string& name : names_in(work_)) {
      if (name != "lock") erase(work_ / name);
    }
  }

  static bool stays_inside(const Path& name) {
    return !name.empty() && std::all_of(name.begin(), name.end(), [](const Path& part) {
      return !part.empty() && part != "/" && part != "." && part != ".." && part != StagedFolder::work_name;
    });
  }

 private:
  /// Links are not followed.
  static std::filesystem::file_type type_of(const Path& path) {
    std::error_code ignored;
    return std::filesystem::symlink_status(path, ignored).type();
  }
  static bool is_present(const Path& path) { return type_of(path) != std::filesystem::file_type::not_found; }
  static bool is_link(const Path& path) { return type_of(path) == std::filesystem::file_type::symlink; }
  static bool is_subfolder(const Path& path) { return type_of(path) == std::filesystem::file_type::directory; }

  static void list_files(const Path& root, const std::string& name, std::set<std::string>& files) {
    if (is_subfolder(root / name)) {
      for (const std::string& inner : names_in(root / name)) list_files(root, message(name, '/', inner), files);
    } else if (is_present(root / name)) {
      files.insert(name);
    }
  }

  static void remove_empty_folders(const Path& path) {
    if (!is_subfolder(path)) return;
    for (const std::string& name : names_in(path)) remove_empty_folders(path / name);
    ::rmdir(path.c_str());
  }

  static void sync_parents(const Path& root, const std::set<std::string>& names) {
    std::set<Path> parents{root};
    for (const std::string& name : names) parents.insert((root / name).parent_path());
    for (const Path& parent : parents) {
      if (is_folder(parent)) sync_folder(parent);
    }
  }

  /// Whatever would stop a rename halfway through must show before the first.
  void require_place_for(const std::string& name) const {
    require(!is_subfolder(folder_ / name), "cannot write ", (folder_ / name).string(), ": it is a folder");
    struct stat work {};
    if (::stat(work_.c_str(), &work) != 0) fail_system("look at", work_);
    for (Path part = Path(name).parent_path(); !part.empty(); part = part.parent_path()) {
      struct stat parent {};
      if (::lstat((folder_ / part).c_str(), &parent) != 0) continue;
      require(S_ISDIR(parent.st_mode) && parent.st_dev == work.st_dev, "cannot write ", (folder_ / name).string(), ": ",
              part.string(), " is a file, a link or a mount point");
      if (::access((folder_ / part).c_str(), W_OK) != 0) fail_system("write", folder_ / part);
    }
  }

  /// Sets the new files' permissions, puts them on the disk, and lets readers reach them.
  void seal(const std::set<std::string>& coming, const std::set<std::string>& names) const {
    mode_t allowed = 0777;
    for (const std::string& name : names) {
      if (struct stat old{}; ::stat((folder_ / name).c_str(), &old) == 0) allowed &= old.st_mode | 0700;
    }
    for (const std::string& name : coming) {
      const Descriptor file(staging() / name, O_RDONLY);
      struct stat status {};
      if (!file.is_open() || ::fstat(file.get(), &status) != 0) fail_system("write", folder_ / name);
      if (struct stat old{}; ::stat((folder_ / name).c_str(), &old) == 0) {
        inherit_permissions(file, old);
      } else {
        ::fchmod(file.get(), status.st_mode & allowed);
      }
      if (::fsync(file.get()) != 0 && errno != EINVAL) fail_system("write", folder_ / name);
    }
    std::error_code ignored;
    std::filesystem::permissions(staging(), status_of(work_).permissions(), ignored);
    sync_parents(staging(), coming);
  }

  /// False if the file system does not allow it. Nothing that a reader sees changes yet.
  bool prepare_links(const std::set<std::string>& names) const {
    if (::symlink("old", (work_ / "current").c_str()) != 0) return false;
    for (const std::string& name : names) {
      if (!is_present(folder_ / name)) continue;
      const Path kept = work_ / "old" / name;
      std::error_code error;
      std::filesystem::create_directories(kept.parent_path(), error);
      if (is_link(folder_ / name)) {
        // A relative link, as in the hub's cache, would lead elsewhere from here.
        const Path target = (folder_ / name).parent_path() / std::filesystem::read_symlink(folder_ / name, error);
        if (!error) std::filesystem::create_symlink(target, kept, error);
      } else {
        std::filesystem::create_hard_link(folder_ / name, kept, error);
      }
      if (error) return false;
    }
    sync_parents(work_ / "old", names);
    sync_folder(work_);
    return true;
  }

  static Path link_target(const std::string& name) {
    Path target;
    for (auto depth = std::count(name.begin(), name.end(), '/'); depth > 0; --depth) target /= "..";
    return target / StagedFolder::work_name / "current" / name;
  }

  void replace_by_link(const Path& path, const Path& target) const {
    if (::symlink(target.c_str(), (work_ / "link").c_str()) != 0) fail_system("write", path);
    move(work_ / "link", path);
  }

  /// A name that someone has replaced since is no longer ours to change.
  void resolve_links(const std::set<std::string>& names) const {
    for (const std::string& name : names) {
      std::error_code ignored;
      if (std::filesystem::read_symlink(folder_ / name, ignored) != link_target(name)) continue;
      if (is_present(work_ / "current" / name)) {
        move(work_ / "current" / name, folder_ / name);
      } else {
        erase(folder_ / name);
      }
    }
  }

  /// A file whose presence makes a folder load goes first and comes last.
  void exchange_files(const std::set<std::string>& names, const std::set<std::string>& coming) const {
    std::vector<std::string> order;
    for (const char* key : {"config.json", "adapter_config.json", "tokenizer.json", "vocab.txt", ""}) {
      for (const std::string& name : names) {
        const bool listed = std::find(order.begin(), order.end(), name) != order.end();
        if (!listed && (*key == '\0' || Path(name).filename() == key)) order.push_back(name);
      }
    }
    for (const std::string& name : order) {
      if (!coming.contains(name) || is_present(staging() / name)) erase(folder_ / name);
    }
    sync_parents(folder_, names);
    for (auto name = order.rbegin(); name != order.rend(); ++name) {
      if (is_present(staging() / *name)) move(staging() / *name, folder_ / *name);
    }
  }

  void move(const Path& from, const Path& to) const {
    create_folders(to.parent_path());
    if (::rename(from.c_str(), to.c_str()) != 0) fail_system("write", to);
    on_change_();
  }

  void erase(const Path& path) const {
    std::error_code error;
    const bool removed = std::filesystem::remove_all(path, error) > 0;
    if (error) fail_system("remove", path, error.value());
    if (removed) on_change_();
  }

  Path folder_;
  Path work_;
  std::function<void()> on_change_;
};

HALFSTEP_FILES_INLINE StagedFolder::StagedFolder(const std::filesystem::path& folder)
    : folder_(std::filesystem::absolute(folder.empty() ? "." : folder)), lock_(FolderSwitch(folder_).lock()) {
  FolderSwitch(folder_).settle();
  // Private until the files have their permissions.
  if (::mkdir(path().c_str(), 0700) != 0) fail_system("write", folder_);
}

HALFSTEP_FILES_INLINE StagedFolder::~StagedFolder() {
  if (!lock_) return;
  const FolderSwitch steps(folder_);
  try {
    steps.settle();
  } catch (const std::exception&) {
    // The failure that led here has been reported, and the next writer tries again.
  }
  steps.unlock(lock_);
}

HALFSTEP_FILES_INLINE std::filesystem::path StagedFolder::path() const { return FolderSwitch(folder_).staging(); }

HALFSTEP_FILES_INLINE void StagedFolder::drop(const std::string& name) {
  require(FolderSwitch::stays_inside(name), "StagedFolder: '", name, "' does not name something in the folder");
  dropped_.insert(name);
}

HALFSTEP_FILES_INLINE void StagedFolder::commit(const std::function<void()>& on_change) {
  require(lock_ != nullptr, "StagedFolder: ", folder_.string(), " has been committed already");
  const FolderSwitch steps(folder_, on_change);
  steps.commit(dropped_);
  steps.unlock(lock_);
}

HALFSTEP_FILES_INLINE void finish_saving(const std::filesystem::path& folder) {
  const FolderSwitch steps(folder);
  if (!steps.is_half_done()) return;
  std::unique_ptr<Descriptor> lock = steps.lock();
  steps.settle();
  steps.unlock(lock);
}

}  // namespace halfstep::detail
