#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace halfstep {

/// For `Table::read`.
struct TableOptions {
  /// Names that the header may have. They tell it from a title above it.
  std::vector<std::string> expected_columns{};
  /// By default these two are found from the file.
  char delimiter = '\0';
  std::optional<bool> quotes{};  ///< False takes quotes for text.
  /// As `iconv` names it, for a file without a byte order mark; by default UTF-8. Where files differ, it may be
  /// "UTF-8|WINDOWS-1252": the first that fits all of a file.
  std::string encoding{};
  /// Without it, a row that cannot be read is an error. With it, it gets that message, and the row is left out.
  std::function<void(std::string_view fault)> on_faulty_row{};
  /// The names for a CSV file without a header. A first row with one of them and no number is still a header.
  std::vector<std::string> columns{};
};

}  // namespace halfstep
