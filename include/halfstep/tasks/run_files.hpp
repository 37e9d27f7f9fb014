#pragma once

#include <halfstep/io/checkpoint_folder.hpp>
#include <halfstep/io/json.hpp>
#include <halfstep/io/model_files.hpp>
#include <halfstep/tasks/network.hpp>

#include <fnmatch.h>

#include <functional>
#include <optional>

// Which of a folder's files are a run's. All others are the user's, and are left alone.
namespace halfstep::detail::tasks {

using FileNames = std::vector<std::string>;

inline constexpr const char* checkpoints_subfolder = "checkpoints";
/// Where a run that replaces another works, until its model is whole.
inline constexpr const char* new_run_subfolder = "new-run";
inline constexpr const char* run_record_name = "run.json";
inline constexpr const char* prediction_record_name = "prediction_run.json";
inline constexpr const char* held_out_stem = "valid_predictions";
inline constexpr const char* out_of_fold_stem = "out_of_fold";

/// `fold` counts from 0.
inline std::string fold_subfolder(Index fold) { return message("fold-", fold + 1); }

inline bool is_fold_name(const std::string& name) {
  constexpr std::string_view start = "fold-";
  return name.starts_with(start) && name.find_first_not_of("0123456789", start.size()) == std::string::npos;
}

inline FileNames with_both_endings(const std::string& stem) { return {stem + ".csv", stem + ".jsonl"}; }

inline void append_present(const std::filesystem::path& folder, const FileNames& more, FileNames& names) {
  for (const std::string& name : more) {
    if (is_file(folder / name) && std::count(names.begin(), names.end(), name) == 0) names.push_back(name);
  }
}

/// Whether it is the TensorBoard file of one of our runs.
inline bool is_event_file(const std::filesystem::path& path) {
  return path.filename().string().starts_with("events.out.tfevents.") && path.extension() == ".halfstep";
}

inline FileNames files_where(const std::filesystem::path& folder, bool (*wanted)(const std::string& name)) {
  FileNames names = names_in(folder);
  std::erase_if(names, std::not_fn(wanted));
  return names;
}

inline FileNames model_files(const std::filesystem::path& folder) {
  FileNames names = model_files_in(folder);
  if (is_file(folder / run_record_name)) {
    names.emplace_back(run_record_name);
    append_present(folder, with_both_endings(held_out_stem), names);
  }
  if (is_file(folder / adapter_subfolder / adapter_settings)) names.emplace_back(adapter_subfolder);
  return names;
}

/// Users have files with names such as submission.csv too, so those count only if the record lists them.
inline FileNames prediction_files(const std::filesystem::path& folder) {
  FileNames names = files_where(folder, [](const std::string& name) {
    return name == "predictions.jsonl" || name == "predictions.csv" || name == "official.json" ||
           name == "na_prob.json" || name == prediction_record_name;
  });
  if (!is_file(folder / prediction_record_name)) return names;
  const Json record = Json::parse(read_file(folder / prediction_record_name), nullptr, false);
  const Json listed = record.is_object() ? record.value("files", Json::array()) : Json::array();
  for (const char* name : {"submission.csv", "embeddings.npy", "out_of_fold.csv", "out_of_fold.jsonl", "report.html"}) {
    if (std::count(listed.begin(), listed.end(), Json(name)) > 0) append_present(folder, {name}, names);
  }
  return names;
}

inline FileNames log_files(const std::filesystem::path& folder) {
  return files_where(folder, [](const std::string& name) {
    return name == "log.jsonl" || name == "report.html" || is_event_file(name);
  });
}

inline bool has_own_log(const std::filesystem::path& folder) {
  const FileNames logs = log_files(folder);
  return std::any_of(logs.begin(), logs.end(), is_event_file);
}

/// With those that are damaged or incomplete.
inline FileNames checkpoint_files(const std::filesystem::path& folder) {
  FileNames names = files_where(folder / checkpoints_subfolder, [](const std::string& name) {
    return ::fnmatch("step-[0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9]*", name.c_str(), 0) == 0;
  });
  for (std::string& name : names) name.insert(0, message(checkpoints_subfolder, "/"));
  return names;
}

/// The newest first.
inline std::vector<Index> checkpoint_steps(const std::filesystem::path& folder) {
  return CheckpointFolder(folder / checkpoints_subfolder).steps();
}

struct StoredCheckpoints {
  CheckpointFolder folder;
  bool in_subfolder;  ///< They are those of a run that is replacing another.
};

/// The checkpoints that a run in `output` would resume from. Those of a run that is replacing another come first.
inline std::optional<StoredCheckpoints> find_checkpoints(const std::filesystem::path& output) {
  for (const bool in_subfolder : {true, false}) {
    CheckpointFolder folder((in_subfolder ? output / new_run_subfolder : output) / checkpoints_subfolder);
    if (!folder.steps().empty()) return StoredCheckpoints{.folder = std::move(folder), .in_subfolder = in_subfolder};
  }
  return std::nullopt;
}

/// All that a run which trains writes, or removes when it replaces another.
inline FileNames run_files(const std::filesystem::path& folder) {
  FileNames names;
  for (const FileNames& part :
       {model_files(folder), prediction_files(folder), log_files(folder), checkpoint_files(folder)})
    names.insert(names.end(), part.begin(), part.end());
  return names;
}

/// The subfolders in which a fold has left something.
inline FileNames fold_folders(const std::filesystem::path& folder) {
  FileNames names = files_where(folder, is_fold_name);
  std::erase_if(names, [&](const std::string& name) { return run_files(folder / name).empty(); });
  return names;
}

/// What is left of folds whose files have been replaced by none.
inline void remove_empty_folds(const std::filesystem::path& folder) {
  for (const std::string& name : files_where(folder, is_fold_name)) {
    ::rmdir((folder / name / checkpoints_subfolder).c_str());
    ::rmdir((folder / name).c_str());
  }
}

/// Whether a cross-validation has finished there. Otherwise its subfolders may be runs that the user has named so.
inline bool holds_cross_validation(const std::filesystem::path& folder) {
  const FileNames names = prediction_files(folder);
  return std::count(names.begin(), names.end(), with_both_endings(out_of_fold_stem)[0]) > 0;
}

/// A run that was killed while it saved has left links in place of files, and perhaps empty folders of checkpoints.
inline void clear_up_after_kill(const std::filesystem::path& folder) {
  if (is_folder(folder / StagedFolder::work_name)) const StagedFolder settles(folder);
  for (const std::string& name : checkpoint_files(folder)) ::rmdir((folder / name).c_str());
}

}  // namespace halfstep::detail::tasks
