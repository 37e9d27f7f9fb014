#pragma once

#include <halfstep/io/csv_parser.hpp>
#include <halfstep/io/file.hpp>
#include <halfstep/io/strings.hpp>
#include <halfstep/tensor/error.hpp>

#include <algorithm>
#include <cstddef>
#include <exception>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace halfstep {

/// Named columns of text. No value is interpreted: `null`, `NA` and `007` stay as they are written.
class Table {
 public:
  /// Reads UTF-8 CSV whose first row names the columns and shows the delimiter: a comma, a semicolon or a tab.
  static Table read_csv(const std::filesystem::path& file) {
    const std::string contents = detail::read_file(file);
    detail::check_csv_encoding(contents, file.string());
    const std::string_view text = detail::without_byte_order_mark(contents);
    // Where the header holds several kinds of delimiter, the rows decide.
    std::exception_ptr first_error;
    for (const char delimiter : detail::csv_delimiters(text)) {
      try {
        return {text, delimiter, file.string()};
      } catch (const Error&) {
        if (!first_error) first_error = std::current_exception();
      }
    }
    std::rethrow_exception(first_error);
  }

  std::size_t rows() const { return lines_.size(); }

  /// As in the file. An unnamed column has an empty name.
  const std::vector<std::string>& column_names() const { return names_; }

  bool has_column(std::string_view name) const { return !matches(name).empty(); }

  /// The column of exactly this name, else the one that differs only in ASCII case and outer spaces.
  const std::vector<std::string>& column(std::string_view name) const {
    const auto found = matches(name);
    if (found.size() == 1) return columns_[found[0]];
    std::string list;
    for (const std::string& other : names_) list += (list.empty() ? "\"" : ", \"") + other + "\"";
    detail::fail(source_, found.empty() ? " has no column \"" : " has more than one column \"", name,
                 "\"; its columns are ", list);
  }

  /// "FILE, line N": where a row (counted from 0) begins, for messages about its values.
  std::string place(std::size_t row) const {
    if (row >= rows()) detail::fail(source_, " has ", rows(), " rows, so there is no row ", row);
    return source_ + ", line " + std::to_string(lines_[row]);
  }

 private:
  Table(std::string_view text, char delimiter, std::string source) : source_(std::move(source)) {
    detail::CsvParser parser(text, delimiter, source_);
    if (!parser.next(names_)) detail::fail(source_, " is empty; its first row must name the columns");
    const std::size_t header_line = parser.line();
    // A header typed as "text, label" shows that the space belongs to the delimiter.
    if (std::all_of(names_.begin() + 1, names_.end(), [](const auto& name) { return name.starts_with(' '); })) {
      parser.skip_spaces_after_delimiters();
    }
    columns_.resize(names_.size());
    for (std::vector<std::string> fields; parser.next(fields);) {
      if (fields.size() != names_.size()) {
        detail::fail(source_, ", line ", parser.line(), ": ", fields.size(), fields.size() == 1 ? " field" : " fields",
                     ", but the header on line ", header_line, " has ", names_.size(),
                     "; the header must be the first row, and a field that holds ",
                     delimiter == '\t' ? "a tab" : std::string{'\'', delimiter, '\''}, " or a line break needs quotes");
      }
      if (repeats_header(fields)) {
        detail::fail(source_, ", line ", parser.line(), ": the header appears again, as when files are joined");
      }
      for (std::size_t i = 0; i < fields.size(); ++i) columns_[i].push_back(std::move(fields[i]));
      lines_.push_back(parser.line());
    }
  }

  /// With a single column, its name is a plausible text too.
  bool repeats_header(const std::vector<std::string>& fields) const {
    const auto same = [](std::string_view field, std::string_view name) {
      return detail::trim(detail::without_byte_order_mark(field)) == detail::trim(name);
    };
    return fields.size() > 1 && std::equal(fields.begin(), fields.end(), names_.begin(), same);
  }

  std::vector<std::size_t> matches(std::string_view name) const {
    const auto fold = [](std::string_view text) { return detail::ascii_lowercase(detail::trim(text)); };
    std::vector<std::size_t> exact;
    std::vector<std::size_t> loose;
    for (std::size_t i = 0; i < names_.size(); ++i) {
      if (names_[i] == name) exact.push_back(i);
      if (fold(names_[i]) == fold(name)) loose.push_back(i);
    }
    return exact.empty() ? loose : exact;
  }

  std::string source_;
  std::vector<std::string> names_;
  std::vector<std::vector<std::string>> columns_;
  std::vector<std::size_t> lines_;
};

namespace detail {

/// `text` as one field of a CSV file, in quotes wherever a reader could otherwise split, trim or skip it.
inline std::string csv_field(std::string_view text) {
  const bool plain = !text.empty() && trim(text) == text && text.find_first_of("\",;\t\r\n") == std::string_view::npos;
  if (plain) return std::string(text);
  std::string field = "\"";
  for (const char c : text) field.append(c == '"' ? 2 : 1, c);
  return field + '"';
}

}  // namespace detail
}  // namespace halfstep
