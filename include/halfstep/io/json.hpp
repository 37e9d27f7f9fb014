#pragma once

#include <halfstep/io/file.hpp>
#include <halfstep/tensor/error.hpp>

#include <nlohmann/json.hpp>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace halfstep::detail {

/// Not `ordered_json`, whose linear lookup takes seconds to read a vocabulary.
using Json = nlohmann::json;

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

/// `source` names the text in errors. A byte order mark is skipped.
inline Json parse_json(std::string_view text, const std::string& source) {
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

inline Json read_json(const std::filesystem::path& path) { return parse_json(read_file(path), path.string()); }

/// A value and where it came from, so that a wrong type is an error of ours that names the file and the key.
/// The value must outlive the view.
class JsonView {
 public:
  JsonView(const Json& value, std::string source, std::string keys = {})
      : value_(&value), source_(std::move(source)), keys_(std::move(keys)) {}

  const Json& json() const { return *value_; }
  std::string place() const { return keys_.empty() ? source_ : source_ + ", at " + keys_; }

  /// False for null and for a member that is absent.
  explicit operator bool() const { return !value_->is_null(); }

  JsonView operator[](const std::string& key) const {
    static const Json null;
    const Json* member = &null;
    if (*this) {
      if (const auto found = object().find(key); found != object().end()) member = &found->second;
    }
    return {*member, source_, keys_.empty() ? key : keys_ + "." + key};
  }

  const Json::object_t& object() const {
    expect(value_->is_object(), "an object");
    return value_->get_ref<const Json::object_t&>();
  }

  std::vector<JsonView> elements() const {
    expect(value_->is_array(), "a list");
    std::vector<JsonView> result;
    for (const Json& element : *value_) {
      result.emplace_back(element, source_, keys_ + "[" + std::to_string(result.size()) + "]");
    }
    return result;
  }

  const std::string& string() const {
    expect(value_->is_string(), "a string");
    return value_->get_ref<const std::string&>();
  }

  bool boolean_or(bool fallback) const {
    if (!*this) return fallback;
    expect(value_->is_boolean(), "true or false");
    return value_->get<bool>();
  }

  /// An integer from 0 to `max`.
  std::int64_t natural(std::int64_t max = std::numeric_limits<std::int64_t>::max()) const {
    expect(value_->is_number_unsigned(), "a whole number that is not negative");
    if (value_->get<std::uint64_t>() > static_cast<std::uint64_t>(max)) {
      fail(place(), ": ", value_->dump(), " is above the limit of ", max);
    }
    return value_->get<std::int64_t>();
  }

 private:
  void expect(bool condition, const char* what) const {
    if (condition) return;
    fail(place(), ": expected ", what, ", found ", *this ? value_->dump(-1, ' ', true).substr(0, 60) : "nothing");
  }

  const Json* value_;
  std::string source_;
  std::string keys_;
};

}  // namespace halfstep::detail
