#pragma once

#include <halfstep/io/json.hpp>
#include <halfstep/io/python_literal.hpp>
#include <halfstep/io/strings.hpp>

#include <utf8proc.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <memory>
#include <optional>

// What the text of one label says.
namespace halfstep::detail::tasks {

inline std::string trimmed(std::string_view text) { return std::string(trim_invisible(text)); }

inline std::optional<long> as_integer(const std::string& text) {
  long value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc{} && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

/// With a decimal point, whatever locale the user's program has set.
inline std::optional<float> as_number(const std::string& text) {
  static const locale_t classic = ::newlocale(LC_ALL_MASK, "C", nullptr);
  char* end = nullptr;
  const float value = ::strtof_l(text.c_str(), &end, classic);
  return end != text.c_str() && *end == '\0' && std::isfinite(value) ? std::optional(value) : std::nullopt;
}

/// "1" for "1.0", which is how a column of whole numbers is written once it has had a gap.
inline std::string without_zero_fraction(const std::string& label) {
  const std::size_t point = label.find('.');
  const bool whole = point != std::string::npos && label.find_first_not_of('0', point + 1) == std::string::npos &&
                     as_integer(label.substr(0, point));
  return whole ? label.substr(0, point) : label;
}

/// The same for all spellings of a label: whatever their case or Unicode form.
inline std::string class_key(const std::string& label) {
  utf8proc_uint8_t* folded = nullptr;
  const auto size =
      utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(label.data()), std::ssize(label), &folded,
                   static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_COMPAT | UTF8PROC_CASEFOLD));
  const std::unique_ptr<void, void (*)(void*)> owner(folded, std::free);
  if (size < 0) return label;
  return without_zero_fraction({reinterpret_cast<const char*>(folded), static_cast<std::size_t>(size)});
}

/// Data sets write -1 where a row has no label, and PyTorch's losses ignore -100.
inline bool is_no_label_number(float value) { return value == -1 || value == -100; }

/// SNLI's own files have a dash.
inline bool is_no_label_mark(const std::string& label) {
  return label == "-" || is_no_label_number(as_number(label).value_or(0));
}

/// How spreadsheets, R, pandas and databases write a missing value. Each could also name a class.
inline bool is_gap_word(const std::string& label) {
  constexpr std::string_view words[] = {"na", "n/a", "#n/a", "<na>", "nan", "null", "\\n"};
  return std::count(std::begin(words), std::end(words), ascii_lowercase(label)) > 0;
}

/// A number as people format it, such as "0,2", "1.250.000", "$12" or "15 %". What its marks mean depends on the
/// country.
inline bool is_formatted_number(const std::string& label) {
  std::string bare = label;
  for (const std::string_view mark : {",", "%", "$", "'", " ", "\u20AC", "\u00A3", "\u00A5", "\u00A0", "\u202F"}) {
    for (std::size_t at = 0; (at = bare.find(mark, at)) != std::string::npos;) bare.erase(at, mark.size());
  }
  // Points ahead of three digits group them. Others, as in "1.2.3", make a code.
  for (std::size_t at = 0; (at = bare.find('.', at)) != std::string::npos; ++at) {
    if (std::min(bare.find_first_not_of("0123456789", at + 1), bare.size()) >= at + 4) bare.erase(at, 1);
  }
  return !as_number(label) && as_number(bare);
}

inline bool is_bracketed(std::string_view cell) { return cell.starts_with('[') && cell.ends_with(']'); }

/// If a cell is a well-formed list of JSON, Python or NumPy. Its labels may then hold any character.
inline std::optional<std::vector<std::string>> labels_in_list(std::string_view cell) {
  if (cell.size() > max_json_values) return std::nullopt;
  const std::string text = PythonLiteral(cell, PythonLiteral::Numbers::as_text).json();
  const Json list = Json::parse(text.data(), text.data() + text.size(), nullptr, false);
  if (!list.is_array()) return std::nullopt;
  std::vector<std::string> labels;
  for (const Json& element : list) {
    if (element.is_structured()) return std::nullopt;
    if (element.is_null()) continue;
    std::string label = element.is_string() ? trimmed(element.get<std::string>()) : element.dump();
    if (!label.empty()) labels.push_back(std::move(label));
  }
  return labels;
}

/// The labels in one cell, which may be written as a list.
inline std::vector<std::string> labels_in(std::string_view cell, std::string_view separator) {
  const bool list = is_bracketed(cell);
  if (const auto labels = list ? labels_in_list(cell) : std::nullopt) return *labels;
  if (list) cell = cell.substr(1, cell.size() - 2);
  std::vector<std::string> labels;
  for (std::size_t start = 0, end = 0; start <= cell.size(); start = end + separator.size()) {
    end = std::min(cell.find(separator, start), cell.size());
    std::string label = trimmed(cell.substr(start, end - start));
    const bool quoted = label.size() > 1 && label.front() == label.back() && (label[0] == '\'' || label[0] == '"');
    if (list && quoted) label = label.substr(1, label.size() - 2);
    if (!label.empty()) labels.push_back(std::move(label));
  }
  return labels;
}

}  // namespace halfstep::detail::tasks
