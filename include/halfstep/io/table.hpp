#pragma once

#include <halfstep/io/table_options.hpp>
#include <halfstep/tensor/tensor.hpp>

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace halfstep {
namespace detail {
class DataFile;
struct IndexedTable;
struct Spools;
}  // namespace detail

/// Named columns of text, from CSV, TSV, JSON Lines or Parquet. No value is interpreted: `null`, `NA` and `007`
/// stay as they are written. All rows are checked at once, but a large file stays on disk. Threads may share a table.
///
/// In CSV and TSV:
/// - The delimiter is found from the first rows, or from Excel's `sep=` line. Inside a quoted field, CRLF and CR become
///   LF.
/// - Quotes inside a field are doubled, or escaped with a backslash as Spark writes them, or in TSV may be plain text.
///   The first of these that fits the whole file is used.
/// - Up to 32 rows of title, a repeated header, empty rows and a delimiter at the end of every row are left out.
///   Without `expected_columns`, a title is a row with only its first field.
/// - R's row numbers are a column with an empty name.
/// - After a header such as `text, label`, spaces after a delimiter are dropped in every row.
/// - A zero byte is refused.
///
/// In JSON, comment lines between the objects are skipped. A number, boolean or list becomes its JSON text, and `null`,
/// `NaN` and `Infinity` an empty text. An inner object becomes columns named `outer.inner`.
///
/// In Parquet, nulls, NaNs, lists and structs are read in the same way, and bytes stay as they are. An `Image` of
/// `datasets` is the columns `NAME.bytes` and `NAME.path`. A file is unpacked at most 128 rows at a time, so it takes
/// the memory of a few pages. Their checksums are checked where there are any. Messages count rows from 1.
class Table {
 public:
  /// A value for each column; nothing where a JSON row lacks the key.
  using Row = std::vector<std::optional<std::string>>;

  static Table read(const std::filesystem::path& file, const TableOptions& options = {});

  Index size() const;

  /// As in the file. An unnamed column has an empty name.
  const std::vector<std::string>& column_names() const;

  bool has_column(std::string_view name) const;

  /// The column of exactly this name, else the one that differs only in ASCII case and outer spaces.
  Index column_index(std::string_view name) const;

  /// Whether some of a column's values are JSON lists, and not text that looks like one.
  bool holds_lists(Index column) const;

  /// Whether a column of Parquet has bytes, such as encoded images. All other values are valid UTF-8.
  bool holds_bytes(Index column) const;

  /// What a column's numbers stand for, if Hugging Face's `datasets` wrote it to Parquet as a ClassLabel.
  std::vector<std::string> class_names(Index column) const;

  /// What was guessed or left out, such as a title.
  const std::vector<std::string>& notes() const;

  /// Reads all of one column into memory.
  std::vector<std::string> column(std::string_view name) const;

  /// Counted from 0.
  Row row(Index number) const;

  /// Much faster than calling `row` for each.
  void for_each(const std::function<void(Index number, Row row)>& take) const;

  /// "FILE, line N": where a row begins, for messages about its values. For Parquet, "FILE, row N".
  std::string place(Index number) const;

 private:
  friend detail::Access;

  Table(const detail::DataFile& file, const TableOptions& options, const detail::Spools& spools);

  std::shared_ptr<const detail::IndexedTable> state_;
};

}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_FILES
#include <halfstep/io/table.ipp>
#endif
