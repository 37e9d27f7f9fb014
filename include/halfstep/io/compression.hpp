#pragma once

#include <halfstep/io/data_file.hpp>

#include <zlib.h>

#include <functional>

namespace halfstep::detail {

inline bool is_gzip(std::string_view start) { return start.starts_with("\x1F\x8B"); }

inline bool is_zlib(std::string_view start) {
  return start.size() > 1 && start[0] == 0x78 && (0x7800 + static_cast<unsigned char>(start[1])) % 31 == 0;
}

/// A stream of zlib's, in either direction.
class Zlib {
 public:
  enum class Job { unpack, pack_zlib, pack_gzip };
  using Take = std::function<void(std::string_view)>;

  explicit Zlib(Job job) : unpacks_(job == Job::unpack) {
    // Added to the window's bits, 16 asks for gzip, and 32 for whichever it is.
    const int status = unpacks_ ? inflateInit2(&stream_, MAX_WBITS + 32)
                                : deflateInit2(&stream_, Z_DEFAULT_COMPRESSION, Z_DEFLATED,
                                               MAX_WBITS + (job == Job::pack_gzip ? 16 : 0), 8, Z_DEFAULT_STRATEGY);
    require(status == Z_OK, "zlib cannot start: ", zError(status));
  }
  Zlib(const Zlib&) = delete;
  Zlib& operator=(const Zlib&) = delete;
  ~Zlib() { unpacks_ ? inflateEnd(&stream_) : deflateEnd(&stream_); }

  /// Returns zlib's status, and leaves in `input` what has not been used.
  int run(std::string_view& input, bool last, const Take& take) {
    stream_.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(input.data()));
    stream_.avail_in = static_cast<uInt>(input.size());
    int status = Z_OK;
    do {
      stream_.next_out = reinterpret_cast<Bytef*>(block_.data());
      stream_.avail_out = static_cast<uInt>(block_.size());
      status = unpacks_ ? inflate(&stream_, Z_NO_FLUSH) : deflate(&stream_, last ? Z_FINISH : Z_NO_FLUSH);
      take(std::string_view(block_).substr(0, block_.size() - stream_.avail_out));
    } while (status == Z_OK && stream_.avail_out == 0);
    input.remove_prefix(input.size() - stream_.avail_in);
    return status;
  }

  void restart() { inflateReset(&stream_); }
  const char* reason() const { return stream_.msg != nullptr ? stream_.msg : "invalid data"; }

 private:
  bool unpacks_;
  z_stream stream_{};
  std::string block_ = std::string(std::size_t{1} << 16, '\0');
};

/// Unpacks gzip or zlib data, which may be several streams end to end.
inline DataFile unpack(const DataFile& packed, const std::shared_ptr<Spool>& spool) {
  const std::uint64_t start = spool->size();
  Zlib zlib(Zlib::Job::unpack);
  Scanner scanner(packed);
  int status = Z_OK;
  for (std::uint64_t offset = 0; offset < packed.size();) {
    std::string_view input = scanner.at(offset, 1);
    offset += input.size();
    if (status == Z_STREAM_END && input.find_first_not_of('\0') == std::string_view::npos) continue;  // Padding.
    if (status == Z_STREAM_END) zlib.restart();
    status = zlib.run(input, false, [&](std::string_view bytes) { spool->append(bytes); });
    offset -= input.size();
    require(status == Z_OK || status == Z_STREAM_END || status == Z_BUF_ERROR, packed.name(), ", ", packed.byte(offset),
            ": the compressed data is damaged: ", zlib.reason());
  }
  require(status == Z_STREAM_END, packed.name(), " is truncated: its compressed data breaks off at ",
          packed.byte(packed.size()));
  return {packed.name(), spool, start, " of the unpacked data"};
}

}  // namespace halfstep::detail
