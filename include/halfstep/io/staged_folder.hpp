#pragma once

#include <halfstep/io/file.hpp>
#include <halfstep/numeric/config.hpp>

#include <filesystem>
#include <functional>
#include <memory>
#include <set>
#include <string>

namespace halfstep::detail {

/// Replaces some of a folder's files, all at once. Whenever the process dies, any reader finds all of the old ones or
/// all of the new ones. The folder itself stays, so it may be a mount point, a link or the working directory, and so do
/// the other files in it.
///
/// Each name first becomes a symbolic link that leads, through one shared link, to its old contents. Renaming that one
/// link switches them all. The new files then take the places of the links.
///
/// On a file system without links, all the old files go before the first new one comes, so that a mixture never loads.
/// If that is interrupted, `finish_saving` completes it.
///
/// Processes that save into one folder take turns. A file keeps the permissions of the one that it replaces, and a new
/// name is open to no one whom one of the old files kept out.
class StagedFolder {
 public:
  /// The subfolder that holds the work. It is left behind only by a process that is killed.
  static constexpr const char* work_name = ".halfstep-saving";

  /// Creates the folder if need be, waits for any other writer, and clears up after one that was killed.
  explicit StagedFolder(const std::filesystem::path& folder);
  StagedFolder(const StagedFolder&) = delete;
  StagedFolder& operator=(const StagedFolder&) = delete;
  /// Without `commit`, the folder stays as it was.
  ~StagedFolder();

  const std::filesystem::path& folder() const { return folder_; }

  /// Where to write the new files, in subfolders too.
  std::filesystem::path path() const;

  /// An old file, or a subfolder with all that is in it, goes unless a new one takes its place. It need not exist.
  void drop(const std::string& name);

  /// A new file gets the permissions of the one that it replaces. One with a new name is open to no one whom any of the
  /// old ones kept out. `on_change` is called at each moment at which a reader could see something else.
  void commit(const std::function<void()>& on_change = [] {});

 private:
  std::filesystem::path folder_;
  std::unique_ptr<Descriptor> lock_;
  std::set<std::string> dropped_;
};

/// Call it before reading a folder. It does nothing unless a commit without links is under way or was interrupted.
void finish_saving(const std::filesystem::path& folder);

}  // namespace halfstep::detail

#ifndef HALFSTEP_SEPARATE_FILES
#include <halfstep/io/staged_folder.ipp>
#endif
