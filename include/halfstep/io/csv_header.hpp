#pragma once

#include <halfstep/io/csv_parser.hpp>
#include <halfstep/io/table_options.hpp>

#include <map>
#include <tuple>
#include <utility>

// Finds the delimiter and the header among the first rows of a CSV file.
namespace halfstep::detail {

struct CsvHeader {
  CsvDialect dialect{};
  std::vector<std::string> names{};
  std::size_t end = 0, line = 0, next_line = 0;
  std::size_t titles = 0;    ///< The rows above it that are not blank.
  std::size_t expected = 0;  ///< How many of its names the caller looks for.
  bool is_given = false;     ///< The file has none, and the names are the caller's.
  bool rows_fit = false;     ///< Most rows below have as many fields.
};

class CsvSample {
 public:
  static constexpr std::size_t max_titles = 32, max_rows = 256;

  CsvSample(std::string_view text, std::size_t at, std::size_t line, char delimiter, const TableOptions& options)
      : dialect_{delimiter, options.quotes == false ? CsvDialect::Quoting::none : CsvDialect::Quoting::doubled} {
    std::map<std::size_t, std::size_t> widths;
    for (CsvRecord record; at < text.size() && rows_.size() < max_rows;) {
      record.parse(text.substr(at), dialect_);
      // Other quoting may explain that; here, only the count of fields matters.
      if (record.fault != CsvRecord::Fault::none) record.parse(text.substr(at), {delimiter, CsvDialect::Quoting::none});
      at += record.size, line += record.line_ends;
      if (record.blank) continue;
      Row row{record.fields, at, line - record.line_ends, line};
      for (const std::string& field : row.fields) {
        const auto same = [&, own = folded_name(field)](const std::string& name) { return folded_name(name) == own; };
        row.filled += trim(field).empty() ? 0 : 1;
        if (rows_.size() <= max_titles && field.size() < 1024)
          row.expected += std::any_of(options.expected_columns.begin(), options.expected_columns.end(), same) ? 1 : 0;
      }
      // pandas leaves the column of its index unnamed.
      if (row.filled > 0 && trim(row.fields[0]).empty()) ++row.filled;
      if (++widths[row.fields.size()] >= widths[width_]) width_ = row.fields.size();
      rows_.push_back(std::move(row));
      if (record.fault != CsvRecord::Fault::none) break;
    }
  }

  CsvHeader header() const {
    if (rows_.empty()) return {};
    const std::size_t place = header_place();
    const Row& row = rows_[place];
    CsvHeader header{dialect_, row.fields, row.end, row.line, row.next_line, place, row.expected};
    // R's write.table numbers the rows, and gives that column no place in the header.
    const auto numbered = [&](const Row& below) {
      return below.fields.size() == row.fields.size() + 1 && !below.fields.back().empty() &&
             below.fields[0].find_first_not_of("0123456789") == std::string::npos;
    };
    const auto next = rows_.begin() + static_cast<long>(place) + 1;
    if (row.fields.size() > 1 && next != rows_.end() && std::all_of(next, rows_.end(), numbered))
      header.names.insert(header.names.begin(), "");
    header.rows_fit = header.names.size() == width_;
    header.dialect.skips_spaces = is_spaced(row);
    return header;
  }

  /// Whether the first row has one of the names, and no number. A file to predict may lack some names and have others.
  bool starts_with_names(const std::vector<std::string>& names) const {
    const auto is_name = [&](const std::string& field) { return !matching_names(names, field).empty(); };
    const auto is_number = [](const std::string& field) {
      return !trim(field).empty() && field.find_first_not_of(" 0123456789.-") == std::string::npos;
    };
    if (rows_.empty()) return false;
    const std::vector<std::string>& first = rows_[0].fields;
    return std::any_of(first.begin(), first.end(), is_name) && std::none_of(first.begin(), first.end(), is_number);
  }

  /// For a file whose rows start at `at`, on `line`.
  CsvHeader given_header(const std::vector<std::string>& names, std::size_t at, std::size_t line) const {
    CsvHeader header{.dialect = dialect_, .names = names, .end = at, .line = line, .next_line = line};
    header.is_given = true;
    // A quoted field does not show its space.
    header.dialect.skips_spaces = 2 * std::count_if(rows_.begin(), rows_.end(), is_spaced) >= std::ssize(rows_);
    return header;
  }

  /// How many rows have so many fields, and then how many most rows have.
  std::pair<std::ptrdiff_t, std::size_t> fit(std::size_t count) const {
    const auto fits = [&](const Row& row) {
      return row.fields.size() == count || (row.fields.size() == count + 1 && row.fields.back().empty());
    };
    return {std::count_if(rows_.begin(), rows_.end(), fits), width_};
  }

