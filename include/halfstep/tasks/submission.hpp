#pragma once

#include <halfstep/io/csv_parser.hpp>
#include <halfstep/models/scores.hpp>
#include <halfstep/tasks/buffered_file.hpp>
#include <halfstep/tasks/fine_tune_options.hpp>
#include <halfstep/tasks/labels/label_text.hpp>
#include <halfstep/tasks/record_spool.hpp>
#include <halfstep/tasks/report_json.hpp>
#include <halfstep/tasks/tables.hpp>

#include <unordered_map>

// Predictions in the form of a contest's sample submission.
namespace halfstep::detail::tasks {

/// Nothing for an example that is numbered.
using ExampleId = std::optional<std::string>;

/// What a task's predictions can give a submission.
struct AnswerForm {
  const char* key = nullptr;          ///< Of the answer, in a line of predictions.jsonl.
  std::optional<Problem> problem{};   ///< For a classifier,
  std::vector<std::string> scores{};  ///< and its outputs' names.
  std::string separator = " ";        ///< Between the parts of an answer that is a list.
};

/// A sample, matched with the examples to predict.
class SampleSubmission {
 public:
  /// Throws unless the predictions will be able to fill it. `other_columns` are those of the examples' source.
  SampleSubmission(const FineTuneOptions& options, AnswerForm form, const std::vector<ExampleId>& ids,
                   const std::vector<std::string>& other_columns)
      : name_(options.sample_submission.string()), table_(Table::read(name_)), form_(std::move(form)) {
    require(form_.key != nullptr, "--submission: this run's predictions have no answers to submit");
    const std::vector<std::string>& names = table_.column_names();
    require(names.size() > 1 && table_.size() > 0, name_, " needs rows with an id and an answer, but its columns are ",
            quoted_list(names), " and it has ", table_.size(), " rows");
    const auto named = std::find_if(names.begin(), names.end(), is_id_name);
    id_column_ = named == names.end() || names.size() == 2 ? 0 : named - names.begin();
    const std::string& id_name = names[id_column_];
    require(matching_names(other_columns, id_name).empty(), name_, " has its ids in \"", id_name,
            "\", which was not taken for the ids of the examples to predict; give --id-column '", id_name, "'");
    for (Index column = 0; column < std::ssize(names); ++column) {
      if (column != id_column_) answer_columns_.push_back(column);
    }
    choose_cells(options.submit);
    match_rows(ids);
  }

  bool needs_all_scores() const { return !outputs_.empty(); }

  std::string description() const {
    const char* kinds[] = {"the answers", "the best class with its probability", "scores", "1 or 0"};
    std::vector<std::string> names;
    names.reserve(outputs_.size());
    for (const Index output : outputs_) names.push_back(form_.scores[output]);
    return message("submission.csv will have ", kinds[static_cast<int>(cells_)],
                   names.empty() ? "" : " for " + quoted_list(names),
                   is_guess_ ? ", as the sample does; --submit changes that." : ".");
  }

  /// A cell for each column but the id's. `scores` are all outputs' probabilities or numbers.
  std::vector<std::string> cells(const ReportJson& prediction, std::span<const double> scores) const {
    const ReportJson& answer = prediction.at(form_.key);
    if (cells_ == Cells::answer) return {as_text(answer)};
    if (cells_ == Cells::answer_with_score)
      return {as_text(answer) + " " + prediction.at("scores").at(answer.get<std::string>()).dump()};
    std::vector<std::string> all;
    for (const Index output : outputs_) {
      const bool holds =
          form_.problem == Problem::single_label ? answer == form_.scores[output] : scores[output] >= 0.5;
      all.push_back(cells_ == Cells::scores ? score_text(scores[output]) : holds ? "1" : "0");
    }
    return all;
  }

  /// `answers` has each example's cells. One without any keeps the sample's.
  void write(const std::filesystem::path& path, const RecordSpool& answers) const {
    BufferedFile file(path);
    const auto write_row = [&](std::vector<std::string> row) {
      for (std::string& cell : row) cell = cell.empty() ? "" : csv_field(cell);
      file.write(joined(row, ",") + "\n");
    };
    write_row(table_.column_names());
    table_.for_each([&](Index number, const Table::Row& sample) {
      std::vector<std::string> row;
      for (const auto& cell : sample) row.push_back(cell.value_or(""));
      std::vector<std::string> own;
      answers.read(example_of_row_[number], 1, [&](Unpacker& record) { record(own); });
      for (std::size_t i = 0; i < own.size(); ++i) row[answer_columns_[i]] = own[i];
      write_row(std::move(row));
    });
    file.commit();
  }

 private:
  enum class Cells { answer, answer_with_score, scores, flags };

  std::string as_text(const ReportJson& answer) const {
    if (!answer.is_array()) return answer.is_string() ? answer.get<std::string>() : answer.dump();
    std::vector<std::string> parts;
    for (const ReportJson& part : answer) parts.push_back(as_text(part));
    return joined(parts, form_.separator.c_str());
  }

