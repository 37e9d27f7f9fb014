#pragma once

#include <halfstep/io/data_file.hpp>

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace halfstep::detail {

/// What one pass over a file has found out.
struct TableLayout {
  using Values = std::vector<std::optional<std::string>>;

  std::vector<std::string> names{};
  /// From a row's bytes to a value for each column.
  std::function<Values(std::string_view bytes)> parse{};
  std::vector<std::string> notes{};
  std::set<std::string> lists{};  ///< The folded names of the columns that have a JSON list in some row.
  std::set<std::size_t> byte_columns{};
  std::map<std::string, std::vector<std::string>> class_names{};  ///< By the column's name.
  const char* unit = "line";                                      ///< What the index counts, for messages.
};

/// Gives `measure` ever more of the file from `offset` on, until the size that it returns is certain.
template <class Measure>
void read_whole_row(const DataFile& file, Scanner& scanner, std::uint64_t offset, std::size_t line,
                    const Measure& measure) {
  for (std::size_t wanted = 1;;) {
    const std::string_view text = scanner.at(offset, wanted).substr(0, max_record_bytes);
    if (measure(text) < text.size() || offset + text.size() == file.size()) return;
    if (text.size() == max_record_bytes) {
      fail(file.name(), ", line ", line, ": a row is longer than the limit of ", max_record_bytes >> 20,
           " MiB; a quote or a bracket may never be closed");
    }
    wanted = std::min(4 * text.size(), max_record_bytes);
  }
}

}  // namespace halfstep::detail
