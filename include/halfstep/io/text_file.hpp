#pragma once

#include <halfstep/io/compression.hpp>
#include <halfstep/io/iconv.hpp>
#include <halfstep/io/strings.hpp>

#include <optional>

// From a file as it was saved to UTF-8.
namespace halfstep::detail {

/// Only for messages, since it reads all that comes before.
inline std::size_t line_at(const DataFile& text, std::uint64_t offset) {
  std::size_t line = 1;
  for (std::uint64_t at = 0; at < offset;) {
    std::string block = text.read(at, std::min<std::uint64_t>(std::size_t{1} << 20, offset - at));
    if (block.size() > 1 && block.back() == '\r') block.pop_back();  // It may be half of a line's end.
    line += count_line_ends(block);
    at += block.size();
  }
  return line;
}

/// A file as UTF-8, unless there is a fault.
struct DecodedFile {
  DataFile text;
  std::string fault{};
};

/// A file that should be UTF-8 is read where it lies.
inline DecodedFile checked_as_utf8(const DataFile& text) {
  constexpr std::size_t longest_character = 4;
  Scanner scanner(text);
  for (std::uint64_t offset = 0; offset < text.size();) {
    const std::string_view block = scanner.at(offset, longest_character);
    const std::size_t valid = std::min({find_invalid_utf8(block), block.find('\0'), block.size()});
    if (valid == 0) {
      const char* cause = block[0] == '\0'
                              ? "a zero byte; the file is damaged or is not text, or it needs --encoding UTF-16LE or "
                                "UTF-16BE"
                              : "this is not UTF-8; save the file as UTF-8, or name its encoding, as in --encoding "
                                "WINDOWS-1252";
      return {text, message(text.name(), ", line ", line_at(text, offset), " (", text.byte(offset), "): ", cause)};
    }
    offset += valid;
  }
  return {text};
}

inline DecodedFile decoded(const DataFile& file, std::string encoding, const std::shared_ptr<Spool>& spool) {
  // Some of these are Python's spellings.
  const std::string name = ascii_lowercase(encoding);
  if (name.empty() || name == "utf-8" || name == "utf-8-sig") return checked_as_utf8(file);
  if (name == "latin-1") encoding = "LATIN1";

  Iconv conversion("UTF-8", encoding.c_str());
  require(conversion.is_open(), file.name(), ": this system knows no encoding '", encoding,
          "'; `iconv --list` has the names for --encoding");
  const std::uint64_t start = spool->size();
  const auto so_far = [&] { return DataFile(file.name(), spool, start, " as UTF-8"); };
  Scanner scanner(file);
  std::string room(std::size_t{1} << 16, '\0');
  for (std::uint64_t offset = 0;;) {
    const std::string_view block = scanner.at(offset, 16);
    std::string_view rest = block;
    spool->append(conversion.convert(rest, room));
    if (block.empty()) return checked_as_utf8(so_far());
    if (rest.size() == block.size()) {
      return {file, message(file.name(), ", line ", line_at(so_far(), so_far().size()), " (", file.byte(offset),
                            "): this is not ", encoding, "; the file is damaged, or needs another --encoding")};
    }
    offset += block.size() - rest.size();
  }
}

/// The encoding that a byte order mark names.
inline std::optional<std::string> marked_encoding(std::string_view start) {
  using namespace std::string_view_literals;
  constexpr std::pair<std::string_view, const char*> marks[] = {{"\xEF\xBB\xBF", "UTF-8"},
                                                                {"\xFF\xFE\0\0"sv, "UTF-32LE"},
                                                                {"\0\0\xFE\xFF"sv, "UTF-32BE"},
                                                                {"\xFF\xFE", "UTF-16LE"},
                                                                {"\xFE\xFF", "UTF-16BE"}};
  for (const auto& [mark, encoding] : marks) {
    if (start.starts_with(mark)) return encoding;
  }
  return std::nullopt;
}

inline void refuse_other_formats(const DataFile& file) {
  constexpr std::pair<std::string_view, const char*> formats[] = {
      {"PK\x03\x04", "a spreadsheet or a zip archive: save the table as CSV, or unpack it"},
      {"\xD0\xCF\x11\xE0", "a spreadsheet: save the table as CSV"},
      {"ARROW1", "in Arrow's own format: write it with to_parquet"},
      {"\xFF\xFF\xFF\xFF", "in Arrow's own format, as save_to_disk writes it: write it with to_parquet"},
      {"BZh91AY", "compressed with bzip2: unpack it, or use gzip"},
      {"\xFD\x37zXZ", "compressed with xz: unpack it, or use gzip"},
      {"\x28\xB5\x2F\xFD", "compressed with zstd: unpack it, or use gzip"},
      {"version https://git-lfs", "a Git LFS pointer instead of the data: run `git lfs pull`"}};
  const std::string start = file.read(0, 32);
  for (const auto& [signature, what] : formats) require(!start.starts_with(signature), file.name(), " is ", what);
}

/// Decodes from the encoding that a byte order mark names, or else from `encoding`, or else from UTF-8. Where files
/// differ, `encoding` has several names with `|` between them, and the first that fits all of the file counts.
inline DataFile as_utf8(const DataFile& file, const std::string& encoding, const std::shared_ptr<Spool>& spool) {
  refuse_other_formats(file);
  const std::uint64_t start = spool->size();
  for (std::string names = marked_encoding(file.read(0, 4)).value_or(encoding);;) {
    const std::size_t bar = names.find('|');
    const DecodedFile result = decoded(file, names.substr(0, bar), spool);
    if (result.fault.empty()) return result.text;
    require(bar != std::string::npos, result.fault);
    spool->shorten(start);
    names.erase(0, bar + 1);
  }
}

}  // namespace halfstep::detail
