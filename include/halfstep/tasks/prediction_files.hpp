#pragma once

#include <halfstep/io/csv_parser.hpp>
#include <halfstep/tasks/report_json.hpp>

#include <map>

namespace halfstep::detail::tasks {

/// Each file's name and contents.
using NamedFiles = std::map<std::string, std::string>;

/// Collects objects with the same keys, for predictions.jsonl and predictions.csv.
class PredictionFiles {
 public:
  void add(const ReportJson& prediction) {
    std::vector<std::string> keys;
    std::vector<std::string> cells;
    for (const auto& [key, value] : prediction.items()) {
      keys.push_back(key);
      cells.push_back(csv_field(as_cell(value)));
    }
    if (table_.empty()) table_ = joined(keys, ",") + "\n";
    table_ += joined(cells, ",") + "\n";
    lines_ += prediction.dump() + "\n";
  }

  NamedFiles take() {
    NamedFiles files;
    files["predictions.jsonl"] = std::move(lines_);
    files["predictions.csv"] = std::move(table_);
    return files;
  }

 private:
  static std::string as_cell(const ReportJson& value) {
    if (!value.is_string()) return value.is_null() ? "" : value.dump();
    const auto& text = value.get_ref<const std::string&>();
    return is_formula(trim(text)) ? "'" + text : text;
  }

  /// Whether a spreadsheet would run it. A number calls nothing, and neither does an id such as "-Kq3_a", which has
  /// to stay as it is to be joined on.
  static bool is_formula(std::string_view text) {
    constexpr std::string_view in_ids = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_";
    const bool number = text.find_first_not_of("0123456789.", 1) == std::string_view::npos;
    const bool id = text.find_first_not_of(in_ids) == std::string_view::npos;
    return text.find_first_of(number || id ? "=@" : "=@+-") == 0;
  }

  std::string lines_;
  std::string table_;
};

}  // namespace halfstep::detail::tasks
