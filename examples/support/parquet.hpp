#pragma once

#include <dlfcn.h>
#include <halfstep/io/parquet_reader.hpp>

#include <filesystem>
#include <stdexcept>

namespace examples {

/// Apache Arrow takes 15 MiB and starts a thread as soon as it is loaded. So the programs do not link it, and load it
/// when they meet a Parquet file.
inline halfstep::ParquetReader load_parquet_reader() {
  const auto path = std::filesystem::read_symlink("/proc/self/exe").replace_filename("libhalfstep_parquet.so");
  if (!std::filesystem::exists(path)) {
    throw std::runtime_error(
        "this program was built without Apache Arrow. Give the file to examples/quickstart.sh, which sets that up, or "
        "configure with -DHALFSTEP_PARQUET=ON");
  }
  void* library = ::dlopen(path.c_str(), RTLD_NOW);
  void* get_reader = library != nullptr ? ::dlsym(library, "halfstep_parquet_reader") : nullptr;
  if (get_reader == nullptr) throw std::runtime_error(::dlerror());
  return reinterpret_cast<halfstep::ParquetReader (*)()>(get_reader)();
}

}  // namespace examples
