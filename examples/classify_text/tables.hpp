#pragma once

#include <utf8proc.h>
#include <halfstep/io/csv.hpp>

#include <algorithm>
#include <charconv>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "flags.hpp"

// From CSV files to texts and class numbers.
namespace classify_text {

struct Row {
  std::string text, label, place;
};

inline std::string trimmed(const std::string& text) {
  const auto first = text.find_first_not_of(" \t");
  return first == std::string::npos ? "" : text.substr(first, text.find_last_not_of(" \t") - first + 1);
}

inline halfstep::Table read_table(const std::string& path) {
  auto table = halfstep::Table::read_csv(path);
  if (table.rows() == 0) throw halfstep::Error(path + " has a header, but no rows");
  return table;
}

inline std::vector<Row> read_labelled(const std::vector<std::string>& paths, const Flags& flags) {
  std::vector<Row> rows;
  for (const std::string& path : paths) {
    const auto table = read_table(path);
    const auto &texts = table.column(flags.text_column), &labels = table.column(flags.label_column);
    if (std::all_of(texts.begin(), texts.end(), [](const auto& text) { return trimmed(text).empty(); })) {
      throw halfstep::Error(path + ": the column '" + flags.text_column + "' is empty in every row");
    }
    for (std::size_t i = 0; i < table.rows(); ++i) {
      rows.push_back({texts[i], trimmed(labels[i]), table.place(i)});
      if (rows.back().label.empty())
        throw halfstep::Error(table.place(i) + ": the column '" + flags.label_column + "' is empty");
    }
  }
  return rows;
}

inline std::optional<long> as_integer(const std::string& text) {
  long value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc{} && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

/// In numeric order where they are numbers, so that the label 10 is class 10.
inline std::vector<std::string> distinct_labels(const std::vector<Row>& rows) {
  std::set<std::pair<long, std::string>> sorted;
  for (const Row& row : rows)
    sorted.emplace(as_integer(row.label).value_or(std::numeric_limits<long>::max()), row.label);
  std::vector<std::string> names;
  names.reserve(sorted.size());
  for (const auto& entry : sorted) names.push_back(entry.second);
  return names;
}

/// Pairs of labels that differ only in case, Unicode form or a closing full stop, and so may be one class mistyped.
inline std::vector<std::pair<std::string, std::string>> lookalikes(const std::vector<std::string>& labels) {
  std::map<std::string, std::string> first;
  std::vector<std::pair<std::string, std::string>> pairs;
  for (const std::string& label : labels) {
    const std::unique_ptr<void, void (*)(void*)> folded(
        utf8proc_NFKC_Casefold(reinterpret_cast<const utf8proc_uint8_t*>(label.c_str())), std::free);
    std::string key = folded ? static_cast<const char*>(folded.get()) : label;
    if (key.ends_with('.')) key.pop_back();
    if (const auto [entry, added] = first.emplace(key, label); !added) pairs.emplace_back(entry->second, label);
  }
  return pairs;
}

/// Finds a label's class by its name or, if no class is named by a number, by its number.
class Classes {
 public:
  explicit Classes(const std::vector<std::string>& names) {
    const bool numbered =
        std::any_of(names.begin(), names.end(), [](const auto& name) { return as_integer(name).has_value(); });
    for (std::int32_t i = 0; i < std::ssize(names); ++i) {
      numbers_.emplace(names[i], i);
      if (!numbered) numbers_.emplace(std::to_string(i), i);
    }
  }

  bool knows(const std::string& label) const { return numbers_.contains(label); }

  std::int32_t of(const Row& row) const {
    if (!knows(row.label))
      throw halfstep::Error(row.place + ": the label '" + row.label + "' is not one of the model's classes");
    return numbers_.at(row.label);
  }

 private:
  std::map<std::string, std::int32_t> numbers_;
};

}  // namespace classify_text
