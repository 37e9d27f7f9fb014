#pragma once

#include <halfstep/io/checkpoint_folder.hpp>
#include <halfstep/io/json.hpp>
#include <halfstep/io/strings.hpp>
#include <halfstep/tasks/fine_tune_options.hpp>
#include <halfstep/tasks/recipe_version.hpp>
#include <halfstep/version.hpp>

namespace halfstep::detail::tasks {

/// Among a checkpoint's settings. Those of the first recipe lack it.
inline constexpr const char* recipe_setting = "the recipe";

/// All of a run's checkpoints have the same, so the state of any will do, even if its tensors are damaged.
inline RecipeVersion recipe_version_in(const CheckpointFolder& checkpoints) {
  for (const Index step : checkpoints.steps()) {
    try {
      verify_checkpoint(checkpoints.path_of(step), state_file);
    } catch (const Error&) {
      continue;  // Resuming reports it.
    }
    const Json state = read_json(checkpoints.path_of(step) / state_file);
    return state.at("settings").contains(recipe_setting) ? RecipeVersion::second : RecipeVersion::first;
  }
  return RecipeVersion::current;
}

/// run.json: what made a model, and how far it got.
class RunRecord {
 public:
  using Settings = std::map<std::string, std::string>;

  RunRecord(const FineTuneOptions& options, const Settings& settings, const Progress& progress)
      : json_(origin(options)) {
    json_["settings"] = as_json(settings);
    json_["finished"] = !progress.stopped;
    json_["progress"] = Json::object();
    visit_progress(progress, [&](const char* name, const auto& field) { json_["progress"][name] = field; });
  }

  std::string text() const { return json_.dump(2) + "\n"; }

  /// The version and the command.
  static Json origin(const FineTuneOptions& options) {
    Json json{{"halfstep_version",
               message(HALFSTEP_VERSION_MAJOR, ".", HALFSTEP_VERSION_MINOR, ".", HALFSTEP_VERSION_PATCH)}};
    for (const std::string& word : options.command) json["command"].push_back(printable(word));
    return json;
  }

  static Progress progress_in(const Json& record) {
    Progress progress;
    const Json stored = record.value("progress", Json::object());
    visit_progress(progress, [&](const char* name, auto& field) {
      if (stored.contains(name) && !stored[name].is_null()) stored[name].get_to(field);
    });
    return progress;
  }

  static bool is_finished(const Json& record) { return record.value("finished", Json()) == true; }

  /// Why a stored record is not that of a finished run with these settings; empty if it is. One that has a checkpoint
  /// may be given another length or precision, which changes nothing unless it leaves steps to take.
  static std::string difference(const Json& record, const Settings& settings, bool has_checkpoint) {
    if (record.empty()) return "no record says whether it is this run's, finished";
    if (!is_finished(record)) return "its run was stopped";
    const Json then = record.value("settings", Json::object());
    Json now = as_json(settings);
    if (has_checkpoint && std::stoll(settings.at("steps")) <= progress_in(record).steps) {
      for (const char* name : {"steps", "precision", "patience"}) now[name] = then.value(name, "absent");
    }
    for (const Json* side : {&then, &std::as_const(now)}) {
      for (const auto& setting : side->items()) {
        const std::string before = then.value(setting.key(), "absent");
        const std::string after = now.value(setting.key(), "absent");
        if (before != after) return message(setting.key(), " was ", before, ", and is now ", after);
      }
    }
    return "";
  }

 private:
  static Json as_json(const Settings& settings) {
    Json json = Json::object();
    for (const auto& [name, value] : settings) json[printable(name)] = printable(value);
    return json;
  }

  static void visit_progress(auto& progress, const auto& visit) {
    visit("steps", progress.steps);
    visit("skipped_steps", progress.skipped_steps);
    visit("examples", progress.examples);
    visit("train_loss", progress.epoch_loss);
    visit("seconds", progress.seconds);
    visit("waiting_seconds", progress.waiting_seconds);
    visit("micro_batch", progress.plan.micro_batch);
    visit("recompute", progress.plan.recompute);
    visit("warnings", progress.warnings);
  }

  Json json_;
};

}  // namespace halfstep::detail::tasks
