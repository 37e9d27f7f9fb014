#pragma once

#include <halfstep/io/csv_index.hpp>
#include <halfstep/io/json_rows.hpp>
#include <halfstep/io/text_file.hpp>
#include <halfstep/tensor/tensor.hpp>

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace halfstep {

/// Named columns of text, from CSV, TSV or JSON Lines, plain or gzip. No value is interpreted: `null`, `NA` and `007`
/// stay as they are written. All rows are checked at once, but a large file stays on disk. Threads may share a table.
class Table {
 public:
  /// A value for each column; nothing where a JSON row lacks the key.
  using Row = std::vector<std::optional<std::string>>;

  static Table read(const std::filesystem::path& file, const TableOptions& options = {}) {
    const detail::Spools spools;
    return {{file, spools.data}, options, spools};
  }

  Index size() const { return static_cast<Index>(index_.size()); }

  /// As in the file. An unnamed column has an empty name.
  const std::vector<std::string>& column_names() const { return layout_.names; }

  bool has_column(std::string_view name) const { return !detail::matching_names(layout_.names, name).empty(); }

  /// The column of exactly this name, else the one that differs only in ASCII case and outer spaces.
  Index column_index(std::string_view name) const {
    return static_cast<Index>(detail::find_name(layout_.names, name, file_.name()));
  }

  /// Whether some of a column's values are JSON lists, and not text that looks like one.
  bool holds_lists(Index column) const {
    detail::require(column >= 0 && column < std::ssize(layout_.names), file_.name(), " has no column ", column);
    return layout_.lists.contains(detail::folded_name(layout_.names[column]));
  }

  /// What was guessed or left out, such as an encoding or a title.
  const std::vector<std::string>& notes() const { return layout_.notes; }

  /// Reads all of one column into memory.
  std::vector<std::string> column(std::string_view name) const {
    std::vector<std::string> values;
    for_each([&, column = column_index(name)](Index number, Row row) {
      if (!row[column]) detail::fail(place(number), ": there is no \"", name, "\"");
      values.push_back(std::move(*row[column]));
    });
    return values;
  }

  /// Counted from 0.
  Row row(Index number) const {
    const auto entry = entry_of(number);
    return layout_.parse(file_.read(entry.offset, entry.bytes));
  }

  /// Much faster than calling `row` for each.
  void for_each(const std::function<void(Index number, Row row)>& take) const {
    index_.for_each(file_, [&](std::size_t number, const auto& /*entry*/, std::string_view bytes) {
      take(static_cast<Index>(number), layout_.parse(bytes));
    });
  }

  /// "FILE, line N": where a row begins, for messages about its values.
  std::string place(Index number) const { return file_.name() + ", line " + std::to_string(entry_of(number).line); }

 private:
  friend detail::Access;

  Table(const detail::DataFile& file, const TableOptions& options, const detail::Spools& spools)
      : file_(file), index_(spools.index) {
    std::vector<std::string> notes;
    file_ = detail::as_utf8(file, options.encoding, spools.data, notes);
    layout_ = detail::starts_as_json_rows(file_.read(0, 4096)) ? detail::index_json_rows(file_, options, index_)
                                                               : detail::CsvIndexer(file_, options, index_).run();
    layout_.notes.insert(layout_.notes.begin(), notes.begin(), notes.end());
  }

  detail::RecordIndex::Entry entry_of(Index number) const {
    detail::require(number >= 0 && number < size(), file_.name(), " has ", size(), " rows, so there is no row ",
                    number);
    return index_[number];
  }

  detail::DataFile file_;
  detail::RecordIndex index_;
  detail::TableLayout layout_;
};

}  // namespace halfstep
