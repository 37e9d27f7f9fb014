#pragma once

#include <halfstep/io/strings.hpp>
#include <halfstep/tensor/error.hpp>

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace halfstep::detail {

/// LF, CRLF and CR each end one line.
inline std::size_t count_line_ends(std::string_view text) {
  std::size_t count = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '\r' || (text[at] == '\n' && (at == 0 || text[at - 1] != '\r'))) ++count;
  }
  return count;
}

inline void check_csv_encoding(std::string_view text, const std::string& source) {
  const auto place = [&](std::size_t at) {
    return source + ", line " + std::to_string(1 + count_line_ends(text.substr(0, at)));
  };
  if (text.starts_with("PK\x03\x04")) fail(source, " is a spreadsheet or a zip archive: save the table as CSV UTF-8");
  if (text.starts_with("\x1F\x8B")) fail(source, " is compressed with gzip: unpack it first");
  const std::size_t zero = text.find('\0');
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF") || zero < 2) {
    fail(place(0), ": the text is UTF-16 or UTF-32; save the file as UTF-8");
  }
  if (const std::size_t at = find_invalid_utf8(text); at < zero) {
    fail(place(at), ": invalid UTF-8 at byte ", at + 1, " of the file; save the file as UTF-8");
  }
  if (zero != std::string_view::npos) fail(place(zero), ": a zero byte; the file is damaged or is not text");
}

/// Splits text into the records of RFC 4180.
class CsvParser {
 public:
  CsvParser(std::string_view text, char delimiter, std::string source)
      : text_(text), delimiter_(delimiter), source_(std::move(source)) {}

  /// Reads the next record that is not empty. False at the end of the text.
  bool next(std::vector<std::string>& fields) {
    while (at_ < text_.size()) {
      record_line_ = line_;
      const std::size_t start = at_;
      fields.clear();
      do {
        fields.push_back(read_field());
      } while (take(delimiter_));
      // A lone "" is how a file of one column holds an empty text.
      const bool quoted_alone = fields.size() == 1 && !trim(text_.substr(start, at_ - start)).empty();
      take('\r');
      take('\n');
      ++line_;
      const auto blank = [](const std::string& field) { return trim(field).empty(); };
      if (quoted_alone || !std::all_of(fields.begin(), fields.end(), blank)) return true;
    }
    return false;
  }

  /// The line on which the last record began.
  std::size_t line() const { return record_line_; }

  /// From now on, spaces after a delimiter are no part of the field.
  void skip_spaces_after_delimiters() { skip_spaces_ = true; }

 private:
  bool take(char c) {
    if (at_ == text_.size() || text_[at_] != c) return false;
    ++at_;
    return true;
  }

  void skip_spaces() { at_ = std::min(text_.find_first_not_of(' ', at_), text_.size()); }

  std::string read_field() {
    std::size_t start = at_;
    skip_spaces();
    if (take('"')) return read_quoted();
    if (skip_spaces_ && start > 0 && text_[start - 1] == delimiter_) start = at_;
    while (!at_end_of_field()) ++at_;
    return std::string(text_.substr(start, at_ - start));
  }

  bool at_end_of_field() const {
    return at_ == text_.size() || text_[at_] == delimiter_ || text_[at_] == '\r' || text_[at_] == '\n';
  }

  std::string read_quoted() {
    const std::size_t first_line = line_;
    std::string field;
    while (true) {
      const std::size_t quote = text_.find('"', at_);
      if (quote == std::string_view::npos) fail(source_, ", line ", first_line, ": a quote is never closed");
      field += text_.substr(at_, quote - at_);
      at_ = quote + 1;
      if (!take('"')) break;
      field += '"';
    }
    line_ += count_line_ends(field);
    skip_spaces();
    if (!at_end_of_field()) {
      fail(source_, ", line ", first_line,
           ": the quoted field that starts here goes on after its closing quote on line ", line_,
           "; close each quote, and write a quote inside a field as \"\"");
    }
    return field;
  }

  std::string_view text_;
  char delimiter_;
  std::string source_;
  std::size_t at_ = 0;
  std::size_t line_ = 1;
  std::size_t record_line_ = 1;
  bool skip_spaces_ = false;
};

/// The delimiters outside quotes in the header, the most frequent first; a comma if there is none.
inline std::string csv_delimiters(std::string_view text) {
  std::string found;
  bool quoted = false;
  bool has_text = false;
  for (const char c : text) {
    if (c == '"') {
      quoted = !quoted;
    } else if (!quoted && (c == '\r' || c == '\n')) {
      if (has_text) break;
      found.clear();
    } else if (!quoted && (c == ',' || c == ';' || c == '\t')) {
      found += c;
    } else if (c != ' ') {
      has_text = true;
    }
  }
  std::string delimiters;
  while (!found.empty()) {
    char best = '\t';  // On a tie a tab wins, then a semicolon: a name is likelier to hold a comma.
    for (const char c : {';', ','}) {
      if (std::count(found.begin(), found.end(), c) > std::count(found.begin(), found.end(), best)) best = c;
    }
    delimiters += best;
    std::erase(found, best);
  }
  return delimiters.empty() ? "," : delimiters;
}

}  // namespace halfstep::detail
