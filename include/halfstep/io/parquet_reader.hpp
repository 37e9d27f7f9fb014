#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

// All that the tables know of the parquet component, so that no other unit needs Apache Arrow.
namespace halfstep {
namespace detail {

struct ParquetColumn {
  enum class Kind { text, list, bytes };

  std::string name;  ///< "outer.inner" for a member of a struct.
  Kind kind;
};

/// A file, and where its contents go. A list becomes JSON, a null is empty, and any other value but bytes is its text.
struct ParquetJob {
  std::uint64_t size;
  std::function<std::string(std::uint64_t offset, std::size_t count)> read;
  /// Called first. `features` is the JSON that Hugging Face's `datasets` adds to a file, or empty.
  std::function<void(std::vector<ParquetColumn> columns, const std::string& features)> take_columns;
  std::function<void(const std::vector<std::string>& values)> take_row;
};

}  // namespace detail

/// What reads Parquet files. halfstep/parquet.hpp has the one that there is, `arrow_parquet_reader`.
using ParquetReader = void (*)(const detail::ParquetJob& job);

namespace detail {
/// Null in a program that cannot read Parquet.
inline ParquetReader (*find_parquet_reader)() = nullptr;
}  // namespace detail

/// For a program that loads Apache Arrow only when it needs it. `find` is called for each Parquet file, and may throw.
///
/// Compile a file that includes halfstep/parquet.hpp into a shared library, and let `find` load that and return its
/// `arrow_parquet_reader()`. examples/support/parquet.hpp does so.
inline void find_parquet_reader_with(ParquetReader (*find)()) { detail::find_parquet_reader = find; }

}  // namespace halfstep
