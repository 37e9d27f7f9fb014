#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace halfstep {

struct TableOptions {
  /// Names that the header may have. They tell it from a title above it.
  std::vector<std::string> expected_columns{};
  /// By default each of these three is found from the file.
  char delimiter = '\0';
  std::optional<bool> quotes{};  ///< False takes quotes for text.
  std::string encoding{};        ///< As `iconv` names it.
  /// Without it, a row that cannot be read is an error. With it, it gets that message, and the row is left out.
  std::function<void(std::string_view fault)> on_faulty_row{};
};

}  // namespace halfstep