 private:
  struct Row {
    std::vector<std::string> fields;
    std::size_t end, line, next_line;
    std::size_t filled = 0, expected = 0;
  };

  /// A row typed as "text, label" shows that the space belongs to the delimiter.
  static bool is_spaced(const Row& row) {
    return std::all_of(row.fields.begin() + 1, row.fields.end(),
                       [](const auto& field) { return field.starts_with(' '); });
  }

  std::size_t header_place() const {
    const std::size_t count = std::min(rows_.size(), max_titles + 1);
    for (std::size_t i = 0; i < count; ++i) {
      if (rows_[i].expected > 1) return i;
    }
    // A single known name may as well be a title, or data. A row that is fuller than all above it, or that is set off
    // from them, is likelier to be the header.
    std::size_t gaps = 0;
    for (std::size_t i = 1; i < rows_.size(); ++i) gaps += rows_[i - 1].next_line < rows_[i].line ? 1 : 0;
    std::optional<std::size_t> named;
    for (std::size_t i = 0, fullest = 0; i < count; fullest = std::max(fullest, rows_[i++].filled)) {
      const Row& row = rows_[i];
      const bool set_off = i > 0 && rows_[i - 1].next_line < row.line;
      const bool stands_out =
          row.filled > fullest || (row.filled == fullest && ((set_off && gaps == 1) || (width_ == 1 && i == 1)));
      if (row.expected == 1 && stands_out && !(named && width_ == 1)) named = i;
    }
    if (named) return *named;
    const auto is_title = [&](const Row& row) { return width_ > 1 && row.filled == 1 && !trim(row.fields[0]).empty(); };
    std::size_t place = 0;
    while (place < count && is_title(rows_[place])) ++place;
    return place < count ? place : 0;
  }

  CsvDialect dialect_;
  std::vector<Row> rows_;
  std::size_t width_ = 0;  // The most frequent.
};

/// The delimiter is one that gives as many fields as there are names. Nothing if the file has a header after all.
inline std::optional<CsvHeader> given_csv_header(std::string_view text, std::size_t at, std::size_t line,
                                                 std::string_view delimiters, const TableOptions& options) {
  std::optional<CsvHeader> best;
  std::pair<std::ptrdiff_t, std::size_t> best_fit;
  for (const char delimiter : delimiters) {
    const CsvSample sample(text, at, line, delimiter, options);
    if (sample.starts_with_names(options.columns)) return std::nullopt;
    const auto fit = sample.fit(options.columns.size());
    if (best && fit <= best_fit) continue;
    best = sample.given_header(options.columns, at, line);
    best_fit = fit;
  }
  return best;
}

/// `text` is the file's start. The names are empty if it has no row.
inline CsvHeader find_csv_header(std::string_view text, const TableOptions& options) {
  std::size_t at = text.size() - without_byte_order_mark(text).size(), line = 1;
  // On a tie the earlier wins, since a name is likelier to hold a comma.
  std::string delimiters = "\t;,|";
  const std::string_view first = text.substr(at, text.find_first_of("\r\n", at) - at);
  if (const std::string_view hint = first.substr(first.starts_with('"') ? 1 : 0);
      hint.size() > 4 && ascii_lowercase(hint.substr(0, 4)) == "sep=" &&
      hint.find_first_not_of(std::string{hint[4], '"'}, 4) == std::string_view::npos) {  // Excel's.
    delimiters = hint[4], at += first.size();
  }
  if (options.delimiter != '\0') delimiters = options.delimiter;
  if (!options.columns.empty()) {
    if (const auto given = given_csv_header(text, at, line, delimiters, options)) return *given;
    TableOptions with_header = options;
    with_header.expected_columns = std::exchange(with_header.columns, {});
    return find_csv_header(text, with_header);
  }
  const auto merit = [](const CsvHeader& h) {
    const bool splits = h.names.size() > 1;
    return std::tuple(h.expected, splits && h.rows_fit, splits, -static_cast<int>(h.titles), h.names.size());
  };
  CsvHeader best;
  for (const char delimiter : delimiters) {
    CsvHeader header = CsvSample(text, at, line, delimiter, options).header();
    const bool one_column = header.names.size() == 1 && best.names.size() == 1 && delimiter == ',';
    if (merit(header) > merit(best) || (one_column && merit(header) == merit(best))) best = std::move(header);
  }
  return best;
}

}  // namespace halfstep::detail
