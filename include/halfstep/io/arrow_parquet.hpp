#pragma once

#include <arrow/array.h>
#include <arrow/buffer.h>
#include <arrow/extension_type.h>
#include <arrow/io/interfaces.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/arrow/reader.h>
#include <halfstep/io/parquet_reader.hpp>

#include <nlohmann/json.hpp>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>
#include <stdexcept>

// Parquet through Apache Arrow. It calls nothing else of halfstep's, so it can be a library by itself.
namespace halfstep::detail::arrow_parquet {

inline void check(const arrow::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.message());
}

template <class T>
T checked(arrow::Result<T> result) {
  check(result.status());
  return std::move(result).ValueUnsafe();
}

inline bool is_bytes(arrow::Type::type type) {
  return type == arrow::Type::BINARY || type == arrow::Type::LARGE_BINARY || type == arrow::Type::BINARY_VIEW ||
         type == arrow::Type::FIXED_SIZE_BINARY;
}

class Input final : public arrow::io::RandomAccessFile {
 public:
  explicit Input(const ParquetJob& job) : job_(job) {}

  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }
  arrow::Result<std::int64_t> GetSize() override { return static_cast<std::int64_t>(job_.size); }
  arrow::Result<std::int64_t> Tell() const override { return position_; }

  arrow::Status Seek(std::int64_t position) override {
    position_ = position;
    return arrow::Status::OK();
  }

  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(std::int64_t count) override try {
    auto bytes = arrow::Buffer::FromString(job_.read(position_, count));
    position_ += bytes->size();
    return bytes;
  } catch (const std::exception& error) {
    return arrow::Status::IOError(error.what());
  }

  arrow::Result<std::int64_t> Read(std::int64_t count, void* out) override {
    const auto bytes = Read(count);
    if (!bytes.ok()) return bytes.status();
    std::copy_n((*bytes)->data(), (*bytes)->size(), static_cast<std::uint8_t*>(out));
    return (*bytes)->size();
  }

 private:
  const ParquetJob& job_;
  std::int64_t position_ = 0;
};

/// One value of an array, behind any dictionary or extension type.
class Value {
 public:
  Value(const arrow::Array& array, std::int64_t row) : array_(&array), row_(row) {
    if (type() == arrow::Type::EXTENSION) array_ = as<arrow::ExtensionArray>().storage().get();
    if (type() != arrow::Type::DICTIONARY || array_->IsNull(row_)) return;
    row_ = as<arrow::DictionaryArray>().GetValueIndex(row_);
    array_ = as<arrow::DictionaryArray>().dictionary().get();
  }

  /// For a table's cell. A NaN is how pandas marks a gap.
  std::string text() const {
    if (array_->IsNull(row_)) return "";
    if (const auto own = bytes()) return std::string(*own);
    const auto own = structured();
    if (!own) return other();
    return *own == "null" ? "" : *own;
  }

 private:
  arrow::Type::type type() const { return array_->type_id(); }

  template <class Array>
  const Array& as() const {
    return static_cast<const Array&>(*array_);
  }

  static std::string quoted(std::string_view text) { return nlohmann::json(text).dump(); }

  std::string json() const {
    if (array_->IsNull(row_)) return "null";
    if (const auto own = bytes()) return is_bytes(type()) ? "null" : quoted(*own);
    const auto own = structured();
    return own ? *own : quoted(other());
  }

  /// Such as a date or a decimal.
  std::string other() const { return checked(array_->GetScalar(row_))->ToString(); }

  std::optional<std::string_view> bytes() const {
    if (arrow::is_binary_like(type())) return as<arrow::BinaryArray>().GetView(row_);
    if (arrow::is_large_binary_like(type())) return as<arrow::LargeBinaryArray>().GetView(row_);
    if (arrow::is_binary_view_like(type())) return as<arrow::BinaryViewArray>().GetView(row_);
    if (type() == arrow::Type::FIXED_SIZE_BINARY) return as<arrow::FixedSizeBinaryArray>().GetView(row_);
    return std::nullopt;
  }

  /// The JSON of a number, a boolean, a list or a struct.
  std::optional<std::string> structured() const {
    using Type = arrow::Type;
    switch (type()) {
      case Type::BOOL: return as<arrow::BooleanArray>().Value(row_) ? "true" : "false";
      case Type::INT8: return integer<std::int8_t>();
      case Type::INT16: return integer<std::int16_t>();
      case Type::INT32: return integer<std::int32_t>();
      case Type::INT64: return integer<std::int64_t>();
      case Type::UINT8: return integer<std::uint8_t>();
      case Type::UINT16: return integer<std::uint16_t>();
      case Type::UINT32: return integer<std::uint32_t>();
      case Type::UINT64: return integer<std::uint64_t>();
      case Type::FLOAT: return real<float>();
      case Type::DOUBLE: return real<double>();
      case Type::LIST:
      case Type::MAP: return list<arrow::ListArray>();
      case Type::LARGE_LIST: return list<arrow::LargeListArray>();
      case Type::FIXED_SIZE_LIST: return list<arrow::FixedSizeListArray>();
      case Type::STRUCT: return object();
      default: return std::nullopt;
    }
  }

