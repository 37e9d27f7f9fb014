#pragma once

#include <halfstep/autograd/walk.hpp>
#include <halfstep/io/safetensors.hpp>

#include <cstring>
#include <filesystem>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace halfstep {

struct LoadReport {
  /// Parameters that the file did not supply, which got new values.
  std::vector<std::string> fresh{};
  /// Tensors in the file that the model has no use for.
  std::vector<std::string> unused{};
};

namespace detail {

struct LoadRules {
  /// The names under which a parameter may be stored, best first.
  std::function<std::vector<std::string>(const std::string& path)> names;
  std::function<bool(const std::string& path)> may_be_fresh;
};

/// Checks every name and shape before it changes anything.
template <class D, class Model>
LoadReport load_archive(const Context<D>& context, Model& model, const TensorArchive& archive, const LoadRules& rules) {
  std::map<const void*, std::string> sources;
  std::set<std::string> used;
  auto find = [&](const std::string& path, auto& parameter) {
    for (const std::string& name : rules.names(path)) {
      if (!archive.contains(name)) continue;
      const auto& stored = archive.shape(name);
      if (!std::equal(stored.begin(), stored.end(), parameter.shape().begin(), parameter.shape().end())) {
        std::string sizes;
        for (const Index size : stored) sizes += message(sizes.empty() ? "" : ", ", size);
        fail(archive.path().string(), ": '", name, "' has the shape [", sizes, "], but the model needs ",
             parameter.shape());
      }
      archive.read(name, 0, std::span<float>{});  // Refuses a tensor of integers now.
      sources.emplace(&parameter, name);
      used.insert(name);
    }
  };
  walk("", model, find);  // Under every name, since a tied pair may be stored under either.

  LoadReport report;
  for_each_parameter(model, [&](const std::string& path, auto& parameter) {
    if (sources.contains(&parameter)) return;
    require(rules.may_be_fresh(path), archive.path().string(), ": the tensor '", path, "' is missing");
    if (!parameter.initialized()) report.fresh.push_back(path);
  });
  for (const std::string& name : archive.names()) {
    if (!used.contains(name)) report.unused.push_back(name);
  }
  for_each_parameter(model, [&]<class P, class E>(const std::string& /*path*/, Parameter<P, E>& parameter) {
    const auto source = sources.find(&parameter);
    if (source == sources.end()) return;
    write_values<P, D>(*Access::state(parameter), runtime_of(context),
                       [&](Index first, auto piece) { archive.read(source->second, first, piece); });
  });
  context.initialize(model);
  return report;
}

}  // namespace detail

/// Writes the master weights of any model with a `visit` to a safetensors file, atomically.
template <class Model>
void save_weights(Model& model, const std::filesystem::path& file) {
  std::vector<detail::TensorToWrite> tensors;
  for_each_parameter(model, [&]<class P, class D>(const std::string& path, Parameter<P, D>& parameter) {
    using Stored = typename P::master;
    const char* dtype = sizeof(Stored) == 8 ? "F64" : sizeof(Stored) == 4 ? "F32" : "BF16";
    tensors.push_back({path, {parameter.shape().begin(), parameter.shape().end()}, dtype, [&parameter] {
                         const auto values = detail::read_values<Stored, P>(*detail::Access::state(parameter));
                         const auto bytes = std::as_bytes(std::span(values));
                         return std::vector<std::byte>(bytes.begin(), bytes.end());
                       }});
  });
  if (file.has_parent_path()) detail::create_folders(file.parent_path());
  detail::write_safetensors(file, tensors);
}

/// Loads every parameter by its path, from a safetensors file or a model folder, in whatever float types it holds.
template <class D, class Model>
LoadReport load_weights(const Context<D>& context, Model& model, const std::filesystem::path& file_or_folder) {
  return detail::load_archive(
      context, model, detail::TensorArchive(file_or_folder),
      {[](const std::string& path) { return std::vector{path}; }, [](const std::string&) { return false; }});
}

}  // namespace halfstep
