#pragma once

#include <halfstep/io/csv_parser.hpp>
#include <halfstep/io/file.hpp>
#include <halfstep/tasks/report_json.hpp>

namespace halfstep::detail::tasks {

/// A file that is written in many small pieces.
class BufferedFile {
 public:
  explicit BufferedFile(const std::filesystem::path& path) : file_(path) {}

  void write(std::string_view text) {
    waiting_ += text;
    if (waiting_.size() < std::size_t{1} << 16) return;
    file_.write(waiting_);
    waiting_.clear();
  }

  void commit() {
    file_.write(waiting_);
    file_.commit();
  }

 private:
  AtomicFile file_;
  std::string waiting_;
};

/// Writes objects with the same keys to predictions.jsonl and predictions.csv.
class PredictionFiles {
 public:
  explicit PredictionFiles(const std::filesystem::path& folder)
      : lines_(folder / "predictions.jsonl"), table_(folder / "predictions.csv") {}

  /// Only the JSON has the `error` of an example without a prediction, so that the table's columns are always the same.
  void add(ReportJson prediction, const std::string& error = "") {
    std::vector<std::string> keys;
    std::vector<std::string> cells;
    for (const auto& [key, value] : prediction.get_ref<const ReportJson::object_t&>()) {
      if (!has_header_) keys.push_back(key);
      cells.push_back(csv_field(as_cell(value)));
    }
    if (!std::exchange(has_header_, true)) table_.write(joined(keys, ",") + "\n");
    table_.write(joined(cells, ",") + "\n");
    if (!error.empty()) prediction["error"] = error;
    lines_.write(prediction.dump() + "\n");
  }

  void commit() {
    lines_.commit();
    table_.commit();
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

  BufferedFile lines_;
  BufferedFile table_;
  bool has_header_ = false;
};

}  // namespace halfstep::detail::tasks
