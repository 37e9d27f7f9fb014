#pragma once

#include <halfstep/io/json.hpp>

#include <map>
#include <optional>
#include <string>

// What a task records in a model's config.json, so that a later run need not be told again.
namespace halfstep::detail::tasks {

using TaskSettings = std::map<std::string, std::string>;

/// Empty for a setting that the model lacks.
inline std::string recorded(const TaskSettings& settings, const std::string& name) {
  const auto found = settings.find(name);
  return found == settings.end() ? "" : found->second;
}

/// It reads back as the same number.
inline std::string exact_text(auto number) { return Json(number).dump(); }

template <class Number>
std::optional<Number> recorded_number(const TaskSettings& settings, const std::string& name) {
  if (!settings.contains(name)) return std::nullopt;
  const Json value = Json::parse(settings.at(name), nullptr, false);
  require(std::is_integral_v<Number> ? value.is_number_unsigned() : value.is_number(), "config.json: the setting '",
          name, "' must be a number, not '", settings.at(name), "'");
  return value.get<Number>();
}

}  // namespace halfstep::detail::tasks
