#pragma once

#include <halfstep/io/spool.hpp>

#include <glob.h>

#include <memory>
#include <vector>

// Files of records, of any size: finding them, reading them at any offset, and remembering where each record is.
namespace halfstep::detail {

/// The most that one row or record may take.
inline constexpr std::size_t max_record_bytes = std::size_t{256} << 20;

inline constexpr const char* standard_input = "/dev/stdin";

/// Each path is a file, a folder of files, a pattern of `*`, `?` and `[]`, or `-` for standard input. What those stand
/// for comes in byte order.
inline std::vector<std::filesystem::path> expand_paths(const std::vector<std::string>& paths) {
  std::vector<std::filesystem::path> files;
  for (const std::string& path : paths) {
    if (path == "-") {
      files.emplace_back(standard_input);
      continue;
    }
    std::vector<std::string> found;
    if (is_folder(path)) {
      std::error_code error;
      for (const auto& entry : std::filesystem::directory_iterator(path, error)) found.push_back(entry.path().string());
      if (error) fail_system("list", path, error.value());
    } else if (std::filesystem::exists(status_of(path)) || path.find_first_of("*?[") == std::string::npos) {
      files.emplace_back(path);
      continue;
    } else {
      glob_t matches{};
      if (::glob(path.c_str(), GLOB_NOSORT, nullptr, &matches) == 0)
        found.assign(matches.gl_pathv, matches.gl_pathv + matches.gl_pathc);
      ::globfree(&matches);
    }
    // Such as .DS_Store, and Spark's _SUCCESS.
    const auto hidden = [](const std::filesystem::path& name) {
      return name.filename().string().find_first_of("._") == 0;
    };
    if (is_folder(path) || !hidden(path)) std::erase_if(found, hidden);
    for (const std::string& name : found)
      require(!is_folder(name), path, " includes the folder ", name, "; give a pattern for the files to read");
    require(!found.empty(), path, is_folder(path) ? " holds no files" : " matches no file");
    std::sort(found.begin(), found.end());
    files.insert(files.end(), found.begin(), found.end());
  }
  return files;
}

/// What the files that are opened together share, so that thousands of shards need two descriptors.
struct Spools {
  std::shared_ptr<Spool> data = std::make_shared<Spool>(), index = std::make_shared<Spool>();
};

/// A file's contents, read from the file itself or from a copy that may have been unpacked or decoded.
class DataFile {
 public:
  /// Pipes are copied, and so are files for as long as that takes no disk.
  DataFile(const std::filesystem::path& path, const std::shared_ptr<Spool>& spool) : name_(path.string()) {
    // Standard input may be a socket, which cannot be opened by name.
    const Descriptor file = path == standard_input ? Descriptor(STDIN_FILENO) : Descriptor(path, O_RDONLY);
    if (!file.is_open() || ::fstat(file.get(), &status_) != 0) fail_system("open", path);
    size_ = static_cast<std::uint64_t>(status_.st_size);
    if (S_ISREG(status_.st_mode) && spool->size() + size_ > Spool::memory_limit) {
      path_ = std::filesystem::absolute(path);
      return;
    }
    const std::uint64_t start = spool->size();
    for_each_block(file, path, [&](std::string_view block) { spool->append(block); });
    *this = {name_, spool, start, ""};
  }

  /// The spool from `start` on. `change` says what was done to the file, for offsets in messages.
  DataFile(std::string name, std::shared_ptr<const Spool> spool, std::uint64_t start, std::string change)
      : name_(std::move(name)),
        change_(std::move(change)),
        start_(start),
        size_(spool->size() - start),
        spool_(std::move(spool)) {}

  const std::string& name() const { return name_; }
  std::uint64_t size() const { return size_; }
  std::string byte(std::uint64_t offset) const { return message("byte ", offset, change_); }

  /// Fewer than `count` at the end.
  std::string read(std::uint64_t offset, std::size_t count) const {
    std::string bytes(std::min<std::uint64_t>(count, size_ - std::min(size_, offset)), '\0');
    if (bytes.empty()) return bytes;
    if (spool_) return spool_->read(start_ + offset, bytes), bytes;
    const Descriptor file(path_, O_RDONLY);
    struct stat now {};
    if (!file.is_open() || ::fstat(file.get(), &now) != 0) fail_system("open", name_);
    require(now.st_size == status_.st_size && now.st_mtime == status_.st_mtime, name_, " has changed while in use");
    read_at(file.get(), name_, offset, std::as_writable_bytes(std::span(bytes)));
    return bytes;
  }

 private:
  std::string name_, change_;
  std::filesystem::path path_;
  struct stat status_ {};
  std::uint64_t start_ = 0, size_ = 0;
  std::shared_ptr<const Spool> spool_;
};

/// Reads a file from front to back in large blocks.
class Scanner {
 public:
  explicit Scanner(const DataFile& file) : file_(file) {}

  /// At least `count` bytes from `offset` on, unless the file ends first. The next call spoils the view.
  std::string_view at(std::uint64_t offset, std::size_t count) {
    const std::uint64_t end = start_ + block_.size();
    if (offset < start_ || offset > end || std::min(offset + count, file_.size()) > end)
      read_block(offset, std::max(count, std::size_t{1} << 20));
    return std::string_view(block_).substr(offset - start_);
  }

 private:
  void read_block(std::uint64_t offset, std::size_t count) {
    std::string().swap(block_);  // A long row's two blocks would take twice the memory.
    start_ = offset;
    block_ = file_.read(offset, count);
  }

  const DataFile& file_;
  std::uint64_t start_ = 0;
  std::string block_;
};

/// Where each record of one file lies. A spool's indexes are made one after another.
class RecordIndex {
 public:
  struct Entry {
    std::uint64_t offset;
    std::uint32_t bytes, line;
  };

  explicit RecordIndex(std::shared_ptr<Spool> spool) : spool_(std::move(spool)), start_(spool_->size()) {}

  std::size_t size() const { return size_; }

  void add(std::uint64_t offset, std::size_t bytes, std::size_t line) {
    const Entry entry{offset, static_cast<std::uint32_t>(bytes), static_cast<std::uint32_t>(line)};
    spool_->append({reinterpret_cast<const char*>(&entry), sizeof entry});
    ++size_;
  }

  void clear() { spool_->shorten(start_), size_ = 0; }

  Entry operator[](std::size_t record) const { return range(record, 1)[0]; }

  std::vector<Entry> range(std::size_t first, std::size_t count) const {
    std::vector<Entry> entries(count);
    spool_->read(start_ + first * sizeof(Entry), {reinterpret_cast<char*>(entries.data()), count * sizeof(Entry)});
    return entries;
  }

  /// Calls f(record, entry, bytes) for each record in turn, which is much faster than reading them singly.
  template <class F>
  void for_each(const DataFile& file, const F& f) const {
    Scanner scanner(file);
    for (std::size_t record = 0; record < size_;) {
      for (const Entry& entry : range(record, std::min<std::size_t>(4096, size_ - record)))
        f(record++, entry, scanner.at(entry.offset, entry.bytes).substr(0, entry.bytes));
    }
  }

 private:
  std::shared_ptr<Spool> spool_;
  std::uint64_t start_;
  std::size_t size_ = 0;
};

}  // namespace halfstep::detail
