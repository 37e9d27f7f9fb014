#pragma once

#include <halfstep/tasks/encoding_choice.hpp>
#include <halfstep/tasks/run_files.hpp>
#include <halfstep/tasks/run_record.hpp>

namespace halfstep {

HALFSTEP_TASKS_INLINE std::string choose_encoding(const FineTuneOptions& options) {
  using namespace detail::tasks;
  if (!options.resume || options.output.empty()) return "";
  const std::optional<StoredCheckpoints> stored = find_checkpoints(options.output);
  if (!stored || recipe_version_in(stored->folder) != RecipeVersion::first) return "";
  // The checkpoint has a checksum of the texts, so a wrong choice among these cannot go unnoticed.
  return "UTF-8|WINDOWS-1252|UTF-32LE|UTF-32BE|UTF-16LE";
}

}  // namespace halfstep
