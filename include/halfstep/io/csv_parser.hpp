#pragma once

#include <halfstep/io/strings.hpp>

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

namespace halfstep::detail {

struct CsvDialect {
  /// How a quote is written inside quotes; with `none`, quotes are text like any other.
  enum class Quoting { doubled, backslash, none };
  char delimiter = ',';
  Quoting quoting = Quoting::doubled;
  bool skips_spaces = false;  ///< After a delimiter.
};

/// The record of RFC 4180 at the start of a text. Line breaks inside a field become LF.
class CsvRecord {
 public:
  enum class Fault { none, open_quote, text_after_quote, too_many_fields };
  static constexpr std::size_t max_fields = 65536;

  void parse(std::string_view text, const CsvDialect& dialect) {
    text_ = text, dialect_ = dialect;
    fields.clear();
    size = line_ends = 0, fault = Fault::none;
    do {
      read_field(fields.emplace_back());
      if (fields.size() > max_fields) fault = Fault::too_many_fields;
    } while (fault == Fault::none && take(dialect.delimiter));
    // A lone "" is how a file of one column holds an empty text.
    const auto empty = [](const std::string& field) { return trim(field).empty(); };
    blank = fields.size() == 1 ? trim(text.substr(0, size)).empty() : std::all_of(fields.begin(), fields.end(), empty);
    if (fault != Fault::none) return;
    take('\r'), take('\n');
    ++line_ends;
  }

  std::vector<std::string> fields;
  std::size_t size = 0, line_ends = 0;  ///< With the end of its last line.
  Fault fault = Fault::none;
  bool blank = false;

 private:
  bool take(char c) {
    if (size == text_.size() || text_[size] != c) return false;
    ++size;
    return true;
  }

  void skip_spaces() {
    while (take(' ')) {
    }
  }

  bool at_end_of_field() const {
    return size == text_.size() || text_[size] == dialect_.delimiter || text_[size] == '\r' || text_[size] == '\n';
  }

  void read_field(std::string& field) {
    std::size_t start = size;
    skip_spaces();
    if (dialect_.quoting != CsvDialect::Quoting::none && take('"')) return read_quoted(field);
    if (dialect_.skips_spaces && start > 0) start = size;
    while (!at_end_of_field()) ++size;
    field = text_.substr(start, size - start);
  }

  void read_quoted(std::string& field) {
    const bool backslashes = dialect_.quoting == CsvDialect::Quoting::backslash;
    // Without this, all that follows a stray quote would be copied before it is refused.
    if (text_.find('"', size) == std::string_view::npos) size = text_.size();
    for (;;) {
      const std::size_t start = size;
      const auto special = [](char c) { return c == '"' || c == '\\' || c == '\r' || c == '\n'; };
      while (size < text_.size() && !special(text_[size])) ++size;
      field += text_.substr(start, size - start);
      if (size == text_.size()) {
        fault = Fault::open_quote;
        return;
      }
      const char c = text_[size++];
      if (c == '"' && (backslashes || !take('"'))) break;
      if (c == '\r') take('\n');
      if (c == '\r' || c == '\n') ++line_ends;
      if (c == '\\' && backslashes && (take('"') || take('\\'))) {
        field += text_[size - 1];
      } else {
        field += c == '\r' ? '\n' : c;
      }
    }
    skip_spaces();
    if (!at_end_of_field()) fault = Fault::text_after_quote;
  }

  std::string_view text_;
  CsvDialect dialect_;
};

/// `text` as one field of a CSV file, in quotes wherever a reader could otherwise split, trim or skip it.
inline std::string csv_field(std::string_view text) {
  const bool plain = !text.empty() && trim(text) == text && text.find_first_of("\",;|\t\r\n") == std::string_view::npos;
  if (plain) return std::string(text);
  std::string field = "\"";
  for (const char c : text) field.append(c == '"' ? 2 : 1, c);
  return field + '"';
}

}  // namespace halfstep::detail
