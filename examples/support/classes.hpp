#pragma once

#include <utf8proc.h>

#include <algorithm>
#include <charconv>
#include <functional>
#include <map>
#include <memory>
#include <numeric>
#include <optional>
#include <unordered_map>

#include "report.hpp"
#include "tally.hpp"

// From labels to class numbers.
namespace examples {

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

  std::int32_t of(const std::string& label, const std::function<std::string()>& place) const {
    const auto number = find(label);
    if (!number) throw hs::Error(place() + ": the label '" + label + "' is not one of the model's classes");
    return *number;
  }

 private:
  bool exact_;
  std::map<std::string, std::int32_t> by_name_, by_number_;
  std::map<std::string, std::optional<std::int32_t>> by_key_;
};

inline constexpr std::size_t max_classes = 500'000;
using LabelCounts = std::unordered_map<std::string, hs::Index>;
using LabelPlaces = std::unordered_map<std::string, std::string>;

/// Each under its most frequent spelling. Numbers come first and in their order, so that the label 10 is class 10.
inline std::vector<std::string> class_names(const LabelCounts& spellings, const LabelPlaces& first_places, bool exact) {
  hs::detail::require(spellings.size() <= max_classes, "there are more than ", max_classes,
                      " different labels; check --label-column");
  std::map<std::pair<long, std::string>, std::map<std::pair<hs::Index, std::string>, int>> sorted;
  for (const auto& [label, count] : spellings) {
    const std::string key = exact ? label : class_key(label);
    sorted[{as_integer(key).value_or(std::numeric_limits<long>::max()), key}][{-count, label}];
  }
  std::vector<std::string> names;
  Tally merged, lonely;
  for (const auto& [key, variants] : sorted) {
    names.push_back(exact ? key.second : without_zero_fraction(variants.begin()->first.second));
    const auto& [negated_count, label] = variants.begin()->first;
    if (variants.size() == 1 && negated_count == -1 && first_places.contains(label))
      lonely.add(first_places.at(label) + ": '" + label + "'");
    for (auto other = std::next(variants.begin()); other != variants.end(); ++other)
      merged.add("'" + other->first.second + "' counts as '" + names.back() + "'");
  }
  if (lonely.count > 0) say("warning: classes with a single row, which may be a total or a slip: " + lonely.text());
  if (merged.count > 0) say("Other spellings of labels, which --exact-labels would keep apart: " + merged.text());
  for (const auto& [key, variants] : sorted) {
    for (const char* gap : {"na", "n/a", "#n/a", "nan", "null", "\\n"}) {
      if (key.second == gap)
        say("warning: the label '" + variants.begin()->first.second + "' may mark a gap, but is a class");
    }
    if (sorted.contains({key.first, key.second + "."}))
      say("warning: the labels '" + key.second + "' and '" + key.second + ".' look alike, but are two classes");
  }
  return names;
}

/// A trained head's classes stay if the data uses their names, or all of their numbers.
inline std::vector<std::string> classes_for(const std::vector<std::string>& trained, const LabelCounts& spellings,
                                            const LabelPlaces& first_places, bool exact) {
  const std::vector<std::string> found = class_names(spellings, first_places, exact);
  const Classes known(trained, exact);
  bool named = true, numbered = found.size() == trained.size();
  for (const auto& [label, count] : spellings)
    named = named && known.named(label), numbered = numbered && known.find(label);
  if (found.size() < 2)
    throw hs::Error("every training row has the label '" + found[0] + "': there is nothing to tell apart");
  return named || numbered ? trained : found;
}

/// For --class-weights, from each class's examples.
inline std::vector<double> inverse_frequencies(std::vector<double> counts) {
  const double even = std::accumulate(counts.begin(), counts.end(), 0.0) / static_cast<double>(counts.size());
  for (double& weight : counts) weight = weight > 0 ? even / weight : 0;
  return counts;
}

}  // namespace examples
