#pragma once

// The parquet component. Once any one file of a program includes this, its tables and tasks read Parquet. Needs Apache
// Arrow's libarrow and libparquet.
#include <halfstep/numeric/config.hpp>

HALFSTEP_BEGIN_LIBRARY
#include <halfstep/io/arrow_parquet.hpp>
HALFSTEP_END_LIBRARY

namespace halfstep {

/// For a shared library to hand to the program that loads it; see `find_parquet_reader_with`.
inline ParquetReader arrow_parquet_reader() { return detail::arrow_parquet::read; }

namespace detail {
inline const auto installed_parquet_reader = find_parquet_reader = arrow_parquet_reader;
}  // namespace detail

}  // namespace halfstep
