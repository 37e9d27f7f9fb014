// The library that the programs load when they meet a Parquet file; see parquet.hpp.
#include <halfstep/parquet.hpp>

extern "C" halfstep::ParquetReader halfstep_parquet_reader() { return halfstep::arrow_parquet_reader(); }
