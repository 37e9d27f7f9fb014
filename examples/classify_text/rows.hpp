#pragma once

#include <set>

#include "../support/tally.hpp"
#include "row_file.hpp"

namespace classify_text {

/// The usable rows of several files. They stay on disk, and threads may fetch any.
class Rows {
 public:
  /// Checks each row, and shows it to `take`.
  Rows(const std::vector<std::string>& paths, const Flags& flags, const Columns& columns, const GetConfig& config,
       const std::function<void(Row)>& take) {
    Tally faults;
    // Each row that is to be predicted must get its line.
    const SkipRow skip = flags.skip_faulty && !columns.labels.empty()
                             ? SkipRow([&](std::string_view fault) { faults.add(std::string(fault)); })
                             : nullptr;
    const hs::detail::Spools spools;
    std::set<std::string> said;
    std::size_t most = 0;
    const auto found = hs::detail::expand_paths(paths);
    if (found.size() > paths.size())
      say(hs::detail::message(found.size(), " files, from ", found.front().string(), " to ", found.back().string()));
    for (const auto& path : found) {
      const RowFile& file = files_.emplace_back(path, spools, flags, columns, skip, config);
      most += file.size();
      if (!file.choice) {
        say(path.string() + " has no rows");
      } else if (said.insert(file.choice->description()).second) {
        say(path.string() + ": " + file.choice->description());
      }
    }
    sizes_.reserve(most);
    for (std::size_t i = 0; i < files_.size(); ++i) add_rows(i, skip, take);
    if (faults.count > 0) say("Rows left out: " + faults.text());
    skipped = faults.count;
    if (!paths.empty() && size() == 0)
      throw hs::Error(paths[0] + (paths.size() > 1 ? " and the others have" : " has") + " no rows to use");
  }

  hs::Index size() const { return std::ssize(sizes_); }
  /// Roughly in tokens, up to 255.
  hs::Index size_of(hs::Index row) const { return sizes_[row]; }

  Row operator[](hs::Index row) const {
    const auto entry = usable_[row];
    return files_[entry.bytes].row(entry.offset);
  }

  /// As the first file with rows has them.
  std::vector<std::string> label_columns() const {
    const auto& choice =
        *std::find_if(files_.begin(), files_.end(), [](const auto& file) { return file.choice; })->choice;
    std::vector<std::string> names;
    names.reserve(choice.labels.size());
    for (const std::size_t place : choice.labels) names.push_back(trimmed(choice.names[place]));
    return names;
  }

  hs::Index skipped = 0;

 private:
  void add_rows(std::size_t file, const SkipRow& skip, const std::function<void(Row)>& take) {
    std::string first_place;
    bool has_text = false, has_second_text = false;
    const auto& choice = files_[file].choice;
    files_[file].for_each(skip, [&](std::size_t number, Row row) {
      if (first_place.empty()) first_place = row.place;
      has_text = has_text || !trimmed(row.text).empty();
      has_second_text = has_second_text || !trimmed(row.second_text).empty();
      usable_.add(number, file, 0);
      const std::size_t size = row.tokens ? row.tokens->ids.size() : (row.text.size() + row.second_text.size()) / 4;
      sizes_.push_back(static_cast<std::uint8_t>(std::min<std::size_t>(size, 255)));
      take(std::move(row));
    });
    if (first_place.empty() || choice->labels.empty()) return;
    for (const auto& [column, filled] : {std::pair(choice->text, has_text), std::pair(choice->pair, has_second_text)}) {
      if (column && !filled)
        throw hs::Error(first_place + " and on: the column '" + choice->names[*column] + "' is empty in every row");
    }
  }

  std::vector<RowFile> files_;
  hs::detail::RecordIndex usable_{std::make_shared<hs::detail::Spool>()};  // A row's number and its file's.
  std::vector<std::uint8_t> sizes_;
};

template <class T>
std::vector<T> values_of(const std::vector<Row>& rows, T Row::*field) {
  std::vector<T> values;
  values.reserve(rows.size());
  for (const Row& row : rows) values.push_back(row.*field);
  return values;
}

}  // namespace classify_text
