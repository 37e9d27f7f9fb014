#pragma once

#include <halfstep/autograd/parameter_list.hpp>
#include <halfstep/io/safetensors.hpp>

#include <cstring>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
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
  /// The rows that a table has beyond those stored, such as for added tokens.
  std::function<Index(const std::string& path)> added_rows = [](const std::string& /*path*/) { return 0; };
  bool whole_model = true;
};

/// Reads a part of a table that goes on past its stored rows. Later rows are their mean, which disturbs a model least.
class GrownTable {
 public:
  GrownTable(std::shared_ptr<const TensorArchive> archive, const std::string& name)
      : archive_(std::move(archive)), name_(name), rows_(archive_->shape(name)[0]), mean_(archive_->shape(name)[1]) {
    const Index width = std::ssize(mean_), together = 1024;
    for (Index first = 0; first < rows_; first += together) {
      std::vector<float> values(least(together, rows_ - first) * width);
      archive_->read(name, first * width, std::span(values));
      for (Index at = 0; at < std::ssize(values); at += width) {
        for (Index j = 0; j < width; ++j) mean_[j] += values[at + j] / static_cast<double>(rows_);
      }
    }
  }

  template <class A>
  void operator()(Index first, std::span<A> piece) const {
    const Index width = std::ssize(mean_), stored = std::clamp<Index>(rows_ * width - first, 0, std::ssize(piece));
    if (stored > 0) archive_->read(name_, first, piece.first(stored));
    for (Index i = stored; i < std::ssize(piece); ++i) piece[i] = static_cast<A>(mean_[(first + i) % width]);
  }

 private:
  std::shared_ptr<const TensorArchive> archive_;
  std::string name_;
  Index rows_;
  std::vector<double> mean_;
};

inline LoadRules exact_names() {
  return {[](const std::string& path) { return std::vector{path}; }, [](const std::string&) { return false; }};
}

/// Checks every name and shape before it changes anything.
template <class D, class Model>
LoadReport load_values(const Context<D>& context, Model& model, const TensorArchive& archive, const LoadRules& rules) {
  std::map<const void*, std::string> sources;
  std::set<std::string> used;
  auto find = [&](const std::string& path, auto& parameter) {
    for (const std::string& name : rules.names(path)) {
      if (!archive.contains(name)) continue;
      const auto& stored = archive.shape(name);
      const Index added = rules.added_rows(path);
      const Shape wanted = added > 0 ? parameter.shape().with(0, parameter.shape()[0] - added) : parameter.shape();
      if (!std::equal(stored.begin(), stored.end(), wanted.begin(), wanted.end())) {
        std::string sizes;
        for (const Index size : stored) sizes += message(sizes.empty() ? "" : ", ", size);
        fail(archive.path().string(), ": '", name, "' has the shape [", sizes, "], but the model needs ", wanted);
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
  const auto kept = std::make_shared<const TensorArchive>(archive);
  for_each_parameter(model, [&]<class P, class E>(const std::string& path, Parameter<P, E>& parameter) {
    const auto source = sources.find(&parameter);
    if (source == sources.end()) return;
    const auto grown = rules.added_rows(path) > 0 ? std::optional(GrownTable(kept, source->second)) : std::nullopt;
    Access::state(parameter)->type = &parameter_type<P, E>;
    write_values(
        *Access::state(parameter), runtime_of(context),
        [grown, kept, name = source->second](Index first, auto piece) {
          grown ? (*grown)(first, piece) : kept->read(name, first, piece);
        },
        Repeatable::yes);
    if (rules.whole_model && !grown) Access::state(parameter)->loaded_version = Access::state(parameter)->version;
  });
  return report;
}

/// The same, and then gives first values to the parameters that the file lacks.
template <class D, class Model>
LoadReport load_archive(const Context<D>& context, Model& model, const TensorArchive& archive, const LoadRules& rules) {
  LoadReport report = load_values(context, model, archive, rules);
  context.initialize(model);
  return report;
}

inline std::vector<std::string> with_and_without(const std::string& prefix, const std::string& path) {
  return {path, path.starts_with(prefix) ? path.substr(prefix.size()) : prefix + path};
}

inline std::string name_list(const std::vector<std::string>& names) {
  constexpr std::size_t shown = 6;
  std::string list;
  for (std::size_t i = 0; i < std::min(shown, names.size()); ++i) list += (i > 0 ? ", " : "") + names[i];
  return names.size() > shown ? message(list, " and ", names.size() - shown, " more") : list;
}

template <class D>
void log_report(const Context<D>& context, const LoadReport& report) {
  if (!report.fresh.empty()) context.log("New, and so untrained: " + name_list(report.fresh));
  if (!report.unused.empty()) context.log("In the file, but not used: " + name_list(report.unused));
}

/// The master weights.
template <class Model>
std::vector<TensorToWrite> tensors_of(Model& model) {
  std::vector<TensorToWrite> tensors;
  for_each_parameter(model, [&]<class P, class D>(const std::string& path, Parameter<P, D>& parameter) {
    using Stored = typename P::master;
    Access::state(parameter)->runtime().refuse_while_planning("save weights");
    const char* dtype = sizeof(Stored) == 8 ? "F64" : sizeof(Stored) == 4 ? "F32" : "BF16";
    const auto contents = [&parameter](const WriteBytes& write) {
      read_master_bytes(*Access::state(parameter), write);
    };
    tensors.push_back({path, {parameter.shape().begin(), parameter.shape().end()}, dtype, contents});
  });
  return tensors;
}

}  // namespace detail

/// Writes the master weights of any model with a `visit` to a safetensors file, atomically.
template <class Model>
void save_weights(Model& model, const std::filesystem::path& file) {
  const std::vector<detail::TensorToWrite> tensors = detail::tensors_of(model);
  if (file.has_parent_path()) detail::create_folders(file.parent_path());
  detail::write_safetensors(file, tensors);
}

/// Loads every parameter by its path, from a safetensors file or a model folder, in whatever float types it holds.
template <class D, class Model>
LoadReport load_weights(const Context<D>& context, Model& model, const std::filesystem::path& file_or_folder) {
  return detail::load_archive(context, model, detail::TensorArchive(file_or_folder), detail::exact_names());
}

}  // namespace halfstep
