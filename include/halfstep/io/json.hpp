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
inline constexpr std::size_t max_json_depth = 128;
/// A parsed value takes up to 150 bytes, however short its text. XLM-R's tokenizer.json has 750,000.
inline constexpr std::size_t max_json_values = 4'000'000;

/// Where the quote is that closes the one at `start`; the text's size if there is none.
std::size_t json_string_end(std::string_view text, std::size_t start);

/// `source` names the text in errors, which count its bytes from `offset`. A byte order mark is skipped.
Json parse_json(std::string_view text, const std::string& source, std::uint64_t offset = 0);

Json read_json(const std::filesystem::path& path);

/// A value and where it came from, so that a wrong type is an error of ours that names the file and the key.
/// The value must outlive the view.
class JsonView {
 public:
  JsonView(const Json& value, std::string source, std::string keys = {})
      : value_(&value), source_(std::move(source)), keys_(std::move(keys)) {}

  const Json& json() const { return *value_; }
  std::string place() const;

  /// False for null and for a member that is absent.
  explicit operator bool() const { return !value_->is_null(); }

  JsonView operator[](const std::string& key) const;

  const Json::object_t& object() const;

  std::vector<JsonView> elements() const;

  const std::string& string() const;

  bool boolean_or(bool fallback) const;

  /// An integer from 0 to `max`.
  std::int64_t natural(std::int64_t max = std::numeric_limits<std::int64_t>::max()) const;

 private:
  void expect(bool condition, const char* what) const;

  const Json* value_;
  std::string source_;
  std::string keys_;
};

}  // namespace halfstep::detail

#ifndef HALFSTEP_SEPARATE_FILES
#include <halfstep/io/json.ipp>
#endif
