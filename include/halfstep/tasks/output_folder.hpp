#pragma once

#include <halfstep/io/json.hpp>
#include <halfstep/io/staged_folder.hpp>
#include <halfstep/tasks/fine_tune_options.hpp>
#include <halfstep/tasks/folder_claim.hpp>
#include <halfstep/tasks/output_guard.hpp>
#include <halfstep/tasks/run_files.hpp>
#include <halfstep/tasks/run_record.hpp>

namespace halfstep::detail::tasks {

/// The one owner of a run's output folder. It keeps other runs out, replaces files only when that is wanted, and
/// changes a model all at once. All ranks make one and call it alike; only the first touches the folder.
class OutputFolder {
 public:
  /// Throws if the run would replace what it must not.
  OutputFolder(const FineTuneOptions& options, OutputIntent intent, Replicas replicas, Log log)
      : options_(options), intent_(std::move(intent)), replicas_(std::move(replicas)), log_(std::move(log)) {
    const Json state = decided_by_first([&] {
      claim_.emplace(options.output.empty() ? FolderClaim::of_new_run(options.runs_folder)
                                            : FolderClaim(options.output));
      path_ = claim_->path();
      for (const auto& folder : {path_, path_ / new_run_subfolder}) clear_up_after_kill(folder);
      guard().protect_inputs();
      if (intent_.saves_model) {
        choose_start();
      } else if (intent_.has_folds) {
        choose_start_of_folds();
      } else {
        guard().require_may_replace(guard().at_stake());
      }
      return Json{std::vector(path_.native().begin(), path_.native().end()), replaces_, resumes_, version_};
    });
    const auto name = state[0].get<std::vector<char>>();
    path_ = std::string(name.begin(), name.end());
    replaces_ = state[1];
    resumes_ = state[2];
    version_ = state[3];
  }

  /// Where the run's files are. One that replaces another works in a subfolder until its model is whole.
  std::filesystem::path path() const { return replaces_ ? path_ / new_run_subfolder : path_; }
  std::filesystem::path checkpoints() const { return path() / checkpoints_subfolder; }
  bool resumes() const { return resumes_; }
  RecipeVersion version() const { return version_; }

  /// How the run ended, if it is to be resumed but has finished. `settings` are all that shapes its model.
  std::optional<Progress> finished_before(const RunRecord::Settings& settings) {
    const Json record = decided_by_first([&] { return find_finished(settings); });
    if (record.is_null()) return std::nullopt;
    replaces_ = false;
    log_("The run in " + path_.string() + " is finished, so it is left as it is.");
    return RunRecord::progress_in(record);
  }

  /// Just before training. The model's room is set aside, so that neither a full disk nor checkpoints can cost it.
  void begin(Index model_bytes) {
    if (options_.resume && !resumes_)
      log_("There is no checkpoint in " + checkpoints().string() + " yet, so the run starts from the beginning.");
    if (replaces_) log_(path_.string() + " keeps its files until the run in " + path().string() + " has finished.");
    decided_by_first([&] {
      claim_->set_aside(model_bytes);
      if (replaces_ && !resumes_) std::filesystem::remove_all(path());
      create_folders(path());
      return Json();
    });
  }

  /// Just before the first fold.
  void begin_folds() const {
    if (!replaces_) return;
    log_(path_.string() + " keeps its files until the run in " + path().string() + " has finished.");
    decided_by_first([&] {
      if (!options_.resume) std::filesystem::remove_all(path());
      return Json();
    });
  }

  /// `write(folder)` runs on all ranks. Nothing of an earlier model stays, its predictions included. But one that is
  /// not final replaces no other run's.
  void save_model(const std::function<void(const std::filesystem::path&)>& write, const RunRecord& record,
                  bool is_final) {
    const bool takes_over = replaces_ && is_final;
    std::optional<StagedFolder> staged;
    decided_by_first([&] {
      claim_->release_room();
      staged.emplace(takes_over ? path_ : path());
      return Json();
    });
    write(staged ? staged->path() : std::filesystem::path());
    decided_by_first([&] {
      write_file(staged->path() / run_record_name, record.text());
      for (const std::string& name : model_files(staged->folder())) staged->drop(name);
      for (const std::string& name : prediction_files(staged->folder())) staged->drop(name);
      if (takes_over) take_over(*staged);
      staged->commit();
      if (takes_over) remove_empty_folds(path_);
      return Json();
    });
    if (takes_over) replaces_ = false;
    log_("Saved the model in " + path().string());
  }

  /// Whether a finished run's model is there. Going on with that run must not cost it, if it is stopped again.
  bool holds_finished_model() const {
    return decided_by_first([&] { return !replaces_ && RunRecord::is_finished(stored_record()); });
  }

  /// Whether a finished run has made these predictions already. Throws if it has made others that must stay.
  bool has_predictions(const std::string& signature) const {
    if (replaces_) return false;
    return decided_by_first([&] {
      const std::filesystem::path record = path_ / prediction_record_name;
      if (is_file(record) && read_json(record).value("examples", Json()) == signature) return true;
      guard().require_may_replace(guard().predictions_at_stake());
      return false;
    });
  }

  bool holds(const std::string& name) const {
    return decided_by_first([&] { return is_file(path() / name); });
  }

  /// Adds files, and removes none. `write(folder)` runs on all ranks.
  void add_files(const std::function<void(const std::filesystem::path&)>& write) const {
    save_files(path(), write, [](StagedFolder& /*staged*/, const FileNames& /*written*/) {});
  }

