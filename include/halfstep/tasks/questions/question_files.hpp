#pragma once

#include <halfstep/io/json_records.hpp>
#include <halfstep/io/parquet_rows.hpp>
#include <halfstep/io/text_file.hpp>
#include <halfstep/tasks/questions/natural_questions.hpp>
#include <halfstep/tasks/questions/options.hpp>
#include <halfstep/tasks/questions/question_table.hpp>
#include <halfstep/tasks/tables.hpp>

#include <functional>

namespace halfstep::detail::tasks::question_task {

using TakeQuestion = std::function<void(Question)>;

/// A record is a question, or a passage with its questions.
inline void read_record(const JsonView& record, bool labelled, const TakeQuestion& take) {
  if (record["document_text"] || record["document_tokens"]) return take(read_natural_question(record, labelled));
  require(static_cast<bool>(record["context"]), record.place(),
          ": expected SQuAD's 'data' or 'context', or Natural Questions' 'document_text' or 'document_tokens'");
  require_passage_fits(record["context"].string(), record);
  const auto passage = std::make_shared<const std::string>(record["context"].string());
  for (const JsonView& entry : record["qas"] ? record["qas"].elements() : std::vector{record})
    take(read_squad_question(entry, passage, labelled));
}

/// Questions as JSON or as a table. They stay on disk, since Natural Questions is larger than most memories.
class QuestionFile {
 public:
  /// `skip`, if given, takes the fault of each row of a table that cannot be read.
  QuestionFile(const DataFile& file, const Spools& spools, QuestionAnsweringOptions options,
               const std::function<void(std::string_view fault)>& skip = {})
      : file_(file), options_(options) {
    if (!is_parquet(file)) {
      file_ = as_utf8(file, std::exchange(options.encoding, ""), spools.data);
      const std::string start = file_.read(0, 4096);
      const std::string_view text = trim(without_byte_order_mark(start));
      if (text.empty() || starts_as_json_rows(text) || (text.starts_with('[') && options.columns.empty())) return;
    }
    table_ = open_table(file_, spools, options, question_column_names, skip);
  }

  void add_other_columns(std::vector<std::string>& others) const {
    if (!table_) return;
    const std::vector<std::string>& names = table_->column_names();
    note_other_columns(names, obvious_id(names), options_.id_column, others);
  }

  void for_each(bool labelled, const TakeQuestion& take) const {
    std::size_t count = 0;
    std::optional<JsonRecords> records;
    const auto take_record = [&](const JsonView& record) {
      const std::optional<std::string> group = split_group_of(record, records);
      read_record(record, labelled, [&](Question question) {
        ++count;
        question.split_group = group;
        take(std::move(question));
      });
    };
    if (table_) {
      const QuestionColumns columns(*table_, file_.name(), options_, labelled);
      table_->for_each([&](Index number, const Table::Row& row) {
        const std::string place = table_->place(number);
        take_record({columns.record(row, place), place});
      });
    } else {
      records.emplace(file_, std::vector<std::string>{"data", "paragraphs"}, max_passage_bytes, take_record).read();
    }
    require(count > 0, file_.name(), " has no questions");
  }

 private:
  /// In SQuAD's form, the title belongs to the article around the passages.
  std::optional<std::string> split_group_of(const JsonView& record, const std::optional<JsonRecords>& records) const {
    if (options_.split_by.empty()) return std::nullopt;
    const JsonView own = record[options_.split_by];
    const Json* group = own ? &own.json() : records ? records->find_around(options_.split_by) : nullptr;
    if (group == nullptr) return std::nullopt;
    return group->is_string() ? group->get<std::string>() : group->dump();
  }

  DataFile file_;
  QuestionAnsweringOptions options_;
  std::optional<Table> table_;
};

}  // namespace halfstep::detail::tasks::question_task
