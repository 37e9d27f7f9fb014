#pragma once

#include <halfstep/io/json.hpp>
#include <halfstep/tasks/precision_choice.hpp>
#include <halfstep/tasks/run_files.hpp>

namespace halfstep::detail::tasks {

/// From the newest checkpoint of the run in `output`, or else from the record of a finished one. Empty without either.
inline std::string stored_precision(const std::filesystem::path& output) {
  std::vector<std::pair<std::filesystem::path, const char*>> places;
  if (const std::optional<StoredCheckpoints> stored = find_checkpoints(output)) {
    for (const Index step : stored->folder.steps())
      places.emplace_back(stored->folder.path_of(step) / state_file, "circumstances");
  }
  places.emplace_back(output / run_record_name, "settings");
  for (const auto& [file, section] : places) {
    try {
      std::string names = read_json(file).at(section).at("precision").get<std::string>();
      // Layers that are kept in fp32 add that name to the model's own.
      if (names.starts_with("fp32 and ")) names.erase(0, std::size("fp32 and ") - 1);
      return names.substr(0, names.find(' '));
    } catch (const std::exception&) {
      continue;  // Resuming reports what is damaged.
    }
  }
  return "";
}

HALFSTEP_TASKS_INLINE std::string resumed_precision_or(const std::string& fastest, const FineTuneOptions& options,
                                                       const Replicas& replicas) {
  const std::vector<char> name = replicas.gather([&] {
    if (replicas.rank() > 0) return std::vector<char>{};
    const std::filesystem::path run = options.folds > 0 ? options.output / fold_subfolder(0) : options.output;
    const std::string stored = options.resume && !options.output.empty() ? stored_precision(run) : "";
    const std::string& chosen = stored.empty() ? fastest : stored;
    return std::vector<char>(chosen.begin(), chosen.end());
  });
  return {name.begin(), name.end()};
}

}  // namespace halfstep::detail::tasks
