#pragma once

#include <halfstep/io/strings.hpp>

#include <algorithm>
#include <charconv>

namespace halfstep::detail {

/// Rewrites as JSON what pandas and `datasets` put in a CSV cell for a list or a dict, such as
/// `{'text': array(['a', "b's"], dtype=object)}` or `[1 2]`. JSON keeps its meaning. Whatever is neither stays as it
/// is, for the JSON parser to refuse.
class PythonLiteral {
 public:
  /// As text, a number keeps its spelling: the code 250.10 is not 250.1.
  enum class Numbers { as_numbers, as_text };

  explicit PythonLiteral(std::string_view text, Numbers numbers = Numbers::as_numbers)
      : rest_(text), numbers_(numbers) {
    while (!rest_.empty()) read_token();
  }

  const std::string& json() const { return json_; }

 private:
  std::string_view take(std::size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  /// NumPy prints no commas, so all are dropped and put back here.
  void start_value() {
    if (!json_.empty() && json_.back() != '[' && json_.back() != '{' && json_.back() != ':') json_ += ',';
  }

  void read_token() {
    constexpr std::string_view dropped = " \t\r\n,()";
    const char c = rest_[0];
    if (dropped.find(c) != std::string_view::npos) {
      take(1);
    } else if (c == ']' || c == '}' || c == ':') {
      json_ += take(1);
    } else if (c == '[' || c == '{') {
      start_value();
      json_ += take(1);
    } else if (c == '\'' || c == '"') {
      read_string();
    } else {
      read_word(take(rest_.find_first_of(" \t\r\n,()[]{}:'\"")));
    }
  }

  void read_word(std::string_view word) {
    if (word.starts_with("dtype=")) {
      take(rest_.find(')'));
      return;
    }
    if (rest_.starts_with('(') && (word == "array" || word.starts_with("np."))) return;
    start_value();
    if (word == "None" || word == "nan") {
      json_ += "null";
    } else if (word == "True" || word == "False") {
      json_ += ascii_lowercase(word);
    } else {
      const bool is_number = word.find_first_not_of("0123456789.+-eE") == std::string_view::npos;
      const char* quote = is_number && numbers_ == Numbers::as_text ? "\"" : "";
      json_.append(quote).append(word).append(word.ends_with('.') ? "0" : "").append(quote);
    }
  }

  void read_string() {
    start_value();
    json_ += '"';
    for (const std::string_view quote = take(1); !rest_.empty();) {
      const std::string_view c = take(1);
      if (c == quote) {
        json_ += '"';
        return;
      }
      if (c == "\\") {
        read_escape(take(1));
      } else {
        json_ += c == "\"" ? "\\\"" : c;
      }
    }
  }

  void read_escape(std::string_view kind) {
    if (kind == "'") {
      json_ += kind;
    } else if (kind == "x") {
      json_ += "\\u00";
    } else if (kind == "U") {
      // JSON has only four digits, and writes such a character as two surrogates.
      const std::string_view digits = take(8);
      unsigned character = 0;
      std::from_chars(digits.data(), digits.data() + digits.size(), character, 16);
      for (const unsigned half : {0xD7C0 + (character >> 10), 0xDC00 + (character & 0x3FF)}) {
        char hex[8];
        json_.append("\\u").append(hex, std::to_chars(hex, hex + sizeof hex, half, 16).ptr);
      }
    } else {
      json_.append("\\").append(kind);
    }
  }

  std::string_view rest_;
  Numbers numbers_;
  std::string json_;
};

}  // namespace halfstep::detail
