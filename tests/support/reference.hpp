#pragma once

#include <halfstep/tensor/tensor.hpp>

#include <cstdlib>
#include <filesystem>
#include <string>

namespace halfstep::test {

/// The tests start in the project's root, unless HALFSTEP_TEST_DATA names a copy of tests/data.
inline const std::filesystem::path data_folder = [] {
  const char* named = std::getenv("HALFSTEP_TEST_DATA");
  return std::filesystem::absolute(named != nullptr ? named : "tests/data");
}();

inline std::filesystem::path data_path(const std::string& name) { return data_folder / name; }

/// A tensor of tests/data/FILE.safetensors, which a script in tests/reference wrote.
HostTensor<double> reference(const std::string& file, const std::string& name);

}  // namespace halfstep::test
