#pragma once

#include <nlohmann/json.hpp>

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

/// In ASCII, and whatever bytes a file's name has.
inline std::string one_line(const ReportJson& json) {
  return json.dump(-1, ' ', true, ReportJson::error_handler_t::replace);
}

}  // namespace halfstep::detail::tasks
