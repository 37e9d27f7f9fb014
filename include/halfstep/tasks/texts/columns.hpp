#pragma once

#include <halfstep/tasks/labels/label_text.hpp>
#include <halfstep/tasks/tables.hpp>
#include <halfstep/tasks/texts/options.hpp>

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

// Which of a file's columns or features to read.
namespace halfstep::detail::tasks::text_task {

/// The names of a file's columns, by their use. An empty one is not used, or is still to be found.
struct ColumnNames {
  std::string text{};
  std::string pair{};
  std::vector<std::string> labels{};
  /// One with a label's usual name, where the model's own label columns were taken in its place.
  std::string passed_over_label{};
};

/// What to look for in each file.
struct WantedColumns {
  const TextClassificationOptions& options;
  ColumnNames remembered;  ///< Those that the model was trained on. They count where a file has them.
  bool labelled;
};

inline const std::vector<std::string> label_names{"label",  "labels", "label_ids", "category", "class",
                                                  "target", "intent", "sentiment", "toxic"};

inline std::string first_name(const std::string& names) { return names.substr(0, names.find('|')); }

/// Files differ in their columns, so `names` may list several with `|` between them. The first that is there counts.
inline std::vector<std::string> alternatives(const std::string& names) {
  std::vector<std::string> all{names};
  for (std::size_t at = 0; at < names.size(); at += all.back().size() + 1) all.push_back(first_name(names.substr(at)));
  std::erase(all, "");
  return all;
}

/// What tells a header from a title.
inline std::vector<std::string> expected_names(const WantedColumns& wanted) {
  const TextClassificationOptions& options = wanted.options;
  std::vector<std::string> names;
  const auto add = [&](const std::string& given, const std::vector<std::string>& usual) {
    for (const std::string& name : given.empty() ? usual : alternatives(given)) names.push_back(name);
  };
  add(options.text_column, text_names);
  add(options.pair_column, {});
  add(options.group_column, {});
  add(options.split_by, {});
  add(options.labels.weight_column, {});
  add(options.id_column, {"id"});
  add(wanted.remembered.text, {});
  add(wanted.remembered.pair, {});
  if (options.label_columns.empty() || !wanted.labelled) add("", label_names);
  for (const std::string& label : options.label_columns.empty() ? wanted.remembered.labels : options.label_columns)
    add(label, {});
  return names;
}

/// Places among one file's columns.
class ColumnChoice {
 public:
  /// A `tokenized` file needs no text.
  ColumnChoice(std::string file, std::vector<std::string> all, const WantedColumns& wanted, bool tokenized)
      : names(std::move(all)), file_(std::move(file)) {
    const TextClassificationOptions& options = wanted.options;
    text = take(given(options.text_column));
    pair = take(given(options.pair_column));
    id = take(options.id_column.empty() || wanted.labelled ? known({"id"}) : given(options.id_column));
    if (wanted.labelled && !options.id_column.empty()) id = take(first_present(options.id_column));
    std::vector<std::optional<std::size_t>> found;
    if (wanted.labelled) {
      for (const std::string& name : options.label_columns) found.push_back(take(given(name)));
    }
    if (!tokenized) take_remembered(wanted.remembered);
    if (wanted.labelled && found.empty()) found = remembered_labels(wanted.remembered.labels);
    // Only validation files need the first, and only training files the others.
    if (wanted.labelled) {
      group = take(first_present(options.group_column));
      split_group = take(first_present(options.split_by));
      weight = take(first_present(options.labels.weight_column));
    }

    if (!text) text = known(text_names);
    const auto label = known(label_names);
    take(text);
    take(label);
    if (label && !found.empty() && options.label_columns.empty()) passed_over_label_ = names[*label];
    if (wanted.labelled && found.empty()) found = {label};
    // Beside a column that is known by name, which shows that there is a header, a single other one is obvious.
    has_header_ = !taken_.empty();
    if (tokenized) text.reset();
    text_is_guessed = !text && !tokenized;
    if (text_is_guessed) text = only_other("texts", "--text-column", true);
    for (const auto& place : found)
      labels.push_back(place ? *place : only_other("labels", "--label-column", !tokenized));
    if (!id && options.id_column.empty()) {
      id = obvious_id(names, [&](std::size_t place) {
        return is_taken(place) || !matching_names(wanted.remembered.labels, names[place]).empty() ||
               !matching_names(options.label_columns, names[place]).empty();
      });
    }
    if (!tokenized && !pair && options.text_column.empty() && !is_remembered_text_) refuse_second_texts();
  }

