#pragma once

#include <halfstep/models/settings.hpp>
#include <halfstep/models/text/config_file.hpp>

namespace halfstep::detail {

class JsonConfigFile final : public ConfigFile {
 public:
  enum class Mode { read, write };

  /// `source` names the file in errors.
  JsonConfigFile(Json& json, std::string source, Mode mode) : json_(json), source_(std::move(source)), mode_(mode) {}

  bool reading() const override { return mode_ == Mode::read; }

  void operator()(const std::string& key, Index& field) override {
    if (const JsonView value = exchange(key, field)) read_setting(value, field);
  }
  void operator()(const std::string& key, double& field) override {
    if (const JsonView value = exchange(key, field)) read_setting(value, field);
  }
  void operator()(const std::string& key, bool& field) override { field = exchange(key, field).boolean_or(field); }
  void operator()(const std::string& key, std::string& field) override {
    if (const JsonView value = exchange(key, field)) field = value.string();
  }
  void operator()(const std::string& key, std::vector<std::string>& field) override {
    const JsonView value = exchange(key, field);
    if (!value) return;
    field.clear();
    for (const JsonView& element : value.elements()) field.push_back(element.string());
  }
  void operator()(const std::string& key, Nonlinearity& field) override {
    if (const JsonView value = exchange(key, activation_name(field))) read_setting(value, field);
  }

  void layer_count(const std::string& key, Index& field) override {
    (*this)(key, field);
    check_layer_count(at(key), field);
  }

  void token_id(const std::string& key, std::optional<Index>& field) override {
    JsonView value = exchange(key, field ? Json(*field) : Json());
    if (value.json().is_array() && !value.json().empty()) value = value.elements()[0];
    if (value.json().is_number_integer() && value.json() < 0) {
      field.reset();
    } else if (value) {
      field = value.natural(Index{1} << 24);
    }
  }

  std::string json(const std::string& key) const override {
    const std::size_t dot = key.rfind('.');
    const JsonView parent = dot == std::string::npos ? JsonView(json_, source_) : at(key.substr(0, dot));
    return parent && parent.object().contains(key.substr(dot + 1)) ? at(key).json().dump() : "";
  }

  void only(const std::string& key, const std::string& supported) const override {
    const JsonView value = at(key);
    if (!value || value.json() == parse_json(supported, "the supported value of " + key)) return;
    refuse(key, message(value.json().dump(-1, ' ', true).substr(0, 60), " is not supported, only ", supported));
  }

  [[noreturn]] void refuse(const std::string& key, const std::string& reason) const override {
    fail(at(key).place(), ": ", reason);
  }

 private:
  JsonView at(const std::string& key) const {
    JsonView value(json_, source_);
    for (std::size_t start = 0, end = 0; start <= key.size(); start = end + 1) {
      end = std::min(key.find('.', start), key.size());
      value = value[key.substr(start, end - start)];
    }
    return value;
  }

  /// Writes a value and returns nothing, or else returns what is to be read.
  JsonView exchange(const std::string& key, Json value) {
    if (reading()) return at(key);
    std::string pointer = "/" + key;
    std::replace(pointer.begin(), pointer.end(), '.', '/');
    json_[Json::json_pointer(pointer)] = std::move(value);
    return {nothing_, source_};
  }

  Json& json_;
  std::string source_;
  Mode mode_;
  Json nothing_;
};

}  // namespace halfstep::detail
