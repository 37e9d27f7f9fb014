#pragma once

#include <halfstep/io/checkpoint_folder.hpp>
#include <halfstep/io/strings.hpp>
#include <halfstep/train/checkpoints.hpp>
#include <halfstep/train/parameter_checkpoint.hpp>

#include <algorithm>

namespace halfstep::detail {

/// A line for each name whose text differs.
HALFSTEP_FILES_INLINE std::vector<std::string> differences(std::map<std::string, std::string> then,
                                                           std::map<std::string, std::string> now) {
  for (const auto& entry : then) now.try_emplace(entry.first, "absent");
  std::vector<std::string> lines;
  for (const auto& [name, text] : now) {
    if (const std::string& before = then.try_emplace(name, "absent").first->second; before != text)
      lines.push_back(message(name, " was ", before, ", and is now ", text));
  }
  return lines;
}

/// The library may have gained a setting since, and a callback may have come or gone.
HALFSTEP_FILES_INLINE std::vector<std::string> conflicts(std::map<std::string, std::string> then,
                                                         std::map<std::string, std::string> now) {
  std::erase_if(then,
                [&](const auto& entry) { return entry.first.starts_with("callbacks.") && !now.contains(entry.first); });
  for (const char* part : {"trainer.", "optimizer.", "scaler.", "callbacks.", "parts.", "context."})
    std::erase_if(now, [&](const auto& entry) { return entry.first.starts_with(part) && !then.contains(entry.first); });
  return differences(std::move(then), std::move(now));
}

}  // namespace halfstep::detail

