#pragma once

#include <halfstep/io/csv_parser.hpp>
#include <halfstep/io/json.hpp>
#include <halfstep/io/parquet_reader.hpp>
#include <halfstep/io/table_layout.hpp>
#include <halfstep/io/table_options.hpp>

// A table from Parquet. To read one row there means to unpack a page of each column, and training takes rows at random.
// So all rows are unpacked once into the spool, with each value after its length.
namespace halfstep::detail {

/// A CSV header may start with those letters too. The byte after them starts a page or the footer.
inline bool is_parquet(const DataFile& file) {
  const std::string start = file.read(0, 5);
  return start == "PAR1\x15" || (start.starts_with("PAR1") && file.read(file.size() - 4, 4) == "PAR1");
}

/// Finds each ClassLabel in what `datasets` says of a column, also in a list or a struct.
inline void find_class_names(const JsonView& feature, const std::string& column, TableLayout& layout) {
  if (feature.json().is_array()) {
    for (const JsonView& element : feature.elements()) find_class_names(element, column, layout);
  } else if (!feature.json().is_object()) {
    return;
  } else if (feature["_type"].json() == "ClassLabel" && feature["names"]) {
    for (const JsonView& name : feature["names"].elements()) layout.class_names[column].push_back(name.string());
  } else if (feature["_type"].json().is_string()) {
    find_class_names(feature["feature"], column, layout);
  } else {
    const std::string prefix = column.empty() ? "" : column + ".";
    for (const auto& member : feature.object()) find_class_names(feature[member.first], prefix + member.first, layout);
  }
}

inline TableLayout::Values stored_values(std::string_view bytes) {
  TableLayout::Values values;
  while (!bytes.empty()) {
    std::uint32_t length = 0;
    std::memcpy(&length, bytes.data(), sizeof length);
    values.emplace_back(bytes.substr(sizeof length, length));
    bytes.remove_prefix(sizeof length + length);
  }
  return values;
}

class ParquetIndexer {
 public:
  ParquetIndexer(const DataFile& file, const TableOptions& options, Spool& spool, RecordIndex& index)
      : file_(file), options_(options), spool_(spool), start_(spool.size()), index_(index) {}

  /// The index counts from where the spool ended before.
  TableLayout run() {
    require(find_parquet_reader != nullptr, file_.name(),
            " is Parquet, and this program was built without it. Include <halfstep/parquet.hpp> in one of its files, "
            "and link halfstep::parquet, which needs Apache Arrow");
    try {
      const ParquetReader read_parquet = find_parquet_reader();
      read_parquet({.size = file_.size(),
                    .read = [&](std::uint64_t offset, std::size_t count) { return file_.read(offset, count); },
                    .take_columns = std::bind_front(&ParquetIndexer::take_columns, this),
                    .take_row = std::bind_front(&ParquetIndexer::take_row, this)});
    } catch (const Error&) {
      throw;
    } catch (const std::exception& error) {
      fail(file_.name(), rows_ > 0 ? message(", after row ", rows_) : "", ": cannot read this Parquet: ", error.what());
    }
    return layout_;
  }

 private:
  void take_columns(std::vector<ParquetColumn> columns, const std::string& features) {
    require(columns.size() <= CsvRecord::max_fields, file_.name(), " has more than ", CsvRecord::max_fields,
            " columns");
    for (const auto& [name, kind] : columns) {
      // The index of pandas, which has no name in its CSV either.
      layout_.names.push_back(name.starts_with("__index_level_") ? "" : name);
      if (kind == ParquetColumn::Kind::list) layout_.lists.insert(folded_name(name));
    }
    for (std::size_t i = 0; i < columns.size(); ++i) {
      if (columns[i].kind == ParquetColumn::Kind::bytes) layout_.byte_columns.insert(i);
    }
    if (features.empty()) return;
    const std::string source = file_.name() + ", in the metadata 'huggingface'";
    const Json metadata = parse_json(features, source);
    find_class_names(JsonView(metadata, source)["info"]["features"], "", layout_);
  }

  std::string fault_in(const std::vector<std::string>& values) const {
    std::size_t size = 0;
    for (const std::string& value : values) size += sizeof(std::uint32_t) + value.size();
    if (size > max_record_bytes) return message("it is longer than the limit of ", max_record_bytes >> 20, " MiB");
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (!layout_.byte_columns.contains(i) && find_invalid_utf8(values[i]) != std::string::npos)
        return message('"', layout_.names[i], "\" is not UTF-8");
    }
    return "";
  }

  void take_row(const std::vector<std::string>& values) {
    ++rows_;
    if (const std::string cause = fault_in(values); !cause.empty()) {
      const std::string fault = message(file_.name(), ", row ", rows_, ": ", cause);
      require(options_.on_faulty_row != nullptr, fault);
      return options_.on_faulty_row(fault);
    }
    const std::uint64_t offset = spool_.size();
    for (const std::string& value : values) {
      const auto length = static_cast<std::uint32_t>(value.size());
      spool_.append({reinterpret_cast<const char*>(&length), sizeof length});
      spool_.append(value);
    }
    index_.add(offset - start_, spool_.size() - offset, rows_);
  }

  const DataFile& file_;
  const TableOptions& options_;
  Spool& spool_;
  std::uint64_t start_;
  RecordIndex& index_;
  TableLayout layout_{.parse = stored_values, .unit = "row"};
  std::size_t rows_ = 0;
};

}  // namespace halfstep::detail