  /// `write(folder)` runs on all ranks. Folds that replace others take their place together with their predictions.
  void save_predictions(const std::function<void(const std::filesystem::path&)>& write, const std::string& signature) {
    const bool takes_over = replaces_ && intent_.has_folds;
    save_files(takes_over ? path_ : path(), write, [&](StagedFolder& staged, const FileNames& written) {
      for (const std::string& name : prediction_files(staged.folder())) staged.drop(name);
      if (takes_over) take_over(staged);
      Json record = RunRecord::origin(options_);
      record["examples"] = signature;
      record["files"] = written;
      write_file(staged.path() / prediction_record_name, record.dump(2) + "\n");
    });
    if (takes_over) replaces_ = false;
  }

 private:
  void save_files(const std::filesystem::path& folder, const std::function<void(const std::filesystem::path&)>& write,
                  const std::function<void(StagedFolder& staged, const FileNames& written)>& finish) const {
    std::optional<StagedFolder> staged;
    decided_by_first([&] {
      staged.emplace(folder);
      return Json();
    });
    write(staged ? staged->path() : std::filesystem::path());
    const FileNames names = decided_by_first([&] {
      const FileNames written = names_in(staged->path());
      finish(*staged, written);
      staged->commit();
      if (intent_.has_folds) remove_empty_folds(path_);
      return Json(written);
    });
    log_(message("Wrote ", joined(names, ", "), " in ", folder.string()));
  }

  /// What `decide` returns on the first rank. If it throws, all ranks do.
  Json decided_by_first(const std::function<Json()>& decide) const {
    const std::vector<char> bytes = replicas_.gather([&] {
      std::vector<char> own;
      if (replicas_.rank() == 0) Json::to_cbor(decide(), own);
      return own;
    });
    return Json::from_cbor(bytes);
  }

  OutputGuard guard() const { return {path_, options_, intent_}; }

  /// Each fold minds its own subfolder, but a late one must not be refused after the others have trained.
  void choose_start_of_folds() {
    require(!has_weights(path_) && !find_checkpoints(path_), path_.string(),
            " holds a run without folds; give another --output");
    if (guard().saves_folds()) guard().protect_subfolder();
    FileNames names = guard().at_stake();
    if (options_.resume) {
      replaces_ = !fold_folders(path_ / new_run_subfolder).empty();
      for (const FileNames& ours : {prediction_files(path_), fold_folders(path_), FileNames{new_run_subfolder}}) {
        for (const std::string& name : ours) std::erase(names, name);
      }
      return guard().require_may_replace(names);
    }
    require(names.empty() || options_.overwrite, path_.string(), " already holds ", quoted_list(names),
            "; give --resume to go on, --overwrite to start again, or another --output");
    replaces_ = guard().saves_folds() && !names.empty();
  }

  void choose_start() {
    guard().protect_foreign_files();
    if (const std::optional<StoredCheckpoints> stored = find_checkpoints(path_)) {
      replaces_ = stored->in_subfolder;
      resumes_ = options_.resume;
      require(options_.resume || options_.overwrite, checkpoints().string(),
              " holds checkpoints; give --resume to go on from them, or --overwrite to start again");
      if (resumes_) {
        version_ = recipe_version_in(stored->folder);
        return;
      }
    }
    FileNames names = guard().at_stake();
    // A run that ended before it had anything to keep has left only its log, and perhaps half a checkpoint.
    if (has_own_log(path_) && !has_weights(path_) && checkpoint_steps(path_).empty()) {
      for (const FileNames& remains : {log_files(path_), checkpoint_files(path_)}) {
        for (const std::string& name : remains) std::erase(names, name);
      }
    }
    replaces_ = !names.empty();
    // Whether a model is this run's own, and finished, shows once the data has been read.
    if (!options_.resume || !has_weights(path_)) guard().require_may_replace(names);
  }

  Json stored_record() const {
    return is_file(path_ / run_record_name) ? read_json(path_ / run_record_name) : Json::object();
  }

  Json find_finished(const RunRecord::Settings& settings) const {
    if (!options_.resume || !has_weights(path_) || (resumes_ && replaces_)) return {};
    Json record = stored_record();
    if (resumes_ && RunRecord::progress_in(record).steps < checkpoint_steps(path_)[0]) return {};
    const std::string difference = RunRecord::difference(record, settings, resumes_);
    if (difference.empty()) return record;
    require(resumes_ || options_.overwrite, path_.string(), " holds a model, but no checkpoint to go on from, and ",
            difference, ". Give --overwrite to replace it, or another --output");
    return {};
  }

  /// The new run's log, checkpoints or folds take the place of the old one's. They stay where they are until the
  /// commit.
  void take_over(StagedFolder& staged) const {
    using std::filesystem::copy_options;
    for (const std::string& name : guard().at_stake()) {
      // A fold's folder may hold files of the user's too.
      for (const std::string& own : is_fold_name(name) ? run_files(path_ / name) : FileNames{})
        staged.drop(message(name, "/", own));
      if (!is_fold_name(name)) staged.drop(name);
    }
    FileNames names = intent_.has_folds ? fold_folders(path()) : log_files(path());
    if (is_folder(checkpoints())) names.emplace_back(checkpoints_subfolder);
    for (const std::string& name : names) {
      const std::filesystem::path to = staged.path() / name;
      std::error_code no_links;
      std::filesystem::copy(path() / name, to, copy_options::recursive | copy_options::create_hard_links, no_links);
      if (no_links) std::filesystem::copy(path() / name, to, copy_options::recursive | copy_options::skip_existing);
    }
  }

  const FineTuneOptions& options_;
  OutputIntent intent_;
  Replicas replicas_;
  Log log_;
  std::optional<FolderClaim> claim_;
  std::filesystem::path path_;
  bool replaces_ = false;
  bool resumes_ = false;
  RecipeVersion version_ = RecipeVersion::current;
};

}  // namespace halfstep::detail::tasks