namespace halfstep {

HALFSTEP_FILES_INLINE Checkpoints::Checkpoints(const detail::ParameterList& parameters,
                                               const std::filesystem::path& folder, const CheckpointOptions& options)
    : WeightKeeper{"Checkpoints", parameters},
      folder_(std::make_shared<detail::CheckpointFolder>(folder)),
      options_(options) {
  detail::require(options.every >= 0 && options.every_seconds > 0 && options.keep > 0,
                  "Checkpoints: `every` must not be negative, and every_seconds and keep must be positive");
  detail::require(options.resume || folder_->steps().empty(), folder.string(),
                  " holds checkpoints; resume from them, or remove it");
  for (const auto& parameter : parameters) {
    if (parameter.initialized() && parameter.state->runtime().options.replicas.rank() == 0) folder_->reserve();
  }
  if (options.best) record_.emplace("Checkpoints", *options.best, 0);
}

HALFSTEP_FILES_INLINE void Checkpoints::on_evaluation(const Progress& progress) {
  improved_ = record_ && record_->improved_by(record_->value_in(progress));
}

HALFSTEP_FILES_INLINE bool Checkpoints::is_due(const Progress& progress, bool last) {
  if (progress.steps == step_) {  // The run was resumed from a checkpoint that preceded this step's evaluation.
    if (std::exchange(improved_, false)) best_step_ = step_;
    return false;
  }
  if (progress.stopped || improved_) return true;
  if (options_.every > 0) return last || progress.steps % options_.every == 0;
  // A short run that nobody asked to save leaves nothing behind.
  return last ? has_tried_ : since_attempt_.seconds() >= options_.every_seconds;
}

[[gnu::cold]] HALFSTEP_FILES_INLINE void Checkpoints::keep(Index step, detail::Runtime& runtime,
                                                           const detail::VisitState& run) {
  runtime.refuse_while_planning("save a checkpoint");
  has_tried_ = true;
  since_attempt_.restart();
  const Index earlier_best = best_step_;
  if (std::exchange(improved_, false)) best_step_ = step;
  try {
    write(step, runtime, run);
  } catch (...) {
    best_step_ = earlier_best;  // That checkpoint is still the best one on the disk.
    throw;
  }
  step_ = step;
  since_attempt_.restart();
}

[[gnu::cold]] HALFSTEP_FILES_INLINE void Checkpoints::write(Index step, detail::Runtime& runtime,
                                                            const detail::VisitState& run) {
  const detail::StateContents contents = contents_of(runtime, run);
  runtime.options.replicas.on_first([&] {
    const std::vector<Index> earlier = folder_->steps();
    if (!earlier.empty() && earlier[0] > step)
      detail::fail(folder_->path_of(earlier[0]).string(), " is later than step ", step, ", so it is another run's");
    folder_->add(step, contents);
    for (std::size_t i = options_.keep - 1; i < earlier.size(); ++i) {
      if (earlier[i] != best_step_) folder_->remove(earlier[i]);
    }
  });
}

[[gnu::cold]] HALFSTEP_FILES_INLINE bool Checkpoints::resume(detail::Runtime& runtime, const detail::VisitState& run) {
  since_attempt_.restart();
  improved_ = false;
  const Replicas& replicas = runtime.options.replicas;
  std::vector<std::string> faults;
  // The damaged ones, then the newest that is sound.
  const std::vector<Index> steps =
      replicas.gather([&] { return replicas.rank() == 0 ? find_sound(faults) : std::vector<Index>{}; });
  if (steps.empty()) return false;
  const std::filesystem::path path = folder_->path_of(steps.back());
  detail::require(replicas.rank() == 0 || std::filesystem::exists(path), "rank ", replicas.rank(), " cannot see ",
                  path.string(), "; to resume, every rank needs that folder");
  detail::StateContents stored = detail::read_checkpoint(path);
  const detail::StateContents own = contents_of(runtime, run);
  refuse_other_settings(path, detail::conflicts(stored.settings, own.settings));
  for (std::size_t i = 0; i < faults.size(); ++i) {
    runtime.warn("damaged" + std::to_string(i),
                 detail::message("the checkpoint of step ", steps[i], " is damaged: ", faults[i], ". It is now ",
                                 folder_->set_aside(steps[i]).string(), "."));
  }
  visit(detail::Access::make<State>(stored, true), runtime, run);
  step_ = steps.back();
  has_tried_ = true;
  runtime.log(detail::message("Resuming after step ", step_, ", from ", path.string()));
  for (const std::string& change : detail::differences(stored.circumstances, own.circumstances))
    runtime.log("Changed since the checkpoint: " + change);
  return true;
}

HALFSTEP_FILES_INLINE std::vector<Index> Checkpoints::find_sound(std::vector<std::string>& faults) {
  folder_->reserve();
  std::vector<Index> steps;
  for (const Index step : folder_->steps()) {
    detail::require_permission(folder_->path_of(steps.emplace_back(step)));
    try {
      detail::verify_checkpoint(folder_->path_of(step));
      return steps;
    } catch (const Error& error) {
      faults.emplace_back(error.what());
    }
  }
  detail::require(faults.empty(), "every checkpoint is damaged: ", detail::joined(faults, "; "));
  return steps;
}

HALFSTEP_FILES_INLINE void Checkpoints::refuse_other_settings(const std::filesystem::path& path,
                                                              std::vector<std::string> lines) {
  constexpr std::size_t shown = 8;
  if (lines.empty()) return;
  // One change, such as of the rate, may show in every tensor.
  std::stable_partition(lines.begin(), lines.end(), [](const std::string& line) {
    return !line.starts_with("model.") && line.find(".tensors.") == std::string::npos;
  });
  if (const std::size_t all = lines.size(); all > shown) {
    lines.resize(shown);
    lines.push_back(detail::message("and ", all - shown, " more"));
  }
  detail::fail("cannot resume from ", path.string(), ", because this run differs:\n  ", detail::joined(lines, "\n  "));
}

HALFSTEP_FILES_INLINE detail::StateContents Checkpoints::contents_of(detail::Runtime& runtime,
                                                                     const detail::VisitState& run) {
  detail::StateContents contents;
  visit(detail::Access::make<State>(contents, false), runtime, run);
  return contents;
}

HALFSTEP_FILES_INLINE void Checkpoints::visit(const State& state, detail::Runtime& runtime,
                                              const detail::VisitState& run) {
  for (const auto& [name, text] : options_.settings) state.setting(name, text);
  state.setting("context.seed", runtime.options.seed);
  const std::string device = runtime.description();
  detail::StateOf{state}.circumstance("device",
                                      device.starts_with("cpu") ? device.substr(0, device.rfind(',')) : device);
  if (const int ranks = runtime.options.replicas.size(); ranks > 1) detail::StateOf{state}.circumstance("ranks", ranks);
  state("context.step", runtime.random.step);
  if (state.restoring()) runtime.random = {runtime.random.step};
  state("best.step", best_step_);
  if (record_) state("best.value." + options_.best->metric, record_->best);
  for (const detail::NamedParameter& parameter : kept_parameters) detail::visit_parameter(state, parameter);
  std::vector<std::string> precisions = detail::precisions_of(kept_parameters);
  std::sort(precisions.begin(), precisions.end());
  detail::StateOf{state}.circumstance("precision", detail::joined(precisions, " and "));
  run(state);
}

}  // namespace halfstep
