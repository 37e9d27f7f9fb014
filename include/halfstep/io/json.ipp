#pragma once

#include <halfstep/io/json.hpp>

namespace halfstep::detail {

HALFSTEP_FILES_INLINE std::size_t json_string_end(std::string_view text, std::size_t start) {
  for (std::size_t at = start; (at = text.find('"', at + 1)) != std::string_view::npos;) {
    const std::size_t backslashes = at - 1 - text.find_last_not_of('\\', at - 1);
    if (backslashes % 2 == 0) return at;
  }
  return text.size();
}

inline void check_json_limits(std::string_view text, const std::string& source, std::uint64_t offset) {
  std::size_t depth = 0;
  std::size_t values = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    const bool opens = c == '[' || c == '{';
    if (c == '"') at = json_string_end(text, at);
    if ((c == ']' || c == '}') && depth > 0) --depth;
    if (opens && ++depth > max_json_depth)
      fail(source, ", byte ", offset + at + 1, ": JSON is nested more than ", max_json_depth, " deep");
    if ((opens || c == ',') && ++values > max_json_values)
      fail(source, ", byte ", offset + at + 1, ": the JSON has more than the limit of ", max_json_values, " values");
  }
}

HALFSTEP_FILES_INLINE Json parse_json(std::string_view text, const std::string& source, std::uint64_t offset) {
  check_json_limits(text, source, offset);
  // The parser takes a zero byte for the end of the text, and would drop the rest.
  if (const auto zero = text.find('\0'); zero != std::string_view::npos) {
    fail(source, ", byte ", offset + zero + 1, ": invalid JSON: a zero byte (the text must be UTF-8)");
  }
  const auto after = [](std::string_view mark, const Json::exception& error) {
    const std::string_view reason = error.what();  // "[json.exception.NAME] parse error at PLACE: REASON"
    return std::string(reason.substr(reason.find(mark) + mark.size(), 200));
  };
  try {
    return Json::parse(text.data(), text.data() + text.size());
  } catch (const Json::parse_error& error) {
    // The parser's own line and column are of no use for a part of a file.
    fail(source, ", byte ", offset + error.byte, ": invalid JSON: ", after(offset > 0 ? ": " : " ", error));
  } catch (const Json::exception& error) {
    fail(source, ": invalid JSON: ", after(" ", error));
  }
}

HALFSTEP_FILES_INLINE Json read_json(const std::filesystem::path& path) {
  return parse_json(read_file(path), path.string());
}

HALFSTEP_FILES_INLINE std::string JsonView::place() const {
  return keys_.empty() ? source_ : source_ + ", at " + keys_;
}

HALFSTEP_FILES_INLINE JsonView JsonView::operator[](const std::string& key) const {
  static const Json null;
  const Json* member = &null;
  if (*this) {
    if (const auto found = object().find(key); found != object().end()) member = &found->second;
  }
  return {*member, source_, keys_.empty() ? key : keys_ + "." + key};
}

HALFSTEP_FILES_INLINE const Json::object_t& JsonView::object() const {
  expect(value_->is_object(), "an object");
  return value_->get_ref<const Json::object_t&>();
}

HALFSTEP_FILES_INLINE std::vector<JsonView> JsonView::elements() const {
  expect(value_->is_array(), "a list");
  std::vector<JsonView> result;
  for (const Json& element : *value_) {
    result.emplace_back(element, source_, keys_ + "[" + std::to_string(result.size()) + "]");
  }
  return result;
}

HALFSTEP_FILES_INLINE const std::string& JsonView::string() const {
  expect(value_->is_string(), "a string");
  return value_->get_ref<const std::string&>();
}

HALFSTEP_FILES_INLINE bool JsonView::boolean_or(bool fallback) const {
  if (!*this) return fallback;
  expect(value_->is_boolean(), "true or false");
  return value_->get<bool>();
}

HALFSTEP_FILES_INLINE std::int64_t JsonView::natural(std::int64_t max) const {
  expect(value_->is_number_unsigned(), "a whole number that is not negative");
  if (value_->get<std::uint64_t>() > static_cast<std::uint64_t>(max)) {
    fail(place(), ": ", value_->dump(), " is above the limit of ", max);
  }
  return value_->get<std::int64_t>();
}

HALFSTEP_FILES_INLINE void JsonView::expect(bool condition, const char* what) const {
  if (condition) return;
  fail(place(), ": expected ", what, ", found ", *this ? value_->dump(-1, ' ', true).substr(0, 60) : "nothing");
}

}  // namespace halfstep::detail
