// The library that the programs load when they meet a Parquet file; see parquet.hpp.
#include <halfstep/parquet.hpp>

extern "C" void halfstep_read_parquet(const halfstep::detail::ParquetJob& job) {
  halfstep::detail::arrow_parquet::read(job);
}
