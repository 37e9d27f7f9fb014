#pragma once

#include <halfstep/io/data_file.hpp>
#include <halfstep/io/table.hpp>

namespace halfstep::detail::tasks {

/// Reads a table as a task's options say, and logs what was guessed or left out.
template <class Options>
Table open_table(const DataFile& file, const Spools& spools, const Options& options,
                 const std::vector<std::string>& expected_columns,
                 const std::function<void(std::string_view fault)>& skip) {
  const TableOptions layout{.expected_columns = expected_columns,
                            .delimiter = options.delimiter,
                            .quotes = options.quotes,
                            .encoding = options.encoding,
                            .on_faulty_row = skip,
                            .columns = options.columns};
  auto table = Access::make<Table>(file, layout, spools);
  for (const std::string& note : table.notes()) options.log(note);
  return table;
}

}  // namespace halfstep::detail::tasks
