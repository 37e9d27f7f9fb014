#pragma once

// A record is its length in 8 bytes, that length's checksum in 4, its data, and the data's checksum in 4.

#include <halfstep/io/compression.hpp>
#include <halfstep/io/crc32c.hpp>
#include <halfstep/io/tf_example.hpp>
#include <halfstep/tensor/tensor.hpp>

#include <optional>

namespace halfstep {
namespace detail {

inline constexpr std::size_t record_header_bytes = 12, record_footer_bytes = 4;

inline bool starts_as_tfrecord(std::string_view bytes) {
  return bytes.size() >= record_header_bytes &&
         masked(crc32c(bytes.substr(0, 8))) == number_at<std::uint32_t>(bytes, 8);
}

/// A plain file may start like a compressed one, so its checksum decides first.
inline DataFile unpack_if_compressed(const DataFile& file, const std::shared_ptr<Spool>& spool) {
  const std::string start = file.read(0, record_header_bytes);
  // "x " and "x^" start both zlib's data and plausible tables, so those take the word of the file's name.
  const bool text = start.starts_with("x ") || (start.starts_with("x^") && file.name().ends_with("sv"));
  return !starts_as_tfrecord(start) && (is_gzip(start) || (is_zlib(start) && !text)) ? unpack(file, spool) : file;
}

/// One file of records, all of whose checksums are right.
class RecordShard {
 public:
  RecordShard(const DataFile& file, const Spools& spools) : file_(file), index_(spools.index) {
    Scanner scanner(file_);
    for (std::uint64_t offset = 0; offset < file_.size();) {
      const auto check = [&](bool condition, const auto&... parts) {
        if (!condition) fail(place(index_.size(), offset), ": ", parts...);
      };
      const std::string_view header = scanner.at(offset, record_header_bytes);
      check(header.size() >= record_header_bytes, "the file is truncated");
      check(starts_as_tfrecord(header), "the length's checksum is wrong; the file is damaged",
            offset == 0 ? ", or is not a TFRecord" : "");
      const auto length = number_at<std::uint64_t>(header, 0);
      check(length <= max_record_bytes, "its ", length, " bytes are more than the limit of ", max_record_bytes >> 20,
            " MiB");
      const std::size_t size = record_header_bytes + length + record_footer_bytes;
      check(size <= file_.size() - offset, "the file is truncated, ", size - (file_.size() - offset),
            " bytes before the record's end");
      checked(index_.size(), offset, scanner.at(offset, size).substr(0, size));
      index_.add(offset, size, 0);
      offset += size;
    }
  }

  std::size_t size() const { return index_.size(); }
  std::string place(std::size_t number) const { return place(number, index_[number].offset); }

  TfExample example(std::size_t number) const {
    const auto entry = index_[number];
    const std::string bytes = file_.read(entry.offset, entry.bytes);
    return parse(number, checked(number, entry.offset, bytes));
  }

  void for_each(const std::function<void(std::size_t number, TfExample example)>& take) const {
    index_.for_each(file_, [&](std::size_t number, const auto& entry, std::string_view bytes) {
      take(number, parse(number, checked(number, entry.offset, bytes)));
    });
  }

 private:
  std::string place(std::size_t number, std::uint64_t offset) const {
    return message(file_.name(), ", record ", number + 1, " (", file_.byte(offset), ")");
  }

  std::string_view checked(std::size_t number, std::uint64_t offset, std::string_view record) const {
    const std::size_t footer = record.size() - record_footer_bytes;
    const std::string_view data = record.substr(record_header_bytes, footer - record_header_bytes);
    if (masked(crc32c(data)) != number_at<std::uint32_t>(record, footer))
      fail(place(number, offset), ": the data's checksum is wrong; the file is damaged");
    return data;
  }

  TfExample parse(std::size_t number, std::string_view data) const try {
    return parse_tf_example(data);
  } catch (const Error& error) {
    fail(place(number), ": ", error.what());
  }