  /// Whether any cell of the first answer column is such, and is no class's name.
  bool sample_has(bool (*is_such)(const std::string& cell)) const {
    bool found = false;
    table_.for_each([&](Index /*number*/, const Table::Row& row) {
      const std::string cell = trimmed(row[answer_columns_[0]].value_or(""));
      found = found || (is_such(cell) && std::count(form_.scores.begin(), form_.scores.end(), cell) == 0);
    });
    return found;
  }

  static bool is_fraction(const std::string& cell) { return as_number(cell) && !as_integer(cell); }
  static bool ends_in_fraction(const std::string& cell) {
    const std::size_t blank = cell.rfind(' ');
    return blank != std::string::npos && is_fraction(cell.substr(blank + 1));
  }

  void choose_cells(std::optional<Submit> wish) {
    std::vector<std::string> names;
    for (const Index column : answer_columns_) {
      names.push_back(table_.column_names()[column]);
      if (const auto same = matching_names(form_.scores, names.back()); same.size() == 1)
        outputs_.push_back(static_cast<Index>(same[0]));
    }
    const bool named = outputs_.size() == names.size();
    require(named || names.size() == 1, name_, " has the columns ", quoted_list(names), ", but the model ",
            form_.problem ? "gives " + quoted_list(form_.scores) : "gives one answer");
    const bool picks_one = form_.problem == Problem::single_label;
    // The one score of two classes is the second one's.
    if (!named && std::ssize(form_.scores) == (picks_one ? 2 : 1)) outputs_ = {picks_one ? 1 : 0};

    if (outputs_.empty()) {
      require(wish != Submit::scores || picks_one, name_, " has one column for an answer, which cannot hold scores");
      const bool with_score = wish ? wish == Submit::scores : picks_one && sample_has(ends_in_fraction);
      cells_ = with_score ? Cells::answer_with_score : Cells::answer;
      return;
    }
    const bool amounts = form_.problem == Problem::regression;
    is_guess_ = !wish && !amounts && names.size() == 1;
    if (amounts || (wish ? wish == Submit::scores : names.size() > 1 || sample_has(is_fraction))) {
      cells_ = Cells::scores;
    } else if (picks_one && !named) {
      cells_ = Cells::answer;
      outputs_.clear();
    } else {
      cells_ = Cells::flags;
    }
  }

  void match_rows(const std::vector<ExampleId>& ids) {
    std::vector<std::string> wanted;
    table_.for_each(
        [&](Index /*number*/, const Table::Row& row) { wanted.push_back(trimmed(row[id_column_].value_or(""))); });
    if (std::count(ids.begin(), ids.end(), std::nullopt) == std::ssize(ids))
      return match_by_number(wanted, std::ssize(ids));
    // An image's id may be its path, of which a sample has only the name or the stem.
    using Spelling = std::string (*)(const std::filesystem::path& id);
    const Spelling spellings[] = {[](const std::filesystem::path& id) { return id.string(); },
                                  [](const std::filesystem::path& id) { return id.filename().string(); },
                                  [](const std::filesystem::path& id) { return id.stem().string(); }};
    constexpr Index several = -1;
    std::unordered_map<std::string, Index> examples;
    for (const Spelling spelling : spellings) {
      examples.clear();
      for (Index number = 0; number < std::ssize(ids); ++number) {
        const auto [entry, is_new] = examples.try_emplace(spelling(trimmed(ids[number].value_or(""))), number);
        if (!is_new) entry->second = several;
      }
      if (examples.contains(wanted[0])) break;
    }
    for (Index row = 0; row < std::ssize(wanted); ++row) {
      const auto found = examples.find(wanted[row]);
      if (found == examples.end() || found->second == several) {
        fail(table_.place(row), ": ", found == examples.end() ? "no" : "more than one",
             " example to predict has the id '", wanted[row], "'. The first has '", ids[0].value_or(""),
             "'; --id-column names the ids");
      }
      example_of_row_.push_back(found->second);
    }
  }

  /// Without ids, only a sample that counts its rows from 0 or 1 can be matched.
  void match_by_number(const std::vector<std::string>& wanted, Index examples) {
    const long first = wanted[0] == "1" ? 1 : 0;
    for (Index row = 0; row < std::ssize(wanted); ++row) {
      if (as_integer(wanted[row]) != first + row)
        fail(table_.place(row), " has the id '", wanted[row],
             "', but the examples to predict have none; give --id-column");
      example_of_row_.push_back(row);
    }
    require(std::ssize(wanted) == examples, name_, " has ", wanted.size(), " rows, but there are ", examples,
            " examples to predict");
  }

  std::string name_;
  Table table_;
  AnswerForm form_;
  Index id_column_ = 0;
  std::vector<Index> answer_columns_;
  std::vector<Index> outputs_;  // For each of those columns, if they hold scores or flags.
  Cells cells_ = Cells::answer;
  bool is_guess_ = false;
  std::vector<Index> example_of_row_;
};

}  // namespace halfstep::detail::tasks
