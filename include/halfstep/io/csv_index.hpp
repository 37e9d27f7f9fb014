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
    note(found_.overflow_line > 0, "line ", found_.overflow_line,
         " has a value in an unnamed column at the end; it may be the rest of a field that lacks quotes.");
    note(found_.inner_blank_line > 0 && header_.names.size() == 1, "empty lines, from line ", found_.inner_blank_line,
         " on, are left out and do not count as rows.");
    note(found_.repeats_header, "the header appears again, as when files are joined, and is left out.");
    note(dialect.quoting == Quoting::backslash, "a quote inside a field is read as \\\".");
    note(dialect.quoting == Quoting::none && !options_.quotes,
         "quotes do not enclose fields, so they are read as text.");
    return layout;
  }

 private:
  /// How the file reads with one way of quoting. A line is the first of its kind, or 0.
  struct Outcome {
    Quoting quoting;
    std::string fatal{};
    std::size_t faults = 0, quoted_rows = 0, joined_line = 0, overflow_line = 0, inner_blank_line = 0;
    bool has_quotes = false, open_quote = false, repeats_header = false;

    bool clean() const { return fatal.empty() && faults == 0; }
    bool beats(const Outcome& other) const { return fatal.empty() && (!other.fatal.empty() || faults < other.faults); }
  };

  /// The standard's way comes first. Spark writes backslashes, and many data sets in TSV have no quoting.
  Quoting choose_quoting() {
    const Quoting usual = header_.dialect.quoting;
    Outcome best = scan(usual), last = best;
    const bool may_be_unquoted = header_.dialect.delimiter == '\t' && !options_.quotes;
    const bool may_have_backslashes = !best.clean() && usual != Quoting::none;
    // A file whose fields were quoted all along, up to a quote that is never closed, has been cut short.
    const bool cut_short = best.open_quote && best.quoted_rows > 0;
    if (best.has_quotes && may_have_backslashes && (last = scan(Quoting::backslash)).beats(best)) best = last;
    if (best.has_quotes && may_be_unquoted && !cut_short && (!best.clean() || best.joined_line > 0)) {
      last = scan(Quoting::none);
      require(best.joined_line == 0 || best.beats(last) || last.beats(best) || !best.fatal.empty(), file_.name(),
              ", line ", best.joined_line,
              ": quotes may join several lines into one row here, or be text; say whether the file has quoting, with "
              "--quotes");
      if (last.beats(best)) best = last;
    }
    require(best.fatal.empty(), best.fatal);
    if (best.faults > 0 || last.quoting != best.quoting) best = scan(best.quoting, true);
    found_ = best;
    return best.quoting;
  }

  /// After a wrong quote, nobody knows where the next row starts, so that is fatal.
  Outcome scan(Quoting quoting, bool report = false) {
    Outcome outcome{quoting};
    CsvDialect dialect = header_.dialect;
    dialect.quoting = quoting;
    index_.clear();

    Scanner scanner(file_);
    CsvRecord record;
    std::size_t line = header_.next_line, first_width = 0, blank_line = 0;
    bool quoted = false;
    for (std::uint64_t offset = header_.end; offset < file_.size(); offset += record.size, line += record.line_ends) {
      read_whole_row(file_, scanner, offset, line, [&](std::string_view text) {
        record.parse(text, dialect);
        quoted = text.substr(0, record.size).find('"') != std::string_view::npos;
        return record.size;
      });
      outcome.has_quotes |= quoted;
      const auto fault = [&] { return message(file_.name(), ", line ", line, ": ", describe(record, line)); };
      if (record.fault != CsvRecord::Fault::none) {
        outcome.fatal = fault(), outcome.open_quote = record.fault == CsvRecord::Fault::open_quote;
        break;
      }
      if (record.blank && blank_line == 0) blank_line = line;
      if (record.blank || record.fields[0] == "\x1A") continue;  // DOS ends a file with that.
      outcome.inner_blank_line = blank_line, outcome.quoted_rows += quoted ? 1 : 0;
      if (first_width == 0) first_width = record.fields.size();
      if (repeats_header(record.fields)) {
        outcome.repeats_header = true;
      } else if (fits(record.fields, first_width)) {
        index_.add(offset, record.size, line);
        if (record.line_ends > 1 && outcome.joined_line == 0) outcome.joined_line = line;
        if (outcome.overflow_line == 0 && !blank_from(record.fields, needed_)) outcome.overflow_line = line;
      } else if (!options_.on_faulty_row) {
        outcome.fatal = fault();
        break;
      } else {
        ++outcome.faults;
        if (report) options_.on_faulty_row(fault());
      }
    }
    return outcome;
  }

  static bool blank_from(const std::vector<std::string>& fields, std::size_t first) {
    return std::all_of(fields.begin() + static_cast<long>(first), fields.end(),
                       [](const auto& field) { return trim(field).empty(); });
  }

  /// Unnamed columns at the end may be missing, and rows may all end with a delimiter that the header lacks.
  bool fits(const std::vector<std::string>& fields, std::size_t first_width) const {
    const std::size_t width = header_.names.size();
    if (fields.size() <= width) return fields.size() >= needed_;
    return fields.size() == first_width && blank_from(fields, width);
  }

  /// With a single column, its name is a plausible text too.
  bool repeats_header(const std::vector<std::string>& fields) const {
    const auto same = [](std::string_view field, std::string_view name) {
      field = trim_invisible(field), name = trim_invisible(name);
      if (field.size() == name.size() + 2 && field.starts_with('"')) field = field.substr(1, name.size());
      return field.size() == name.size() && folded_name(field) == folded_name(name);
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
    return message(record.fields.size(), record.fields.size() == 1 ? " field" : " fields", ", but ",
                   header_.is_given ? "--columns names " : message("the header on line ", header_.line, " has "),
                   header_.names.size(), "; a field that holds ",
                   delimiter == '\t' ? "a tab" : std::string{'\'', delimiter, '\''}, " or a line break needs quotes",
                   header_.names.size() == 1 ? ", unless you name another delimiter" : "");
  }

  const DataFile& file_;
  const TableOptions& options_;
  RecordIndex& index_;
  CsvHeader header_;
  std::size_t needed_ = 0;
  Outcome found_{};
};

}  // namespace halfstep::detail
