#pragma once

#include <halfstep/io/compression.hpp>
#include <halfstep/io/crc32c.hpp>
#include <halfstep/io/tf_example_wire.hpp>

// A record is its length in 8 bytes, that length's checksum in 4, its data, and the data's checksum in 4.
namespace halfstep::detail {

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

}  // namespace halfstep::detail
