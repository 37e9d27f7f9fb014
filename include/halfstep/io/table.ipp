#pragma once

#include <halfstep/io/csv_index.hpp>
#include <halfstep/io/json_rows.hpp>
#include <halfstep/io/parquet_rows.hpp>
#include <halfstep/io/table.hpp>
#include <halfstep/io/text_file.hpp>

namespace halfstep {

namespace detail {

struct IndexedTable {
  IndexedTable(const DataFile& stored, const TableOptions& options, const Spools& spools)
      : file(stored), index(spools.index) {
    if (is_gzip(file.read(0, 2))) file = unpack(file, spools.data);
    if (is_parquet(file)) {
      const std::uint64_t start = spools.data->size();
      layout = ParquetIndexer(file, options, *spools.data, index).run();
      file = DataFile(file.name(), spools.data, start, "");
      return;
    }
    file = as_utf8(file, options.encoding, spools.data);
    layout = starts_as_json_rows(file.read(0, 4096)) ? index_json_rows(file, options, index)
                                                     : CsvIndexer(file, options, index).run();
  }

  const std::string& name_of(Index column) const {
    require(column >= 0 && column < std::ssize(layout.names), file.name(), " has no column ", column);
    return layout.names[column];
  }

  RecordIndex::Entry entry_of(Index number) const {
    require(number >= 0 && number < std::ssize(index), file.name(), " has ", index.size(), " rows, so there is no row ",
            number);
    return index[number];
  }

  DataFile file;
  RecordIndex index;
  TableLayout layout;
};

}  // namespace detail

HALFSTEP_FILES_INLINE Table Table::read(const std::filesystem::path& file, const TableOptions& options) {
  const detail::Spools spools;
  return {{file, spools.data}, options, spools};
}

HALFSTEP_FILES_INLINE Index Table::size() const { return static_cast<Index>(state_->index.size()); }

HALFSTEP_FILES_INLINE const std::vector<std::string>& Table::column_names() const { return state_->layout.names; }

HALFSTEP_FILES_INLINE bool Table::has_column(std::string_view name) const {
  return !detail::matching_names(state_->layout.names, name).empty();
}

HALFSTEP_FILES_INLINE Index Table::column_index(std::string_view name) const {
  return static_cast<Index>(detail::find_name(state_->layout.names, name, state_->file.name()));
}

HALFSTEP_FILES_INLINE bool Table::holds_lists(Index column) const {
  return state_->layout.lists.contains(detail::folded_name(state_->name_of(column)));
}

HALFSTEP_FILES_INLINE bool Table::holds_bytes(Index column) const {
  state_->name_of(column);
  return state_->layout.byte_columns.contains(column);
}

HALFSTEP_FILES_INLINE std::vector<std::string> Table::class_names(Index column) const {
  const auto found = state_->layout.class_names.find(state_->name_of(column));
  return found != state_->layout.class_names.end() ? found->second : std::vector<std::string>{};
}

HALFSTEP_FILES_INLINE const std::vector<std::string>& Table::notes() const { return state_->layout.notes; }

HALFSTEP_FILES_INLINE std::vector<std::string> Table::column(std::string_view name) const {
  std::vector<std::string> values;
  for_each([&, column = column_index(name)](Index number, Row row) {
    if (!row[column]) detail::fail(place(number), ": there is no \"", name, "\"");
    values.push_back(std::move(*row[column]));
  });
  return values;
}

HALFSTEP_FILES_INLINE Table::Row Table::row(Index number) const {
  const auto entry = state_->entry_of(number);
  return state_->layout.parse(state_->file.read(entry.offset, entry.bytes));
}

HALFSTEP_FILES_INLINE void Table::for_each(const std::function<void(Index number, Row row)>& take) const {
  state_->index.for_each(state_->file, [&](std::size_t number, const auto& /*entry*/, std::string_view bytes) {
    take(static_cast<Index>(number), state_->layout.parse(bytes));
  });
}

HALFSTEP_FILES_INLINE std::string Table::place(Index number) const {
  return state_->file.name() + ", " + state_->layout.unit + " " + std::to_string(state_->entry_of(number).line);
}

HALFSTEP_FILES_INLINE Table::Table(const detail::DataFile& file, const TableOptions& options,
                                   const detail::Spools& spools)
    : state_(std::make_shared<const detail::IndexedTable>(file, options, spools)) {}

}  // namespace halfstep
