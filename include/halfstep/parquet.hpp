#pragma once

// The parquet component. Once any one file of a program includes this, its tables and tasks read Parquet. Needs Apache
// Arrow's libarrow and libparquet.
#include <halfstep/numeric/config.hpp>

HALFSTEP_BEGIN_LIBRARY
#include <halfstep/io/arrow_parquet.hpp>
HALFSTEP_END_LIBRARY

namespace halfstep::detail {

inline const ReadParquet installed_parquet_reader = parquet_reader = arrow_parquet::read;

}  // namespace halfstep::detail
