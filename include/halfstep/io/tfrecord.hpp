#pragma once

#include <halfstep/io/tf_example.hpp>
#include <halfstep/numeric/config.hpp>

#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace halfstep {
namespace detail {

struct OpenRecordFile;
struct RecordShards;
}  // namespace detail

/// The examples of TFRecord files, plain, gzip or zlib, numbered across all of them. Every checksum is verified at
/// once, but large files stay on disk. It is a data set for the Trainer, and threads may share it.
class TfRecords {
 public:
  /// Each path is a file, a folder of files, or a pattern such as "train-*-of-00128".
  explicit TfRecords(const std::vector<std::string>& paths);

  Index size() const;

  TfExample example(Index number) const;

  std::vector<TfExample> batch(std::span<const Index> rows) const;

  /// Much faster than calling `example` for each.
  void for_each(const std::function<void(Index number, TfExample example)>& take) const;

  /// "FILE, record N (byte B)", for messages about an example's values.
  std::string place(Index number) const;

 private:
  std::shared_ptr<const detail::RecordShards> state_;
};

/// Of a whole TFRecord file.
enum class Compression { none, gzip, zlib };

/// For `TfRecordWriter`.
struct TfRecordWriterOptions {
  Compression compression = Compression::none;
};

/// Writes one TFRecord file, which appears under its name when the writer is closed or goes out of scope.
class TfRecordWriter {
 public:
  explicit TfRecordWriter(const std::filesystem::path& file, const TfRecordWriterOptions& options = {});
  TfRecordWriter(const TfRecordWriter&) = delete;
  TfRecordWriter& operator=(const TfRecordWriter&) = delete;
  /// Closes the file, unless an exception has cut the writing short. If records are lost, standard error is told.
  ~TfRecordWriter();

  void write(const TfExample& example);

  /// Unlike the destructor, this throws if the file cannot be written.
  void close();

 private:
  void flush(bool last);

  std::unique_ptr<detail::OpenRecordFile> open_;
};

}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_FILES
#include <halfstep/io/tfrecord.ipp>
#endif
