#pragma once

#include <halfstep/autograd/parameter_list.hpp>
#include <halfstep/io/load_report.hpp>
#include <halfstep/io/stored_weights.hpp>

#include <functional>
#include <string>
#include <vector>

// Parameters to and from the tensors of a file.
namespace halfstep::detail {

/// How a model's parameters relate to the tensors in a file. By default each must be there, under its own path.
struct LoadRules {
  /// The names under which a parameter may be stored, best first.
  std::function<std::vector<std::string>(const std::string& path)> names = [](const std::string& path) {
    return std::vector{path};
  };
  std::function<bool(const std::string& path)> may_be_fresh = [](const std::string& /*path*/) { return false; };
  /// The rows that a table has beyond those stored, such as for added tokens.
  std::function<Index(const std::string& path)> added_rows = [](const std::string& /*path*/) { return 0; };
  /// A layer whose row i is the stored row `head_rows[i]`, or zeros for -1. With no rows, it is read like any other.
  std::string head{};
  std::vector<Index> head_rows{};
  bool whole_model = true;
};

/// Checks every name and shape before it changes anything. Parameters that the file lacks are left as they are.
LoadReport load_values(Runtime& runtime, const ParameterList& parameters, const StoredWeights& weights,
                       const LoadRules& rules);

void log_report(Runtime& runtime, const LoadReport& report);

/// The master weights, which are read when they are written.
std::vector<TensorToWrite> tensors_of(const ParameterList& parameters);

inline std::vector<std::string> with_and_without(const std::string& prefix, const std::string& path) {
  return {path, path.starts_with(prefix) ? path.substr(prefix.size()) : prefix + path};
}

}  // namespace halfstep::detail

#ifndef HALFSTEP_SEPARATE_FILES
#include <halfstep/io/parameter_files.ipp>
#endif