  template <class T>
  std::string integer() const {
    return std::to_string(array_->data()->GetValues<T>(1)[row_]);
  }

  /// As pandas writes it: the fewest digits that give the value back, and ".0" after a whole number.
  template <class T>
  std::string real() const {
    const T value = array_->data()->GetValues<T>(1)[row_];
    if (!std::isfinite(value)) return "null";
    if (std::trunc(value) == value && std::abs(static_cast<double>(value)) < 1e16)
      return std::to_string(static_cast<std::int64_t>(value)) + ".0";
    char digits[32];
    return {digits, std::to_chars(digits, digits + sizeof digits, value).ptr};
  }

  template <class Lists>
  std::string list() const {
    const auto& lists = as<Lists>();
    std::string result = "[";
    for (std::int64_t i = 0; i < lists.value_length(row_); ++i)
      result.append(i == 0 ? "" : ",").append(Value(*lists.values(), lists.value_offset(row_) + i).json());
    return result + "]";
  }

  std::string object() const {
    const auto& structs = as<arrow::StructArray>();
    std::string result = "{";
    for (int i = 0; i < structs.num_fields(); ++i) {
      result.append(i == 0 ? "" : ",").append(quoted(structs.type()->field(i)->name()));
      result.append(":").append(Value(*structs.field(i), row_).json());
    }
    return result + "}";
  }

  const arrow::Array* array_;
  std::int64_t row_;
};

inline void add_columns(const arrow::FieldVector& fields, const std::string& prefix,
                        std::vector<ParquetColumn>& columns) {
  for (const auto& field : fields) {
    const std::string name = prefix + field->name();
    if (field->type()->id() == arrow::Type::STRUCT) {
      add_columns(field->type()->fields(), name + ".", columns);
      continue;
    }
    const arrow::DataType* type = field->type().get();
    if (type->id() == arrow::Type::DICTIONARY)
      type = static_cast<const arrow::DictionaryType*>(type)->value_type().get();
    using Kind = ParquetColumn::Kind;
    const Kind kind = arrow::is_list_like(type->storage_id()) ? Kind::list : Kind::text;
    columns.push_back({.name = name, .kind = is_bytes(type->storage_id()) ? Kind::bytes : kind});
  }
}

/// In the order of `add_columns`.
inline void add_arrays(const arrow::ArrayVector& arrays, arrow::ArrayVector& flat) {
  for (const auto& array : arrays) {
    if (array->type_id() == arrow::Type::STRUCT) {
      add_arrays(checked(static_cast<const arrow::StructArray&>(*array).Flatten(arrow::system_memory_pool())), flat);
    } else {
      flat.push_back(array);
    }
  }
}

/// A row group may be the whole file, so it is read some rows at a time. They are few even if they look short, since a
/// long value that repeats is stored once.
inline std::int64_t batch_rows(const parquet::RowGroupMetaData& group) {
  constexpr std::int64_t batch_bytes = 4 << 20;
  const std::int64_t row_bytes = group.total_byte_size() / std::max<std::int64_t>(group.num_rows(), 1);
  return std::clamp<std::int64_t>(batch_bytes / std::max<std::int64_t>(row_bytes, 1), 1, 128);
}

inline std::unique_ptr<parquet::arrow::FileReader> open(const ParquetJob& job) {
  // Arrow's own allocator would keep what it has taken, which training then lacks.
  arrow::MemoryPool* const pool = arrow::system_memory_pool();
  parquet::ReaderProperties pages(pool);
  pages.enable_buffered_stream();
  pages.set_page_checksum_verification(true);
  parquet::ArrowReaderProperties batches(/*use_threads=*/false);
  batches.set_pre_buffer(false);
  parquet::arrow::FileReaderBuilder builder;
  check(builder.Open(std::make_shared<Input>(job), pages));
  return checked(builder.memory_pool(pool)->properties(batches)->Build());
}

inline void read(const ParquetJob& job) {
  const auto reader = open(job);
  const auto metadata = reader->parquet_reader()->metadata();
  std::shared_ptr<arrow::Schema> schema;
  check(reader->GetSchema(&schema));
  std::vector<ParquetColumn> columns;
  add_columns(schema->fields(), "", columns);
  std::vector<std::string> values(columns.size());
  job.take_columns(std::move(columns), schema->metadata() ? schema->metadata()->Get("huggingface").ValueOr("") : "");

  for (int group = 0; group < reader->num_row_groups(); ++group) {
    reader->set_batch_size(batch_rows(*metadata->RowGroup(group)));
    const auto batches = checked(reader->GetRecordBatchReader({group}));
    while (const auto batch = checked(batches->Next())) {
      check(batch->Validate());
      arrow::ArrayVector arrays;
      add_arrays(batch->columns(), arrays);
      for (std::int64_t row = 0; row < batch->num_rows(); ++row) {
        for (std::size_t i = 0; i < values.size(); ++i) values[i] = Value(*arrays.at(i), row).text();
        job.take_row(values);
      }
    }
  }
}

}  // namespace halfstep::detail::arrow_parquet
