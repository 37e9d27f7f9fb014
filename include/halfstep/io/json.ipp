#pragma once

#include <halfstep/io/json.hpp>

namespace halfstep::detail {

/// Copying, comparing and printing a value all recurse, so deep nesting would overflow the stack.
inline void check_json_depth(std::string_view text, const std::string& source) {
  constexpr int max_depth = 128;
  int depth = 0;
  bool in_string = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '"') {
      in_string = !in_string;
    } else if (in_string) {
      if (c == '\\') ++at;
    } else if (c == '[' || c == '{') {
      if (++depth > max_depth) fail(source, ", byte ", at + 1, ": JSON is nested more than ", max_depth, " deep");
    } else if ((c == ']' || c == '}') && depth > 0) {
      --depth;
    }
  }
}

HALFSTEP_FILES_INLINE Json parse_json(std::string_view text, const std::string& source) {
  check_json_depth(text, source);
  // The parser takes a zero byte for the end of the text, and would drop the rest.
  if (const auto zero = text.find('\0'); zero != std::string_view::npos) {
    fail(source, ", byte ", zero + 1, ": invalid JSON: a zero byte (the text must be UTF-8)");
  }
  const auto reason = [](const Json::exception& error) {
    const std::string_view message = error.what();  // "[json.exception.NAME] REASON"
    return std::string(message.substr(message.find(' ') + 1, 200));
  };
  try {
    return Json::parse(text.data(), text.data() + text.size());
  } catch (const Json::parse_error& error) {
    fail(source, ", byte ", error.byte, ": invalid JSON: ", reason(error));
  } catch (const Json::exception& error) {
    fail(source, ": invalid JSON: ", reason(error));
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