  ColumnNames chosen() const {
    ColumnNames result{.text = text ? trimmed(names[*text]) : "", .pair = pair ? trimmed(names[*pair]) : ""};
    result.passed_over_label = passed_over_label_;
    for (const std::size_t place : labels) result.labels.push_back(trimmed(names[place]));
    return result;
  }

  std::string description() const {
    std::vector<std::string> label_columns;
    label_columns.reserve(labels.size());
    for (const std::size_t place : labels) label_columns.push_back(names[place]);
    return (text ? "the texts are in \"" + names[*text] + '"' : "the tokens are in \"input_ids\"") +
           (pair ? " and \"" + names[*pair] + '"' : "") +
           (labels.empty() ? "" : ", and the labels in " + quoted_list(label_columns));
  }

  std::vector<std::string> names;
  std::optional<std::size_t> text, pair, group, id, split_group, weight;
  std::vector<std::size_t> labels;
  bool text_is_guessed = false;

 private:
  std::optional<std::size_t> take(std::optional<std::size_t> place) {
    if (place) taken_.push_back(*place);
    return place;
  }

  bool is_taken(std::size_t place) const { return std::count(taken_.begin(), taken_.end(), place) > 0; }

  bool is_free(const std::string& name) const {
    const auto places = matching_names(names, name);
    return !name.empty() && !places.empty() && !is_taken(places[0]);
  }

  static bool is_row_number(const std::string& name) {
    const std::string folded = folded_name(name);
    return folded.empty() || folded == "idx" || folded == "index" || folded.starts_with("unnamed: ") ||
           folded.ends_with("_id") || name.ends_with("ID") || name.ends_with("Id");
  }

  std::optional<std::size_t> first_present(const std::string& wanted) const {
    for (const std::string& name : alternatives(wanted)) {
      if (!matching_names(names, name).empty()) return find_name(names, name, file_);
    }
    return std::nullopt;
  }

  /// It must be there, unless it has no name.
  std::optional<std::size_t> given(const std::string& wanted) const {
    if (const auto place = first_present(wanted); place || wanted.empty()) return place;
    fail(file_, " has no column \"", wanted, "\"; its columns are ", quoted_list(names),
         ". If the file has no header, name its columns with --columns");
  }

  /// The first of the usual names, or else the only one that is there.
  std::optional<std::size_t> known(const std::vector<std::string>& usual) const {
    std::vector<std::string> present;
    std::copy_if(usual.begin(), usual.end(), std::back_inserter(present),
                 [&](const auto& name) { return is_free(name); });
    return !present.empty() && (present.size() == 1 || present[0] == usual[0]) ? given(present[0]) : std::nullopt;
  }

  void take_remembered(const ColumnNames& remembered) {
    if (!pair && is_free(remembered.pair)) pair = take(given(remembered.pair));
    if (text || !is_free(remembered.text)) return;
    text = take(given(remembered.text));
    is_remembered_text_ = remembered.pair.empty();
  }

  std::vector<std::optional<std::size_t>> remembered_labels(const std::vector<std::string>& remembered) {
    std::vector<std::optional<std::size_t>> found;
    if (!std::all_of(remembered.begin(), remembered.end(), [&](const auto& name) { return is_free(name); }))
      return found;
    for (const std::string& name : remembered) found.push_back(take(given(name)));
    return found;
  }

  std::size_t only_other(const char* what, const char* flag, bool may_guess) {
    std::vector<std::size_t> others;
    for (std::size_t i = 0; i < names.size(); ++i) {
      if (!is_row_number(names[i]) && !is_taken(i)) others.push_back(i);
    }
    require(may_guess && has_header_ && others.size() == 1, file_, ": name the column of the ", what, " with ", flag,
            "; its columns are ", quoted_list(names),
            has_header_ ? "" : ", if that is a header. If the file has none, name its columns with --columns");
    return *take(others[0]);
  }

  void refuse_second_texts() const {
    for (const char* other : {"question", "premise", "hypothesis", "text_pair", "text_b", "sentence2"}) {
      require(!is_free(other), file_, " also has the column \"", other,
              "\"; give --pair-column, or --text-column to use one text alone");
    }
  }

  std::string file_;
  std::string passed_over_label_;
  std::vector<std::size_t> taken_;
  bool has_header_ = false;
  bool is_remembered_text_ = false;  // And the model was trained on it alone.
};

}  // namespace halfstep::detail::tasks::text_task
