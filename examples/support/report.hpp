#pragma once

#include <halfstep/backend/replicas.hpp>
#include <halfstep/io/csv_parser.hpp>
#include <halfstep/io/file.hpp>
#include <nlohmann/json.hpp>

#include <iostream>
#include <sstream>

// What the programs write.
namespace examples {

namespace hs = halfstep;
using Json = nlohmann::ordered_json;

/// The processes of this run, once the flags have been read.
inline hs::Replicas replicas;

/// The rank that a launcher has given this process, or -1.
inline int launched_rank() {
#ifdef HALFSTEP_WITH_MPI
  const auto names = {"OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK"};
#else
  const auto names = {"OMPI_COMM_WORLD_RANK"};  // Slurm sets the others for tasks that have nothing in common too.
#endif
  for (const char* name : names) {
    if (const char* rank = std::getenv(name)) return static_cast<int>(std::strtol(rank, nullptr, 10));
  }
  return -1;
}

/// Lines quote users' files, whose control characters must not reach a terminal.
inline void say_from_any_rank(std::string_view line) { std::cerr << hs::detail::printable(line) + '\n'; }
inline void say(std::string_view line) {
  if (launched_rank() <= 0) say_from_any_rank(line);
}

inline double rounded(double value, int digits) {
  std::ostringstream text;
  text.precision(digits);
  text << value;
  return std::strtod(text.str().c_str(), nullptr);
}

inline void prepare_output(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (!error && access(folder.c_str(), W_OK | X_OK) != 0) error.assign(errno, std::generic_category());
  if (error) throw hs::Error("cannot write to the output folder " + folder.string() + ": " + error.message());
}

/// Collects objects with the same keys, for predictions.jsonl and predictions.csv.
class PredictionFiles {
 public:
  void add(const Json& prediction) {
    std::string header, row;
    for (const auto& [key, value] : prediction.items()) {
      const char* comma = header.empty() ? "" : ",";
      header += comma + key;
      row += comma + hs::detail::csv_field(value.is_string() ? as_cell(value.get<std::string>())
                                           : value.is_null() ? ""
                                                             : value.dump());
    }
    table_ += (lines_.empty() ? header + "\n" : "") + row + "\n";
    lines_ += prediction.dump() + "\n";
  }

  void write(const std::filesystem::path& folder) const {
    if (replicas.rank() > 0) return;
    hs::detail::write_file(folder / "predictions.jsonl", lines_);
    hs::detail::write_file(folder / "predictions.csv", table_);
    say("Wrote " + (folder / "predictions.jsonl").string() + " and predictions.csv");
  }

 private:
  /// A spreadsheet would run text that starts like a formula. A number is safe.
  static std::string as_cell(const std::string& text) {
    const std::string_view start = hs::detail::trim(text);
    const bool number = start.find_first_not_of("0123456789.", 1) == std::string_view::npos;
    return start.find_first_of(number ? "=@" : "=@+-") == 0 ? "'" + text : text;
  }

  std::string lines_, table_;
};

}  // namespace examples
