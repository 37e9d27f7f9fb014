#pragma once

#include <halfstep/tasks/labels/file_class_names.hpp>
#include <halfstep/tasks/tally.hpp>
#include <halfstep/tasks/texts/row_file.hpp>

#include <set>

namespace halfstep::detail::tasks::text_task {

/// The usable rows of several files. They stay on disk, and threads may fetch any.
class Rows {
 public:
  using Take = std::function<void(Row)>;

  /// Checks each row, and shows it to `take`.
  Rows(const std::vector<std::filesystem::path>& paths, const WantedColumns& wanted, const AnyTextConfig& config,
       const Take& take) {
    const Log& log = wanted.options.log;
    Tally faults;
    SkipRow skip;
    // Each row that is to be predicted must get its line.
    if (wanted.options.skip_faulty && wanted.labelled) skip = [&](std::string_view fault) { faults.add(fault); };
    const Spools spools;
    std::set<std::string> said;
    for (const auto& path : paths) {
      const RowFile& file = files_.emplace_back(path, spools, wanted, skip, config);
      if (!file.choice) {
        log(path.string() + " has no rows");
      } else if (said.insert(file.choice->description()).second) {
        log(path.string() + ": " + file.choice->description());
        note_columns(path, *file.choice);
      }
      agree_on_class_names(class_names, file.class_names, path.string());
      if (file.choice) note_other_columns(file.choice->names, file.choice->id, wanted.options.id_column, other_columns);
      has_groups &= !file.choice || file.choice->group;
    }
    for (std::size_t file = 0; file < files_.size(); ++file) add_rows(file, skip, take);
    faults.report(log, "Rows left out");
    skipped = faults.count();
  }

  Row operator[](Index row) const {
    const auto entry = usable_[row];
    return files_[entry.bytes].row(entry.offset);
  }

  /// All in turn, which is much faster than fetching each.
  void for_each(const Take& take) const {
    const SkipRow counted_already = [](std::string_view /*fault*/) {};
    for (const RowFile& file : files_)
      file.for_each(counted_already, [&](std::size_t /*number*/, Row row) { take(std::move(row)); });
  }

  std::optional<ColumnNames> columns;  ///< As the first file with rows has them.
  std::vector<std::string> class_names;
  std::vector<std::string> other_columns;
  bool has_groups = true;
  Index skipped = 0;

 private:
  void note_columns(const std::filesystem::path& path, const ColumnChoice& choice) {
    if (!columns) columns = choice.chosen();
    const bool both_texts = choice.text && !columns->text.empty();
    require(!both_texts || choice.pair.has_value() != columns->pair.empty(), path.string(),
            " and an earlier file differ in whether they have a second text; give --pair-column");
    require(choice.labels.size() == columns->labels.size(), path.string(),
            " and an earlier file differ in their labels; give --label-column");
  }

  void add_rows(std::size_t file, const SkipRow& skip, const Take& take) {
    std::string first_place;
    bool has_text = false;
    bool has_second_text = false;
    files_[file].for_each(skip, [&](std::size_t number, Row row) {
      if (first_place.empty()) first_place = row.place;
      has_text = has_text || !trim_invisible(row.text).empty();
      has_second_text = has_second_text || !trim_invisible(row.second_text).empty();
      usable_.add(number, file, 0);
      take(std::move(row));
    });
    const auto& choice = files_[file].choice;
    if (first_place.empty() || choice->labels.empty()) return;
    for (const auto& [column, filled] : {std::pair(choice->text, has_text), std::pair(choice->pair, has_second_text)}) {
      if (column && !filled)
        fail(first_place, " and on: the column '", choice->names[*column], "' is empty in every row");
    }
  }

  std::vector<RowFile> files_;
  RecordIndex usable_{std::make_shared<Spool>(Spool::small_limit)};  // A row's number and its file's.
};

}  // namespace halfstep::detail::tasks::text_task