  DataFile file_;
  RecordIndex index_;
};

inline void append_record(std::string& records, std::string_view data) {
  const std::uint64_t length = data.size();
  for (const std::string_view part : {{reinterpret_cast<const char*>(&length), sizeof length}, data}) {
    const std::uint32_t checksum = masked(crc32c(part));
    records.append(part).append(reinterpret_cast<const char*>(&checksum), sizeof checksum);
  }
}

}  // namespace detail

/// The examples of TFRecord files, plain, gzip or zlib, numbered across all of them. Every checksum is verified at
/// once, but large files stay on disk. It is a data set for the Trainer, and threads may share it.
class TfRecords {
 public:
  /// Each path is a file, a folder of files, or a pattern such as "train-*-of-00128".
  explicit TfRecords(const std::vector<std::string>& paths) {
    const detail::Spools spools;
    for (const auto& path : detail::expand_paths(paths)) {
      shards_.emplace_back(detail::unpack_if_compressed({path, spools.data}, spools.data), spools);
      ends_.push_back(size() + static_cast<Index>(shards_.back().size()));
    }
  }

  Index size() const { return ends_.empty() ? 0 : ends_.back(); }

  TfExample example(Index number) const {
    const auto [shard, own] = locate(number);
    return shard->example(own);
  }

  std::vector<TfExample> batch(std::span<const Index> rows) const {
    std::vector<TfExample> examples;
    examples.reserve(rows.size());
    for (const Index row : rows) examples.push_back(example(row));
    return examples;
  }

  /// Much faster than calling `example` for each.
  void for_each(const std::function<void(Index number, TfExample example)>& take) const {
    Index number = 0;
    for (const detail::RecordShard& shard : shards_)
      shard.for_each([&](std::size_t /*own*/, TfExample example) { take(number++, std::move(example)); });
  }

  /// "FILE, record N (byte B)", for messages about an example's values.
  std::string place(Index number) const {
    const auto [shard, own] = locate(number);
    return shard->place(own);
  }

 private:
  std::pair<const detail::RecordShard*, std::size_t> locate(Index number) const {
    detail::require(number >= 0 && number < size(), "TfRecords: there is no example ", number, " among ", size());
    const auto shard = std::upper_bound(ends_.begin(), ends_.end(), number) - ends_.begin();
    return {&shards_[shard], number - (shard > 0 ? ends_[shard - 1] : 0)};
  }

  std::vector<detail::RecordShard> shards_;
  std::vector<Index> ends_;
};

enum class Compression { none, gzip, zlib };

struct TfRecordWriterOptions {
  Compression compression = Compression::none;
};

/// Writes one TFRecord file, which appears under its name only when `close` is called.
class TfRecordWriter {
 public:
  explicit TfRecordWriter(const std::filesystem::path& file, const TfRecordWriterOptions& options = {})
      : file_(std::in_place, file) {
    using Job = detail::Zlib::Job;
    if (options.compression != Compression::none)
      zlib_.emplace(options.compression == Compression::gzip ? Job::pack_gzip : Job::pack_zlib);
  }

  void write(const TfExample& example) {
    detail::require(file_.has_value(), "TfRecordWriter: the file has been closed");
    const std::string data = detail::serialize(example);
    detail::require(data.size() <= detail::max_record_bytes, "TfRecordWriter: an example takes ", data.size(),
                    " bytes, more than the limit of ", detail::max_record_bytes >> 20, " MiB");
    detail::append_record(pending_, data);
    if (pending_.size() >= std::size_t{1} << 20) flush(false);
  }

  void close() {
    detail::require(file_.has_value(), "TfRecordWriter: the file has been closed");
    flush(true);
    file_->commit();
    file_.reset();
  }

 private:
  void flush(bool last) try {
    std::string_view input = pending_;
    const auto store = [&](std::string_view bytes) { file_->write(bytes); };
    zlib_ ? static_cast<void>(zlib_->run(input, last, store)) : store(input);
    pending_.clear();
  } catch (...) {
    file_.reset();  // Part of a record may have been written.
    throw;
  }

  std::optional<detail::AtomicFile> file_;
  std::optional<detail::Zlib> zlib_;
  std::string pending_;
};

}  // namespace halfstep
