#pragma once

#include <halfstep/io/table.hpp>

#include <functional>

#include "../support/token_records.hpp"
#include "columns.hpp"

// From a table or a TFRecord file to rows.
namespace classify_text {

struct Row {
  std::string place, text{}, second_text{}, group{};
  std::optional<std::string> id{};
  std::vector<std::string> labels{};     ///< One for each label column.
  std::optional<hs::Encoding> tokens{};  ///< In place of the texts.
};

/// Only tokenized records need the model, which may have to be fetched first.
using GetConfig = std::function<const hs::BertConfig&()>;
using SkipRow = std::function<void(std::string_view fault)>;

class RowFile {
 public:
  RowFile(const std::filesystem::path& path, const hs::detail::Spools& spools, const Flags& flags,
          const Columns& columns, const SkipRow& skip, const GetConfig& config) {
    const auto file = hs::detail::unpack_if_compressed({path, spools.data}, spools.data);
    if (file.size() > 0 && !holds_records(file)) {
      const hs::TableOptions options{expected_names(flags, columns), flags.delimiter, flags.quotes, flags.encoding,
                                     skip};
      table_ = hs::detail::Access::make<hs::Table>(file, options, spools);
      std::for_each(table_->notes().begin(), table_->notes().end(), say);
      if (size() == 0) return;
      choice.emplace(file.name(), table_->column_names(), flags, columns, false);
      std::vector<std::size_t> used = choice->labels;
      used.insert(used.end(), {*choice->text, choice->pair.value_or(*choice->text)});
      for (const std::size_t column : used) {
        hs::detail::require(!table_->holds_lists(column), file.name(), ": \"", choice->names[column],
                            "\" holds lists; each row needs one text, and a column for each of its labels");
      }
      return;
    }
    records_.emplace(file, spools);
    if (size() == 0) return;
    const hs::TfExample first = records_->example(0);
    const bool tokenized = first.features.contains("input_ids") && flags.text_column.empty();
    choice.emplace(file.name(), feature_names(first), flags, columns, tokenized);
    if (tokenized) config_ = config();
  }

  std::size_t size() const { return table_ ? table_->size() : records_->size(); }

  Row row(std::size_t number) const {
    return table_ ? from_table(number, table_->row(number)) : from_record(number, records_->example(number));
  }

  /// Leaves out the rows that `skip` takes, and the records that only fill up a TPU's last batch.
  void for_each(const SkipRow& skip, const std::function<void(std::size_t number, Row row)>& take) const {
    const auto attempt = [&](std::size_t number, const auto& make) {
      std::optional<Row> row;
      try {
        row = make();
      } catch (const hs::Error& error) {
        if (!skip) throw;
        return skip(error.what());
      }
      take(number, std::move(*row));
    };
    if (table_) {
      return table_->for_each([&](std::size_t number, auto values) {
        attempt(number, [&] { return from_table(number, std::move(values)); });
      });
    }
    records_->for_each([&](std::size_t number, const hs::TfExample& example) {
      const auto real = example.features.find("is_real_example");
      if (real == example.features.end() || real->second != hs::TfExample::Feature(hs::TfExample::Integers{0}))
        attempt(number, [&] { return from_record(number, example); });
    });
  }

  std::optional<ColumnChoice> choice;  ///< If it has rows.

 private:
  template <class Value>
  Row assemble(std::string place, const Value& value, const hs::TfExample* tokenized) const {
    Row row{std::move(place)};
    try {
      if (tokenized) row.tokens = real_tokens(*tokenized, *config_).encoding;
      if (choice->text) row.text = value(*choice->text);
      if (choice->pair) row.second_text = value(*choice->pair);
      if (choice->group) row.group = trimmed(value(*choice->group));
      if (choice->id) row.id = value(*choice->id);
      for (const std::size_t column : choice->labels) {
        hs::detail::require(!row.labels.emplace_back(trimmed(value(column))).empty(), "the column '",
                            choice->names[column], "' is empty");
        hs::detail::require(
            !choice->text_is_guessed || row.labels.back() != choice->names[column], "the label '", row.labels.back(),
            "' is its column's name too, so the file may lack a header; if it has one, give --text-column");
      }
    } catch (const hs::Error& error) {
      throw hs::Error(row.place + ": " + error.what());
    }
    return row;
  }

  Row from_table(std::size_t number, const hs::Table::Row& values) const {
    const auto value = [&](std::size_t column) {
      hs::detail::require(values[column].has_value(), "there is no \"", choice->names[column], '"');
      return *values[column];
    };
    return assemble(table_->place(number), value, nullptr);
  }

  Row from_record(std::size_t number, const hs::TfExample& example) const {
    const auto value = [&](std::size_t column) { return feature_text(example, choice->names[column]); };
    return assemble(records_->place(number), value, config_ ? &example : nullptr);
  }

  std::optional<hs::Table> table_;
  std::optional<hs::detail::RecordShard> records_;
  std::optional<hs::BertConfig> config_;  // If it is tokenized.
};

}  // namespace classify_text
