#pragma once

#include <nlohmann/json.hpp>

#include <charconv>
#include <cstdlib>
#include <sstream>

namespace halfstep::detail::tasks {

/// What people read keeps its keys in the order in which they were set.
using ReportJson = nlohmann::ordered_json;

inline double rounded(double value, int digits) {
  std::stringstream text;
  text.imbue(std::locale::classic());
  text.precision(digits);
  text << value;
  double result = 0;
  return text >> result ? result : value;
}

/// With enough digits that probabilities near 1 keep their order.
inline std::string score_text(double score) {
  char digits[32];
  return {digits, std::to_chars(digits, digits + sizeof digits, score, std::chars_format::general, 16).ptr};
}

/// A text as it is, nothing for null, and anything else as JSON.
inline std::string plain_text(const ReportJson& value) {
  return value.is_string() ? value.get<std::string>() : value.is_null() ? "" : value.dump();
}

/// In ASCII, and whatever bytes a file's name has.
inline std::string one_line(const ReportJson& json) {
  return json.dump(-1, ' ', true, ReportJson::error_handler_t::replace);
}

}  // namespace halfstep::detail::tasks
