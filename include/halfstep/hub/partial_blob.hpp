#pragma once

#include <halfstep/hub/remote_file.hpp>
#include <halfstep/io/file.hpp>

#include <optional>
#include <span>
#include <utility>

namespace halfstep::detail {

/// The first bytes of a download, in BLOB.incomplete. They outlast a failure or a kill, so that the next process goes
/// on from there, but only if a hash will vouch for them.
///
/// The file is never appended to or cut. Where a file system's locks do not reach all hosts, two processes then only
/// write the same bytes to the same places.
class PartialBlob {
 public:
  PartialBlob(std::filesystem::path blob, RemoteFile remote)
      : blob_(std::move(blob)), path_(blob_.string() + ".incomplete"), remote_(std::move(remote)), check_(remote_) {
    open();
    const auto take = [&](std::string_view block) {
      check_.add(block);
      size_ += block.size();
    };
    for_each_block(*file_, path_, take);
    if (size_ > remote_.size || (size_ > 0 && !check_.has_hash())) start_anew();
  }
  PartialBlob(const PartialBlob&) = delete;
  PartialBlob& operator=(const PartialBlob&) = delete;
  ~PartialBlob() {
    if (size_ == 0 || !check_.has_hash()) ::unlink(path_.c_str());
  }

  std::uint64_t size() const { return size_; }

  void add(std::string_view bytes) {
    write_all(*file_, path_, std::as_bytes(std::span(bytes)));
    check_.add(bytes);
    size_ += bytes.size();
  }

  void start_anew() {
    if (::unlink(path_.c_str()) != 0 && errno != ENOENT) fail_system("remove", path_);
    open();
    check_ = EtagCheck(remote_);
    size_ = 0;
  }

  /// Makes the whole file the blob, unless it has another hash, or another host has started anew under its name.
  bool commit() {
    if (!check_.passes()) return false;
    if (!has_its_name()) return is_file(blob_);
    // Without the sync, a power cut could leave the blob's name on an empty file. EINVAL: this file system has none.
    if ((::fsync(file_->get()) != 0 && errno != EINVAL) || !file_->close()) fail_system("write", path_);
    std::error_code error;
    std::filesystem::rename(path_, blob_, error);
    if (error && !is_file(blob_)) fail_system("write", blob_, error.value());
    return true;
  }

 private:
  bool has_its_name() const {
    struct stat own {};
    struct stat named {};
    return ::fstat(file_->get(), &own) == 0 && ::stat(path_.c_str(), &named) == 0 && own.st_ino == named.st_ino;
  }

  void open() {
    file_.emplace(path_, O_RDWR | O_CREAT);
    if (!file_->is_open()) fail_system("write", path_);
  }

  std::filesystem::path blob_;
  std::filesystem::path path_;
  RemoteFile remote_;
  EtagCheck check_;
  std::optional<Descriptor> file_;
  std::uint64_t size_ = 0;
};

}  // namespace halfstep::detail
