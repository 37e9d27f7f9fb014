#pragma once

#include <halfstep/autograd/parameter_list.hpp>

#include <algorithm>
#include <map>
#include <set>

namespace halfstep::detail {

[[gnu::cold]] HALFSTEP_CORE_INLINE NamedParameter& add_parameter(ParameterList& list, const std::string& path,
                                                                 const std::shared_ptr<ParameterState>& state,
                                                                 const ParameterType& type) {
  require(state != nullptr, "the parameter '", path, "' has been moved from");
  if (state->type == nullptr) state->type = &type;
  return list.emplace_back(NamedParameter{.path = path, .state = state});
}

[[gnu::cold]] HALFSTEP_CORE_INLINE ParameterList merge_tied(ParameterList all) {
  ParameterList list;
  std::map<const ParameterState*, std::size_t> places;
  std::set<std::string> names;
  for (NamedParameter& parameter : all) {
    if (const auto [place, is_new] = places.emplace(parameter.state.get(), list.size()); !is_new) {
      list[place->second].tied_paths.push_back(parameter.path);
      continue;
    }
    require(names.insert(parameter.path).second, "visit gives the name '", parameter.path, "' to two parameters");
    list.push_back(std::move(parameter));
  }
  return list;
}

[[gnu::cold]] HALFSTEP_CORE_INLINE void initialize(Runtime& runtime, const ParameterList& parameters) {
  for (const NamedParameter& parameter : parameters) {
    ParameterState& state = *parameter.state;
    state.path = parameter.path;
    if (parameter.initialized()) {
      require(&state.runtime() == &runtime, "initialize: the parameter '", state.path, "' belongs to another context");
    } else {
      initialize_values(state, runtime);
    }
  }
  runtime.synchronize();
}

[[gnu::cold]] HALFSTEP_CORE_INLINE std::vector<std::string> paths_of(const ParameterList& parameters) {
  std::vector<std::string> paths;
  paths.reserve(parameters.size());
  for (const NamedParameter& parameter : parameters) paths.push_back(parameter.path);
  return paths;
}

[[gnu::cold]] HALFSTEP_CORE_INLINE std::vector<std::string> precisions_of(const ParameterList& parameters) {
  std::vector<std::string> names;
  for (const NamedParameter& parameter : parameters) {
    const std::string name = parameter.type().precision();
    if (!parameter.statistic() && std::count(names.begin(), names.end(), name) == 0) names.push_back(name);
  }
  return names;
}

[[gnu::cold]] HALFSTEP_CORE_INLINE ParameterCount count_parameters(const ParameterList& parameters) {
  ParameterCount count;
  for (const NamedParameter& parameter : parameters) {
    if (parameter.statistic()) continue;
    count.all += parameter.shape().elements();
    if (parameter.frozen()) count.frozen += parameter.shape().elements();
  }
  return count;
}

[[gnu::cold]] HALFSTEP_CORE_INLINE void copy_parameters(const ParameterList& from, const ParameterList& to,
                                                        Runtime& runtime, const char* op) {
  for (const NamedParameter& copy : to) {
    const auto original = std::find_if(from.begin(), from.end(), [&](const NamedParameter& candidate) {
      return candidate.path == copy.path && candidate.shape() == copy.shape();
    });
    require(original != from.end(), op, ": the model has no '", copy.path, "' of the twin's shape, ", copy.shape());
    const ParameterState& source = *original->state;
    source.runtime();
    copy.state->path = copy.path;
    set_frozen(*copy.state, source.frozen);
    write_values(*copy.state, runtime, [&source](Index first, auto piece) { read_piece(source, first, piece); });
  }
}

[[gnu::cold]] HALFSTEP_CORE_INLINE void freeze_parameters(const ParameterList& parameters,
                                                          const std::vector<std::string>& patterns) {
  const std::vector<std::string> paths = paths_of(parameters);
  for (const std::string& pattern : patterns) require_match(pattern, paths, "freeze");
  for (const NamedParameter& parameter : parameters) {
    for (const std::string& pattern : patterns) {
      if (selects(pattern, parameter.path)) set_frozen(*parameter.state, true);
    }
  }
}

}  // namespace halfstep::detail
