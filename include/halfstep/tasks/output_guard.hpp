#pragma once

#include <halfstep/io/staged_folder.hpp>
#include <halfstep/tasks/fine_tune_options.hpp>
#include <halfstep/tasks/run_files.hpp>

namespace halfstep::detail::tasks {

/// What a run means to do in its output folder.
struct OutputIntent {
  bool saves_model = false;
  bool predicts = false;
  std::vector<std::filesystem::path> inputs{};
  /// What it writes beside the files that every run does.
  FileNames further_files{};
  /// Its models are in subfolders, and whether its predictions are finished shows only at the end.
  bool has_folds = false;
};

/// Finds the files that a run would replace, and refuses those that must stay. It changes nothing.
class OutputGuard {
 public:
  OutputGuard(const std::filesystem::path& path, const FineTuneOptions& options, const OutputIntent& intent)
      : path_(path), options_(options), intent_(intent) {}

  bool saves_folds() const { return intent_.has_folds && options_.save; }

  /// All that is there of what this run writes or removes.
  FileNames at_stake() const {
    FileNames names = intent_.saves_model ? run_files(path_) : intent_.predicts ? prediction_files(path_) : FileNames{};
    append_present(path_, intent_.further_files, names);
    if (!intent_.saves_model && !saves_folds()) return names;
    if (saves_folds() || holds_cross_validation(path_)) {
      for (const std::string& name : fold_folders(path_)) names.push_back(name);
    }
    if (is_folder(path_ / new_run_subfolder)) names.emplace_back(new_run_subfolder);
    return names;
  }

  FileNames predictions_at_stake() const {
    FileNames names = prediction_files(path_);
    append_present(path_, intent_.further_files, names);
    for (const std::string& name : with_both_endings(held_out_stem)) std::erase(names, name);
    return names;
  }

  void protect_inputs() const {
    const FileNames names = at_stake();
    for (const std::filesystem::path& input : intent_.inputs) {
      std::error_code absent;
      for (auto part = std::filesystem::canonical(input, absent); part.has_relative_path(); part = part.parent_path()) {
        for (const std::string& name : names) {
          require(!std::filesystem::equivalent(part, path_ / name, absent), input.string(),
                  " is an input of this run, which would replace ", (path_ / name).string(), "; give another --output");
        }
      }
    }
  }

  /// Files that only have the names of ours.
  void protect_foreign_files() const {
    require(has_weights(path_) || !is_file(path_ / config_file_name), (path_ / config_file_name).string(),
            " is no model's, and would be replaced; give another --output");
    protect_subfolder();
  }

  void protect_subfolder() const {
    const std::filesystem::path subfolder = path_ / new_run_subfolder;
    FileNames ours = run_files(subfolder);
    for (const std::string& name : names_in(subfolder)) {
      if (is_fold_name(name)) ours.push_back(name);
    }
    for (const std::string& name : names_in(subfolder)) {
      const bool own = std::count(ours.begin(), ours.end(), name) > 0 || name == checkpoints_subfolder ||
                       name.ends_with(AtomicFile::temporary_suffix);
      require(own, (subfolder / name).string(), " is no run's, and would be removed; give another --output");
    }
  }

  void require_may_replace(const FileNames& names) const {
    require(names.empty() || options_.overwrite, path_.string(), " already holds ", quoted_list(names),
            "; give --overwrite to replace ", names.size() == 1 ? "it" : "them", ", or another --output");
  }

 private:
  const std::filesystem::path& path_;
  const FineTuneOptions& options_;
  const OutputIntent& intent_;
};

}  // namespace halfstep::detail::tasks
