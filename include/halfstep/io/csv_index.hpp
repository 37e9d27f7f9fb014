#pragma once

#include <halfstep/io/csv_header.hpp>
#include <halfstep/io/table_layout.hpp>

namespace halfstep::detail {

/// Checks each row of a CSV file against its header, and notes where it is.
class CsvIndexer {
  using Quoting = CsvDialect::Quoting;

 public:
  CsvIndexer(const DataFile& file, const TableOptions& options, RecordIndex& index)
      : file_(file),
        options_(options),
        index_(index),
        header_(find_csv_header(file.read(0, std::size_t{4} << 20), options)) {
    require(!header_.names.empty(), file.name(), " is empty; its first row must name the columns");
    require(header_.names.size() <= CsvRecord::max_fields, file.name(), " has more than ", CsvRecord::max_fields,
            " columns");
    for (needed_ = header_.names.size(); needed_ > 1 && trim(header_.names[needed_ - 1]).empty();) --needed_;
  }

  TableLayout run() {
    CsvDialect dialect = header_.dialect;
    dialect.quoting = choose_quoting();
    TableLayout layout{header_.names, [dialect, width = header_.names.size()](std::string_view bytes) {
                         CsvRecord record;
                         record.parse(bytes, dialect);
                         record.fields.resize(width);
                         return TableLayout::Values(std::make_move_iterator(record.fields.begin()),
                                                    std::make_move_iterator(record.fields.end()));
                       }};
    const auto note = [&](bool applies, const auto&... parts) {
      if (applies) layout.notes.push_back(message(file_.name(), ": ", parts...));
    };
    note(header_.titles > 0, "the header is on line ", header_.line, ", and what is above it is left out.");
    note(repeats_ > 0, "the header appears again, as when files are joined, and is left out.");
    note(dialect.quoting == Quoting::backslash, "a quote inside a field is read as \\\".");
    note(dialect.quoting == Quoting::none && !options_.quotes,
         "quotes do not enclose fields, so they are read as text.");
    return layout;
  }

 private:
  /// The standard's way comes first. Spark writes backslashes, and many data sets in TSV have no quoting.
  Quoting choose_quoting() {
    const Quoting usual = header_.dialect.quoting;
    const bool may_be_unquoted = header_.dialect.delimiter == '\t' && !options_.quotes;
    const std::string fault = scan(usual, nullptr);
    if (const std::size_t line = joined_line_; fault.empty() && may_be_unquoted && line > 0) {
      require(!scan(Quoting::none, nullptr).empty(), file_.name(), ", line ", line,
              ": quotes may join several lines into one row here, or be text; say whether the file has quoting");
      scan(usual, nullptr);
    }
    if (fault.empty()) return usual;
    const bool has_quotes = quote_seen_ && usual != Quoting::none;
    if (has_quotes && scan(Quoting::backslash, nullptr).empty()) return Quoting::backslash;
    if (has_quotes && may_be_unquoted && scan(Quoting::none, nullptr).empty()) return Quoting::none;
    require(static_cast<bool>(options_.skip_row), fault);
    const std::string fatal = scan(usual, options_.skip_row);
    require(fatal.empty(), fatal);
    return usual;
  }

  /// Returns the first fault that cannot be skipped. After a wrong quote, nobody knows where the next row starts.
  std::string scan(Quoting quoting, const std::function<void(std::string_view)>& skip) {
    CsvDialect dialect = header_.dialect;
    dialect.quoting = quoting;
    index_.clear();
    repeats_ = joined_line_ = 0;
    Scanner scanner(file_);
    CsvRecord record;
    std::size_t line = header_.next_line, first_width = 0;
    for (std::uint64_t offset = header_.end; offset < file_.size(); offset += record.size, line += record.line_ends) {
      read_whole_row(file_, scanner, offset, line, [&](std::string_view text) {
        record.parse(text, dialect);
        quote_seen_ = quote_seen_ || text.substr(0, record.size).find('"') != std::string_view::npos;
        return record.size;
      });
      const auto place = [&] { return message(file_.name(), ", line ", line, ": "); };
      if (record.fault != CsvRecord::Fault::none) return place() + describe(record, line);
      if (record.blank || record.fields[0] == "\x1A") continue;  // DOS ends a file with that.
      if (first_width == 0) first_width = record.fields.size();
      if (repeats_header(record.fields)) {
        ++repeats_;
      } else if (fits(record.fields, first_width)) {
        index_.add(offset, record.size, line);
        if (record.line_ends > 1 && joined_line_ == 0) joined_line_ = line;
      } else if (skip) {
        skip(place() + describe(record, line));
      } else {
        return place() + describe(record, line);
      }
    }
    return "";
  }

  /// Unnamed columns at the end may be missing, and rows may all end with a delimiter that the header lacks.
  bool fits(const std::vector<std::string>& fields, std::size_t first_width) const {
    const std::size_t width = header_.names.size();
    if (fields.size() <= width) return fields.size() >= needed_;
    const auto empty = [](const std::string& field) { return trim(field).empty(); };
    return fields.size() == first_width && std::all_of(fields.begin() + static_cast<long>(width), fields.end(), empty);
  }

  /// With a single column, its name is a plausible text too.
  bool repeats_header(const std::vector<std::string>& fields) const {
    const auto same = [](std::string_view field, std::string_view name) {
      field = trim(without_byte_order_mark(field));
      return field == trim(name) || (field.size() == name.size() + 2 && field == message('"', name, '"'));
    };
    return needed_ > 1 && std::equal(fields.begin(), fields.end(), header_.names.begin(), header_.names.end(), same);
  }

  std::string describe(const CsvRecord& record, std::size_t line) const {
    if (record.fault == CsvRecord::Fault::open_quote) return "a quote is never closed";
    if (record.fault == CsvRecord::Fault::too_many_fields)
      return message("more than ", CsvRecord::max_fields, " fields");
    if (record.fault == CsvRecord::Fault::text_after_quote) {
      return message("the quoted field that starts here goes on after its closing quote on line ",
                     line + record.line_ends, "; close each quote, and write a quote inside a field as \"\"");
    }
    const char delimiter = header_.dialect.delimiter;
    return message(record.fields.size(), record.fields.size() == 1 ? " field" : " fields", ", but the header on line ",
                   header_.line, " has ", header_.names.size(), "; a field that holds ",
                   delimiter == '\t' ? "a tab" : std::string{'\'', delimiter, '\''}, " or a line break needs quotes");
  }

  const DataFile& file_;
  const TableOptions& options_;
  RecordIndex& index_;
  CsvHeader header_;
  std::size_t needed_ = 0, repeats_ = 0, joined_line_ = 0;
  bool quote_seen_ = false;
};

}  // namespace halfstep::detail
