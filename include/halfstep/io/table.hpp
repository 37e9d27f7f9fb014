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
