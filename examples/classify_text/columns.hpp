#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "../support/report.hpp"
#include "flags.hpp"

// Which of a file's columns or features to read.
namespace classify_text {

/// The columns to read beside the texts. An empty label is found by itself; an empty group is left out.
struct Columns {
  std::vector<std::string> labels{};
  std::string group{};
  bool ids = false;
};

inline const std::vector<std::string> text_names{"text",  "sentence", "comment_text", "comment",   "review",  "content",
                                                 "tweet", "message",  "body",         "utterance", "document"};
inline const std::vector<std::string> label_names{"label",  "labels", "label_ids", "category", "class",
                                                  "target", "intent", "sentiment", "toxic"};

inline std::string trimmed(const std::string& text) { return std::string(hs::detail::trim_invisible(text)); }
inline std::string first_name(const std::string& names) { return names.substr(0, names.find('|')); }

/// Files differ in their columns, so `names` may list several with `|` between them. The first that is there counts.
inline std::vector<std::string> alternatives(const std::string& names) {
  std::vector<std::string> all{names};
  for (std::size_t at = 0; at < names.size(); at += all.back().size() + 1) all.push_back(first_name(names.substr(at)));
  std::erase(all, "");
  return all;
}

/// What tells a header from a title.
inline std::vector<std::string> expected_names(const Flags& flags, const Columns& columns) {
  std::vector<std::string> names;
  const auto add = [&](const std::string& given, const std::vector<std::string>& usual) {
    for (const std::string& name : given.empty() ? usual : alternatives(given)) names.push_back(name);
  };
  add(flags.text_column, text_names), add(flags.pair_column, {}), add(columns.group, {}), add(flags.id_column, {"id"});
  for (const std::string& label : columns.labels.empty() ? std::vector<std::string>{""} : columns.labels)
    add(label, label_names);
  return names;
}

/// Places among one file's columns.
class ColumnChoice {
 public:
  /// A `tokenized` file needs no text.
  ColumnChoice(std::string file, std::vector<std::string> all, const Flags& flags, const Columns& wanted,
               bool tokenized)
      : names(std::move(all)), file_(std::move(file)) {
    pair = given(flags.pair_column), group = given(wanted.group);
    id = !flags.id_column.empty() && wanted.ids ? given(flags.id_column) : known({"id"});
    text = given(flags.text_column);
    std::vector<std::optional<std::size_t>> found;
    found.reserve(wanted.labels.size());
    for (const std::string& name : wanted.labels) found.push_back(given(name));
    taken_ = found;
    taken_.insert(taken_.end(), {pair, group, id, text});
    if (!text) text = known(text_names);
    const auto label = known(label_names);
    for (auto& place : found) place = place ? place : label;
    // Beside a column that is known by name, which shows that there is a header, a single other one is obvious.
    taken_.insert(taken_.end(), {text, label});
    const bool has_header = std::any_of(taken_.begin(), taken_.end(), [](const auto& place) { return place; });
    const auto last = [&](const char* what, const char* flag) {
      std::vector<std::size_t> others;
      for (std::size_t i = 0; i < names.size(); ++i) {
        if (!is_row_number(names[i]) && std::count(taken_.begin(), taken_.end(), i) == 0) others.push_back(i);
      }
      hs::detail::require(has_header && others.size() == 1 && !tokenized, file_, ": name the column of the ", what,
                          " with ", flag, "; its columns are ", hs::detail::quoted_list(names),
                          has_header ? "" : ", if that is a header");
      return *taken_.emplace_back(others[0]);
    };
    if (tokenized) text.reset();
    text_is_guessed = !text && !tokenized;
    if (text_is_guessed) text = last("texts", "--text-column");
    for (const auto& place : found) labels.push_back(place ? *place : last("labels", "--label-column"));
    if (!wanted.ids) id.reset();
    for (const char* other : {"question", "premise", "hypothesis", "text_pair", "text_b", "sentence2"}) {
      hs::detail::require(tokenized || pair || !flags.text_column.empty() || !is_free(other), file_,
                          " also has the column \"", other,
                          "\"; give --pair-column, or --text-column to use one text alone");
    }
  }

  std::string description() const {
    std::vector<std::string> label_columns;
    label_columns.reserve(labels.size());
    for (const std::size_t place : labels) label_columns.push_back(names[place]);
    return (text ? "the texts are in \"" + names[*text] + '"' : "the tokens are in \"input_ids\"") +
           (pair ? " and \"" + names[*pair] + '"' : "") +
           (labels.empty() ? "" : ", and the labels in " + hs::detail::quoted_list(label_columns));
  }

  std::vector<std::string> names;
  std::optional<std::size_t> text, pair, group, id;
  std::vector<std::size_t> labels;
  bool text_is_guessed = false;

 private:
  bool has(const std::string& name) const { return !hs::detail::matching_names(names, name).empty(); }

  bool is_free(const std::string& name) const {
    const auto places = hs::detail::matching_names(names, name);
    return !places.empty() && std::count(taken_.begin(), taken_.end(), places[0]) == 0;
  }

  static bool is_row_number(const std::string& name) {
    const std::string folded = hs::detail::folded_name(name);
    return folded.empty() || folded == "idx" || folded == "index" || folded.starts_with("unnamed: ") ||
           folded.ends_with("_id") || name.ends_with("ID") || name.ends_with("Id");
  }

  std::optional<std::size_t> given(const std::string& wanted) const {
    for (const std::string& name : alternatives(wanted)) {
      if (has(name)) return hs::detail::find_name(names, name, file_);
    }
    return wanted.empty() ? std::nullopt : std::optional(hs::detail::find_name(names, wanted, file_));
  }

  /// The first of the usual names, or else the only one that is there.
  std::optional<std::size_t> known(const std::vector<std::string>& usual) const {
    std::vector<std::string> present;
    std::copy_if(usual.begin(), usual.end(), std::back_inserter(present),
                 [&](const auto& name) { return is_free(name); });
    return !present.empty() && (present.size() == 1 || present[0] == usual[0]) ? given(present[0]) : std::nullopt;
  }

  std::string file_;
  std::vector<std::optional<std::size_t>> taken_;
};

}  // namespace classify_text
