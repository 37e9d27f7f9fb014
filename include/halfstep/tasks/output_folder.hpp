#pragma once

#include <halfstep/io/checkpoint_folder.hpp>
#include <halfstep/io/json.hpp>
#include <halfstep/io/model_files.hpp>
#include <halfstep/io/staged_folder.hpp>
#include <halfstep/tasks/fine_tune_options.hpp>
#include <halfstep/tasks/folder_claim.hpp>
#include <halfstep/tasks/network.hpp>
#include <halfstep/tasks/prediction_files.hpp>
#include <halfstep/tasks/run_record.hpp>

namespace halfstep::detail::tasks {

/// The one owner of a run's output folder. It keeps other runs out, replaces files only when that is wanted, and
/// changes a model all at once. All ranks make one and call it alike; only the first touches the folder.
class OutputFolder {
 public:
  /// What the run means to do.
  struct Intent {
    bool saves_model = false;
    std::vector<std::filesystem::path> inputs{};
    std::vector<std::filesystem::path> prediction_inputs{};
  };

  /// Throws if the run would replace what it must not.
  OutputFolder(const FineTuneOptions& options, Intent intent, Replicas replicas, Log log)
      : options_(options), intent_(std::move(intent)), replicas_(std::move(replicas)), log_(std::move(log)) {
    const Json state = decided_by_first([&] {
      claim_.emplace(options.output.empty() ? FolderClaim::of_new_run(options.runs_folder)
                                            : FolderClaim(options.output));
      path_ = claim_->path();
      for (const auto& folder : {path_, path_ / new_run}) clear_up(folder);
      protect_inputs();
      if (intent_.saves_model) {
        choose_start();
      } else {
        require_may_replace(present(prediction_names));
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
  std::filesystem::path path() const { return replaces_ ? path_ / new_run : path_; }
  std::filesystem::path checkpoints() const { return path() / checkpoints_name; }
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
      write_file(staged->path() / record_name, record.text());
      for (const std::string& name : model_files(staged->folder())) staged->drop(name);
      for (const char* name : prediction_names) staged->drop(name);
      if (takes_over) take_over(*staged);
      staged->commit();
      return Json();
    });
    if (takes_over) replaces_ = false;
    log_("Saved the model in " + path().string());
  }

  /// Whether the predictions of a finished run are there already.
  bool has_predictions() const {
    return decided_by_first([&] {
      const std::filesystem::path record = path_ / prediction_record_name;
      if (is_file(record) && read_json(record).value("inputs", Json()) == prediction_record()["inputs"]) return true;
      require_may_replace(present(prediction_names));
      return false;
    });
  }

  void save_predictions(const std::function<NamedFiles()>& make_files) const {
    decided_by_first([&] {
      StagedFolder staged(path());
      for (const char* name : prediction_names) staged.drop(name);
      for (const auto& [name, contents] : make_files()) write_file(staged.path() / name, contents);
      write_file(staged.path() / prediction_record_name, prediction_record().dump(2) + "\n");
      staged.commit();
      return Json();
    });
    log_("Wrote " + (path() / "predictions.jsonl").string() + " and predictions.csv");
  }

 private:
  static constexpr const char* new_run = "new-run";
  static constexpr const char* checkpoints_name = "checkpoints";
  static constexpr const char* record_name = "run.json";
  static constexpr const char* prediction_record_name = "prediction_run.json";
  static constexpr std::array prediction_names{"predictions.jsonl", "predictions.csv", "official.json",
                                               prediction_record_name};
  using Names = std::vector<std::string>;

  /// What `decide` returns on the first rank. If it throws, all ranks do.
  Json decided_by_first(const std::function<Json()>& decide) const {
    return Json::from_cbor(replicas_.gather(
        [&] { return replicas_.rank() == 0 ? Json::to_cbor(decide()) : std::vector<std::uint8_t>{}; }));
  }

  /// A run that was killed while it saved has left links in place of files, and perhaps empty folders of checkpoints.
  static void clear_up(const std::filesystem::path& folder) {
    if (is_folder(folder / StagedFolder::work_name)) const StagedFolder settles(folder);
    const CheckpointFolder checkpoints(folder / checkpoints_name);
    for (const Index step : checkpoints.steps()) ::rmdir(checkpoints.path_of(step).c_str());
  }

  Names present(std::span<const char* const> names) const {
    Names found;
    for (const char* name : names) {
      if (std::filesystem::exists(std::filesystem::symlink_status(path_ / name))) found.emplace_back(name);
    }
    return found;
  }

  static Names model_files(const std::filesystem::path& folder) {
    Names names = model_files_in(folder);
    if (is_file(folder / record_name)) names.emplace_back(record_name);
    if (is_file(folder / adapter_subfolder / adapter_settings)) names.emplace_back(adapter_subfolder);
    return names;
  }

  static Names log_files(const std::filesystem::path& folder) {
    Names names;
    for (const auto& entry : std::filesystem::directory_iterator(folder)) {
      const std::string name = entry.path().filename().string();
      if (name == "log.jsonl" || name == "report.html" || is_event_file(name)) names.push_back(name);
    }
    return names;
  }

  static std::vector<Index> checkpoint_steps(const std::filesystem::path& folder) {
    return CheckpointFolder(folder / checkpoints_name).steps();
  }

  /// All that is there of what this run writes or removes.
  Names at_stake() const {
    Names names = present(prediction_names);
    if (!intent_.saves_model) return names;
    for (const Names& more : {model_files(path_), log_files(path_), present(std::array{checkpoints_name, new_run})})
      names.insert(names.end(), more.begin(), more.end());
    return names;
  }

  void protect_inputs() const {
    const Names names = at_stake();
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

  void require_may_replace(const Names& names) const {
    require(names.empty() || options_.overwrite, path_.string(), " already holds ", quoted_list(names),
            "; give --overwrite to replace ", names.size() == 1 ? "it" : "them", ", or another --output");
  }

  void choose_start() {
    for (const bool in_subfolder : {true, false}) {
      replaces_ = in_subfolder;
      if (checkpoint_steps(path()).empty()) continue;
      resumes_ = options_.resume;
      require(options_.resume || options_.overwrite, checkpoints().string(),
              " holds checkpoints; give --resume to go on from them, or --overwrite to start again");
      if (!resumes_) break;
      version_ = recipe_version_in(CheckpointFolder(checkpoints()));
      return;
    }
    require(has_weights(path_) || present(std::array{"config.json"}).empty(), (path_ / "config.json").string(),
            " is no model's, and would be replaced; give another --output");
    // A run that ended before it had anything to keep has left only its log.
    Names names = at_stake();
    const Names logs = log_files(path_);
    const bool own_log = std::any_of(logs.begin(), logs.end(), is_event_file);
    std::erase_if(names, [&](const std::string& name) {
      if (name == checkpoints_name) return own_log && checkpoint_steps(path_).empty();
      return own_log && !has_weights(path_) && std::count(logs.begin(), logs.end(), name) > 0;
    });
    replaces_ = !names.empty();
    // Whether a model is this run's own, and finished, shows once the data has been read.
    if (!options_.resume || !has_weights(path_)) require_may_replace(names);
  }

  Json find_finished(const RunRecord::Settings& settings) const {
    if (!options_.resume || !has_weights(path_) || (resumes_ && replaces_)) return {};
    if (!is_file(path_ / record_name)) {
      // Format 1 has no record, and saved a model without a checkpoint only at the end of its run.
      const Names logs = log_files(path_);
      if (!resumes_ && !options_.overwrite && std::any_of(logs.begin(), logs.end(), is_event_file))
        return Json::object();
      if (!resumes_) require_may_replace(model_files(path_));
      return {};
    }
    Json record = read_json(path_ / record_name);
    const std::string difference = RunRecord::difference(record, settings);
    if (resumes_ && RunRecord::progress_in(record).steps < checkpoint_steps(path_)[0]) return {};
    if (difference.empty()) return record;
    require(resumes_ || options_.overwrite, path_.string(),
            " holds another run's model, and no checkpoint to go on from: ", difference,
            ". Give --overwrite to replace it, or another --output");
    return {};
  }

  /// The new run's log and checkpoints take the place of the old one's. They stay where they are until the commit.
  void take_over(StagedFolder& staged) const {
    using std::filesystem::copy_options;
    for (const std::string& name : log_files(path_)) staged.drop(name);
    staged.drop(checkpoints_name);
    staged.drop(new_run);
    if (!is_folder(path())) return;
    Names names = log_files(path());
    if (is_folder(checkpoints())) names.emplace_back(checkpoints_name);
    for (const std::string& name : names) {
      std::error_code no_links;
      std::filesystem::copy(path() / name, staged.path() / name,
                            copy_options::recursive | copy_options::create_hard_links, no_links);
      if (no_links)
        std::filesystem::copy(path() / name, staged.path() / name,
                              copy_options::recursive | copy_options::skip_existing);
    }
  }

  Json prediction_record() const {
    Json record = RunRecord::origin(options_);
    for (const std::filesystem::path& input : intent_.prediction_inputs)
      record["inputs"].push_back(printable(input.string()));
    record.emplace("inputs", Json::array());
    return record;
  }

  const FineTuneOptions& options_;
  Intent intent_;
  Replicas replicas_;
  Log log_;
  std::optional<FolderClaim> claim_;
  std::filesystem::path path_;
  bool replaces_ = false;
  bool resumes_ = false;
  RecipeVersion version_ = RecipeVersion::current;
};

}  // namespace halfstep::detail::tasks
