#pragma once

#include <halfstep/io/json.hpp>
#include <halfstep/io/strings.hpp>
#include <halfstep/models/activation_names.hpp>
#include <halfstep/models/stored_head.hpp>

#include <algorithm>
#include <map>

// The kinds of value in a model's config.json.
namespace halfstep::detail {

/// Layers and labels are made one by one, before the memory plan or the weights' shapes can refuse them, so a slip in
/// their number would cost minutes. The deepest published models have about 200 layers.
inline constexpr Index max_layers = 1000;
inline constexpr Index max_unnamed_labels = Index{1} << 20;

inline void check_layer_count(const JsonView& source, Index layers) {
  require(layers <= max_layers, source.place(), ": ", layers, " layers are above the limit of ", max_layers);
}

inline void check_unnamed_labels(const JsonView& source, Index labels) {
  require(labels <= max_unnamed_labels, source.place(), ": ", labels, " labels without names are above the limit of ",
          max_unnamed_labels);
}

inline void read_setting(const JsonView& value, Index& field) {
  field = value.natural(Index{1} << 24);
  require(field > 0, value.place(), ": must be positive");
}

inline void read_setting(const JsonView& value, double& field) {
  require(value.json().is_number(), value.place(), ": must be a number");
  field = value.json().get<double>();
}

inline void read_setting(const JsonView& value, Nonlinearity& field) {
  for (const auto& [name, activation] : activation_names) {
    if (value.string() != name) continue;
    field = activation;
    return;
  }
  fail(value.place(), ": the activation '", value.string(), "' is not supported");
}

template <class T>
T setting(const JsonView& value, T usual) {
  if (value) read_setting(value, usual);
  return usual;
}

/// A list of positive numbers: `count` of them, or with 0, any few.
inline std::vector<Index> sizes(const JsonView& value, std::vector<Index> list, std::size_t count,
                                Index largest = 1 << 16) {
  if (value) list.clear();
  for (const JsonView& element : value ? value.elements() : std::vector<JsonView>{}) {
    list.push_back(element.natural(largest));
    require(list.back() > 0, element.place(), ": must be positive");
  }
  require(count > 0 ? list.size() == count : !list.empty() && list.size() <= 32, value.place(), ": must have ",
          count > 0 ? std::to_string(count) : "1 to 32", " numbers");
  return list;
}

/// The value's place among the supported ones, of which the first is the default.
inline Index choice(const JsonView& value, const std::vector<std::string>& names) {
  const auto found = value ? std::find(names.begin(), names.end(), value.string()) : names.begin();
  if (found == names.end()) fail(value.place(), ": '", value.string(), "' is not supported, only ", quoted_list(names));
  return found - names.begin();
}

/// The names that a file has for a classifier's outputs, whether or not the model has one.
inline std::vector<std::string> read_labels(const JsonView& file) {
  const JsonView names = file["id2label"];
  if (!names) {
    const Index count = setting(file["num_labels"], Index{2});
    check_unnamed_labels(file["num_labels"], count);
    return numbered_labels(count);
  }
  std::vector<std::string> labels;
  for (std::size_t id = 0; id < names.object().size(); ++id) {
    const JsonView name = names[std::to_string(id)];
    labels.push_back(name.json().is_number() ? name.json().dump() : name.string());
  }
  return labels;
}

inline bool names_class(const JsonView& file, const std::string& name) {
  return file["architectures"].json() == Json::array({name});
}

inline constexpr const char* problem_names[] = {"single_label_classification", "multi_label_classification",
                                                "regression"};

/// As the pipelines of `transformers` score a model: a single output that is not a regression's gets a sigmoid.
inline Problem read_problem(const JsonView& file, std::size_t labels) {
  const auto named =
      static_cast<Problem>(choice(file["problem_type"], {std::begin(problem_names), std::end(problem_names)}));
  if (labels == 0) return Problem::single_label;
  return labels == 1 && named == Problem::single_label ? Problem::multi_label : named;
}

/// Holds what `transformers` has no key for. It keeps this one when it saves a model again.
inline constexpr const char* own_key = "halfstep";

inline std::map<std::string, std::string> read_task_settings(const JsonView& file) {
  std::map<std::string, std::string> settings;
  if (const JsonView task = file[own_key]["task"]) {
    for (const auto& entry : task.object()) settings[entry.first] = task[entry.first].string();
  }
  return settings;
}

inline void write_task_settings(Json& json, const std::map<std::string, std::string>& settings) {
  if (!settings.empty()) json[own_key]["task"] = settings;
}

inline void write_labels(Json& json, const std::vector<std::string>& labels) {
  for (std::size_t id = 0; id < labels.size(); ++id) {
    json["id2label"][std::to_string(id)] = labels[id];
    json["label2id"][labels[id]] = id;
  }
}

inline std::string json_text(const Json& json) {
  try {
    return json.dump(2) + "\n";
  } catch (const Json::exception&) {
    fail("config.json: a label or a task setting is not valid UTF-8");
  }
}

}  // namespace halfstep::detail
