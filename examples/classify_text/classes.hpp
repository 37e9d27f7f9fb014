#pragma once

#include <utf8proc.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <memory>
#include <optional>

#include "rows.hpp"

// From labels to class numbers.
namespace classify_text {

inline std::optional<long> as_integer(const std::string& text) {
  long value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc{} && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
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
  return size < 0 ? label
                  : without_zero_fraction({reinterpret_cast<const char*>(folded), static_cast<std::size_t>(size)});
}

/// Finds a label's class by its name or, if no class is named by a number, by its number.
class Classes {
 public:
  /// With `exact`, only the very name counts.
  Classes(const std::vector<std::string>& names, bool exact) : exact_(exact) {
    const bool numbered = std::any_of(names.begin(), names.end(),
                                      [](const auto& name) { return as_integer(class_key(name)).has_value(); });
    for (std::int32_t i = 0; i < std::ssize(names); ++i) {
      by_name_.emplace(names[i], i);
      // Classes that share a key can be found only by name.
      if (const auto [entry, fresh] = by_key_.emplace(class_key(names[i]), i); !fresh) entry->second.reset();
      if (!numbered) by_number_.emplace(std::to_string(i), i);
    }
  }

  std::optional<std::int32_t> named(const std::string& label) const {
    if (const auto entry = by_name_.find(label); entry != by_name_.end()) return entry->second;
    const auto entry = exact_ ? by_key_.end() : by_key_.find(class_key(label));
    return entry != by_key_.end() ? entry->second : std::nullopt;
  }

  std::optional<std::int32_t> find(const std::string& label) const {
    if (const auto number = named(label)) return number;
    const auto entry = by_number_.find(exact_ ? label : without_zero_fraction(label));
    return entry != by_number_.end() ? std::optional(entry->second) : std::nullopt;
  }

  std::int32_t of(const Row& row) const {
    const auto number = find(row.labels[0]);
    if (!number) throw hs::Error(row.place + ": the label '" + row.labels[0] + "' is not one of the model's classes");
    return *number;
  }

 private:
  bool exact_;
  std::map<std::string, std::int32_t> by_name_, by_number_;
  std::map<std::string, std::optional<std::int32_t>> by_key_;
};

}  // namespace classify_text
