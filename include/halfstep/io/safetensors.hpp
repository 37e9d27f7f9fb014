#pragma once

// A safetensors file is the header's length in 8 bytes, a JSON header, and then the tensors end to end.

#include <halfstep/io/file.hpp>
#include <halfstep/numeric/config.hpp>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace halfstep::detail {

/// The tensors of one safetensors file or of a model folder. The constructor checks every header; the values stay on
/// disk until they are read, which any number of threads may do at once.
class TensorArchive {
 public:
  explicit TensorArchive(std::filesystem::path file_or_folder);

  /// The file that was opened: for a sharded model, its index.
  const std::filesystem::path& path() const { return path_; }

  /// In alphabetical order.
  std::vector<std::string> names() const;

  bool contains(std::string_view name) const { return entries_.find(name) != entries_.end(); }
  const std::vector<std::int64_t>& shape(std::string_view name) const { return find(name).shape; }

  /// Converts the elements from `first` on, in row-major order, until `out` is full.
  void read(std::string_view name, std::int64_t first, std::span<float> out) const;
  void read(std::string_view name, std::int64_t first, std::span<double> out) const;

 private:
  struct Entry {
    std::shared_ptr<const InputFile> file;
    std::string dtype;
    std::vector<std::int64_t> shape;
    std::uint64_t offset = 0;  ///< From the start of the file.
    std::uint64_t bytes = 0;
  };
  using Entries = std::map<std::string, Entry, std::less<>>;

  const Entry& find(std::string_view name) const;

  template <class T>
  void read_converted(std::string_view name, std::int64_t first, std::span<T> out) const;
  template <class Stored, class T, class Decode>
  static void read_as(const Entry& entry, std::uint64_t first, std::span<T> out, Decode decode);

  static std::string read_header(const InputFile& file);

  static Entries read_entries(const std::filesystem::path& path);

  /// The format has no checksum, but its tensors must cover the data exactly, which catches most damage.
  static void check_layout(const Entries& entries, std::uint64_t data_start, const InputFile& file);

  void read_shards();

  std::filesystem::path path_;
  Entries entries_;
};

using WriteBytes = std::function<void(std::span<const std::byte>)>;

struct TensorToWrite {
  std::string name;
  std::vector<std::int64_t> shape;
  std::string dtype;                                ///< Such as "F32".
  std::function<void(const WriteBytes&)> contents;  ///< Passes on the bytes, in any pieces.
};

/// Replaces `file` atomically. Wider types come first, which aligns every tensor for readers that map the file.
void write_safetensors(const std::filesystem::path& file, const std::vector<TensorToWrite>& tensors);

}  // namespace halfstep::detail

#ifndef HALFSTEP_SEPARATE_FILES
#include <halfstep/io/safetensors.ipp>
#endif
