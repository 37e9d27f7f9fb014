#pragma once

#include <halfstep/backend/kernels/functions.hpp>
#include <halfstep/io/json.hpp>
#include <halfstep/io/strings.hpp>

#include <algorithm>

// The kinds of value in a model's config.json.
namespace halfstep::detail {

inline constexpr std::pair<const char*, Nonlinearity> activation_names[] = {
    {"gelu", Nonlinearity::gelu}, {"gelu_new", Nonlinearity::gelu_tanh}, {"gelu_pytorch_tanh", Nonlinearity::gelu_tanh},
    {"relu", Nonlinearity::relu}, {"silu", Nonlinearity::silu},          {"swish", Nonlinearity::silu},
    {"tanh", Nonlinearity::tanh}, {"sigmoid", Nonlinearity::sigmoid},    {"linear", Nonlinearity::none}};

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

/// The outputs of a model of this class; none if the file describes any other.
inline std::vector<std::string> read_labels(const JsonView& file, const std::string& classifier) {
  const JsonView classes = file["architectures"], names = file["id2label"];
  if (classes ? classes.json() != Json::array({classifier}) : !names) return {};
  if (!names) return {"LABEL_0", "LABEL_1"};  // What `transformers` leaves out as its default.
  std::vector<std::string> labels;
  for (std::size_t id = 0; id < names.object().size(); ++id) labels.push_back(names[std::to_string(id)].string());
  return labels;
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
    fail("config.json: a label is not valid UTF-8");
  }
}

}  // namespace halfstep::detail
