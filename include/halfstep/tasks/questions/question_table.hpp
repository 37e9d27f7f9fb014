#pragma once

#include <halfstep/io/python_literal.hpp>
#include <halfstep/io/table.hpp>
#include <halfstep/tasks/questions/options.hpp>
#include <halfstep/tasks/questions/squad.hpp>
#include <halfstep/tasks/tables.hpp>

// From a table's rows to the records that a JSON file would have.
namespace halfstep::detail::tasks::question_task {

/// What tells a header from a title.
inline const std::vector<std::string> question_column_names{"id",      "context",     "question",
                                                            "answers", "answer_text", "answer_start"};

class QuestionColumns {
 public:
  QuestionColumns(const Table& table, const std::string& file, const QuestionAnsweringOptions& options, bool labelled)
      : table_(table), file_(file) {
    if (!options.split_by.empty()) use(options.split_by.c_str(), Kind::text);
    const auto insist = [&](bool found, const char* what) {
      require(found, file, ": expected ", what, "; its columns are ", quoted_list(table.column_names()),
              ". For a CSV file without a header, give --columns");
    };
    if (use("document_text", Kind::text)) {
      use("question_text", Kind::text);
      use("example_id", Kind::literal);
      use("long_answer_candidates", Kind::literal);
      if (labelled) use("annotations", Kind::literal);
      return;
    }
    insist(use("context", Kind::text) && use("question", Kind::text), R"(the columns "context" and "question")");
    if (const auto id = id_column_of(table.column_names(), options.id_column, labelled, file))
      columns_.push_back({.name = "id", .place = static_cast<Index>(*id), .kind = Kind::id});
    if (!labelled) return;
    use("is_impossible", Kind::flag);
    const auto use_first = [&](const auto& names, Kind kind) {
      return std::any_of(std::begin(names), std::end(names), [&](const char* name) { return use(name, kind); });
    };
    if (use_first(answer_start_names, Kind::answer)) {
      list_column_ = columns_.back().place;
    } else if (use("answers", Kind::literal)) {
      return;
    }
    insist(use_first(answer_text_names, Kind::answer), R"("answers", or "answer_text" and "answer_start")");
    if (!list_column_ && table.holds_lists(columns_.back().place)) list_column_ = columns_.back().place;
  }

  Json record(const Table::Row& row, const std::string& place) const {
    // An answer may well be in brackets, but an offset is so only in a list.
    const bool lists = list_column_ && trim(row[*list_column_].value_or("")).starts_with('[');
    Json json = Json::object();
    for (const auto& [name, column, kind] : columns_) {
      const std::string cell = row[column].value_or("");
      if (kind != Kind::text && cell.empty()) {
        json[name] = nullptr;
      } else if (kind == Kind::literal || (kind == Kind::answer && lists)) {
        json[name] = parse_json(PythonLiteral(cell).json(), message(place, ", in the column \"", name, '"'));
      } else {
        json[name] = kind == Kind::flag ? flag(cell) : Json(cell);
      }
    }
    return json;
  }

 private:
  enum class Kind { text, id, flag, answer, literal };
  struct Column {
    const char* name;
    Index place;
    Kind kind;
  };

  bool use(const char* name, Kind kind) {
    if (!table_.has_column(name)) return false;
    const Index place = table_.column_index(name);
    require(!table_.holds_bytes(place), file_, ": \"", name, "\" holds bytes, not texts");
    columns_.push_back({.name = name, .place = place, .kind = kind});
    return true;
  }

  static Json flag(const std::string& cell) {
    if (folded_name(cell) == "true" || whole_number(cell) == 1) return true;
    return folded_name(cell) == "false" || whole_number(cell) == 0 ? Json(false) : Json(cell);
  }

  const Table& table_;
  std::string file_;
  std::vector<Column> columns_;
  std::optional<Index> list_column_;  // Its cell shows whether a row has lists of answers.
};

}  // namespace halfstep::detail::tasks::question_task
