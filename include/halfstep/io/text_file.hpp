#pragma once

#include <halfstep/io/compression.hpp>
#include <halfstep/io/strings.hpp>

#include <iconv.h>

// From a file as it was saved to UTF-8.
namespace halfstep::detail {

/// Only for messages, since it reads all that comes before.
inline std::string place_in_text(const DataFile& file, std::uint64_t offset) {
  std::size_t line = 1;
  for (std::uint64_t at = 0; at < offset;) {
    std::string block = file.read(at, std::min<std::uint64_t>(std::size_t{1} << 20, offset - at));
    if (block.size() > 1 && block.back() == '\r') block.pop_back();  // It may be half of a line's end.
    line += count_line_ends(block), at += block.size();
  }
  return message(file.name(), ", line ", line, " (", file.byte(offset), ")");
}

inline DataFile decode(const DataFile& file, const std::string& encoding, const std::shared_ptr<Spool>& spool) {
  iconv_t handle = iconv_open("UTF-8", encoding.c_str());
  require(reinterpret_cast<std::intptr_t>(handle) != -1, file.name(), ": this system knows no encoding '", encoding,
          "'");
  const std::unique_ptr<void, void (*)(void*)> owner(handle,
                                                     [](void* open) { iconv_close(static_cast<iconv_t>(open)); });
  const std::uint64_t start = spool->size();
  Scanner scanner(file);
  std::string block(std::size_t{1} << 16, '\0');
  for (std::uint64_t offset = 0; offset < file.size();) {
    const std::string_view input = scanner.at(offset, 16);
    char *from = const_cast<char*>(input.data()), *to = block.data();
    std::size_t left = input.size(), room = block.size();
    iconv(handle, &from, &left, &to, &room);
    require(left < input.size(), file.name(), ", ", file.byte(offset), ": this is not ", encoding,
            "; the file is damaged, or has another encoding");
    spool->append({block.data(), block.size() - room});
    offset += input.size() - left;
  }
  return {file.name(), spool, start, " as UTF-8"};
}

/// By the byte order mark, or by the zeros in two ASCII characters. Empty for any other text.
inline std::string wide_encoding(std::string_view start) {
  using namespace std::string_view_literals;
  if (start.size() < 4) return "";
  std::string zeros;
  for (const char c : start.substr(0, 4)) zeros += c == '\0' ? '0' : 'x';
  if (start.starts_with("\xFF\xFE\0\0"sv) || zeros == "x000") return "UTF-32LE";
  if (start.starts_with("\0\0\xFE\xFF"sv) || zeros == "000x") return "UTF-32BE";
  if (start.starts_with("\xFF\xFE") || zeros == "x0x0") return "UTF-16LE";
  return start.starts_with("\xFE\xFF") || zeros == "0x0x" ? "UTF-16BE" : "";
}

/// What the bytes above ASCII look like.
struct ByteCensus {
  std::uint64_t valid = 0, invalid = 0;  ///< UTF-8 sequences, and bytes outside any.
  std::uint64_t high = 0, in_runs = 0;   ///< All, and those that follow two others.
  std::uint64_t first_invalid = 0;

  explicit ByteCensus(const DataFile& file) {
    Scanner scanner(file);
    int run = 0;
    for (std::uint64_t offset = 0; offset < file.size();) {
      const std::string_view block = scanner.at(offset, 8);
      const std::size_t end = offset + block.size() == file.size() ? block.size() : block.size() - 4;
      if (const std::size_t zero = block.find('\0'); zero != std::string_view::npos)
        fail(place_in_text(file, offset + zero), ": a zero byte; the file is damaged or is not text");
      std::size_t at = 0;
      while (at < end) {
        if (static_cast<unsigned char>(block[at]) < 0x80) {
          run = 0, ++at;
          continue;
        }
        const std::size_t length = utf8_length_at(block, at);
        if (length == 0 && invalid++ == 0) first_invalid = offset + at;
        valid += length > 0 ? 1 : 0;
        for (std::size_t i = 0; i < std::max<std::size_t>(length, 1); ++i)
          ++high, ++at, in_runs += run == 2 ? 1 : 0, run = std::min(run + 1, 2);
      }
      offset += at;
    }
  }
};

inline void refuse_other_formats(const DataFile& file) {
  constexpr std::pair<std::string_view, const char*> formats[] = {
      {"PK\x03\x04", "a spreadsheet or a zip archive: save the table as CSV, or unpack it"},
      {"\xD0\xCF\x11\xE0", "a spreadsheet: save the table as CSV"},
      {"PAR1\x15", "Parquet: write it as JSON Lines or CSV"},
      {"BZh91AY", "compressed with bzip2: unpack it, or use gzip"},
      {"\xFD\x37zXZ", "compressed with xz: unpack it, or use gzip"},
      {"\x28\xB5\x2F\xFD", "compressed with zstd: unpack it, or use gzip"},
      {"version https://git-lfs", "a Git LFS pointer instead of the data: run `git lfs pull`"}};
  const std::string start = file.read(0, 32);
  for (const auto& [signature, what] : formats) require(!start.starts_with(signature), file.name(), " is ", what);
}

/// Unpacks gzip, and decodes from `encoding` or else from the one that it finds. A guess is added to `notes`.
inline DataFile as_utf8(DataFile file, std::string encoding, const std::shared_ptr<Spool>& spool,
                        std::vector<std::string>& notes) {
  if (is_gzip(file.read(0, 2))) file = unpack(file, spool);
  refuse_other_formats(file);
  // Python's names for these.
  if (ascii_lowercase(encoding) == "latin-1") encoding = "LATIN1";
  if (ascii_lowercase(encoding) == "utf-8-sig") encoding = "UTF-8";
  if (encoding.empty()) encoding = wide_encoding(file.read(0, 4));
  if (!encoding.empty()) file = decode(file, encoding, spool);
  const ByteCensus bytes(file);
  if (bytes.invalid == 0) return file;
  const std::string place = place_in_text(file, bytes.first_invalid);
  // Western text has its accents singly, and hardly ever in an order that is UTF-8 by chance.
  require(4 * bytes.in_runs <= bytes.high || bytes.valid > bytes.invalid, place,
          ": the text is neither UTF-8 nor Windows-1252; name its encoding, or save it as UTF-8");
  require(20 * bytes.valid < bytes.invalid, place,
          ": invalid UTF-8, though other parts are valid; the file is damaged or mixes encodings, unless you name one");
  notes.push_back(place + " is not UTF-8, so the file is read as Windows-1252.");
  return decode(file, "WINDOWS-1252", spool);
}

}  // namespace halfstep::detail
