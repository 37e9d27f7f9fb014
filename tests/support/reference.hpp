#pragma once

#include <halfstep/tensor/tensor.hpp>

#include <filesystem>
#include <string>

namespace halfstep::test {

inline std::filesystem::path data_path(const std::string& name) {
  return std::filesystem::path(HALFSTEP_TEST_DATA) / name;
}

/// A tensor of tests/data/FILE.safetensors, which a script in tests/reference wrote.
HostTensor<double> reference(const std::string& file, const std::string& name);

}  // namespace halfstep::test
