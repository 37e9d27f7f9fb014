#pragma once

#include <halfstep/host/standard_error.hpp>
#include <halfstep/io/file.hpp>
#include <halfstep/io/json.hpp>
#include <halfstep/io/tensorboard.hpp>
#include <halfstep/train/run_log.hpp>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <fstream>
#include <map>

namespace halfstep {

struct detail::LogFiles {
  std::optional<GrowingFile> lines, events;
  bool broken = false;
};

HALFSTEP_FILES_INLINE void RunLog::on_start(const Progress& progress) {
  writes_ = progress.rank == 0;
  if (!writes_) return;
  start(progress.steps);
  seconds_ = progress.seconds;
  examples_ = progress.examples;
  skipped_ = progress.skipped_steps;
  warnings_ = 0;
  describe(progress);
}

HALFSTEP_FILES_INLINE void RunLog::on_report(const Progress& progress) {
  if (!writes_) return;
  const double rate = static_cast<double>(progress.examples - std::exchange(examples_, progress.examples)) /
                      (progress.seconds - std::exchange(seconds_, progress.seconds));
  for (const StepSummary& step : progress.recent) {
    record("train", step.step,
           {{"loss", step.loss},
            {"lr", step.lr},
            {"loss_scale", step.scale},
            {"gradient_norm", step.norm},
            {"skipped_steps", static_cast<double>(skipped_ += step.skipped ? 1 : 0)},
            {"examples_per_second", rate}});
  }
  describe(progress);
  flush();
}

HALFSTEP_FILES_INLINE void RunLog::on_evaluation(const Progress& progress) {
  if (!writes_) return;
  describe(progress);
  add(progress.steps, progress.metrics);
  write_report();
}

HALFSTEP_FILES_INLINE void RunLog::on_end(const Progress& progress) {
  describe(progress);
  write_report();
}

HALFSTEP_FILES_INLINE void RunLog::add(Index step, const Metrics& figures) {
  if (!writes_) return;
  if (!files_) start(step - 1);
  if (!figures.empty()) record("metrics", step, figures);
  flush();
}

HALFSTEP_FILES_INLINE void RunLog::set_predictions(std::span<const std::int32_t> predictions,
                                                   std::span<const std::int32_t> labels,
                                                   const std::vector<std::string>& names) {
  detail::require(predictions.size() == labels.size(), "set_predictions: ", predictions.size(), " predictions for ",
                  labels.size(), " labels");
  std::map<std::pair<std::int32_t, std::int32_t>, double> mistakes;
  std::map<std::int32_t, double> totals;
  for (std::size_t i = 0; i < labels.size(); ++i) {
    detail::require(predictions[i] >= 0 && std::max(predictions[i], labels[i]) < std::ssize(names),
                    "set_predictions: example ", i, " has a class without a name");
    ++totals[labels[i]];
    if (labels[i] >= 0 && predictions[i] != labels[i]) ++mistakes[{labels[i], predictions[i]}];
  }
  std::vector<std::pair<std::pair<std::int32_t, std::int32_t>, double>> worst(mistakes.begin(), mistakes.end());
  std::stable_sort(worst.begin(), worst.end(), [](const auto& a, const auto& b) { return a.second > b.second; });
  worst.resize(std::min<std::size_t>(worst.size(), 15));
  report_.confusions = {{"class", "taken for", "examples", "share of the class"}};
  for (const auto& [pair, count] : worst)
    report_.confusions.push_back({names[pair.first], names[pair.second], detail::printed("%.0f", count),
                                  detail::printed("%.0f%%", 100 * count / totals[pair.first])});
}

HALFSTEP_FILES_INLINE void RunLog::write_report(const std::string& error) {
  if (!writes_) return;
  report_.error = error;
  detail::create_folders(folder_);
  detail::write_file(folder_ / "report.html", report_.page());
}

HALFSTEP_FILES_INLINE double RunLog::now() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

HALFSTEP_FILES_INLINE std::string RunLog::quoted(const std::string& text) {
  return detail::Json(text).dump(-1, ' ', false, detail::Json::error_handler_t::replace);
}

HALFSTEP_FILES_INLINE void RunLog::start_events(Index last_step) {
  auto stamp = static_cast<Index>(now());
  for (const auto& entry : std::filesystem::directory_iterator(folder_)) {
    const std::string name = entry.path().filename().string();
    if (!name.starts_with(event_prefix) || !name.ends_with(event_suffix)) continue;
    stamp = std::max<Index>(stamp, std::strtoul(&name[event_prefix.size()], nullptr, 10) + 1);
    if (last_step == 0) std::filesystem::remove(entry);
  }
  files_->events.emplace(folder_ / detail::message(event_prefix, stamp, event_suffix));
  unwritten_events_ = detail::EventWriter::header(now(), last_step + 1);
}

[[gnu::cold]] HALFSTEP_FILES_INLINE void RunLog::start(Index last_step) {
  detail::reserve_standard_error();
  detail::create_folders(folder_);
  files_ = std::make_shared<detail::LogFiles>();
  start_events(last_step);
  report_.curves.clear();
  report_.warnings.clear();
  std::ifstream earlier(folder_ / "log.jsonl");
  std::uintmax_t kept = 0;
  // A killed run may have left half a line.
  for (std::string line; last_step > 0 && std::getline(earlier, line) && !earlier.eof() && replay(line, last_step);)
    kept += line.size() + 1;
  files_->lines.emplace(folder_ / "log.jsonl", kept);
  flush();
}

[[gnu::cold]] HALFSTEP_FILES_INLINE bool RunLog::replay(const std::string& text, Index last_step) {
  try {
    const detail::Json line = detail::parse_json(text, "");
    const Index step = line.at("step");
    if (step > last_step) return false;
    if (line.contains("warning")) {
      report_.warnings.push_back(line["warning"]);
      return true;
    }
    const bool evaluation = line.contains("metrics");
    for (const auto& [name, value] : (evaluation ? line["metrics"] : line).items()) {
      if (value.is_number() && (evaluation || (name != "step" && name != "time")))
        report_.curve((evaluation ? "metrics/" : "train/") + name).add(step, value.get<double>());
    }
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

HALFSTEP_FILES_INLINE void RunLog::record(std::string_view group, Index step, const Metrics& figures) {
  const double time = now();
  const auto append = [&](auto number) {
    char digits[32];
    unwritten_lines_.append(digits, std::to_chars(digits, digits + sizeof digits, number).ptr);
  };
  const bool nested = group != "train";
  unwritten_lines_ += "{\"step\":";
  append(step);
  unwritten_lines_ += ",\"time\":";
  append(std::round(time * 1000) / 1000);
  unwritten_lines_ += nested ? ",\"metrics\":{" : ",";
  detail::EventWriter event(time, step);
  for (const auto& [name, value] : figures) {
    unwritten_lines_ += (nested ? quoted(name) : '"' + name + '"') + ':';
    if (detail::math::is_finite(value)) {
      append(value);
    } else {
      unwritten_lines_ += "null";
    }
    unwritten_lines_ += ',';
    const std::string tag = std::string(group) + '/' + name;
    event.add_scalar(tag, value);
    report_.curve(tag).add(step, value);
  }
  unwritten_lines_.back() = '}';
  unwritten_lines_ += nested ? "}\n" : "\n";
  event.append_to(unwritten_events_);
}

HALFSTEP_FILES_INLINE void RunLog::describe(const Progress& p) {
  report_.status = detail::message(p.stopped ? "Stopped after step " : "Step ", p.steps, " of ", p.total_steps,
                                   ", in epoch ", p.epoch, " of ", p.epochs, ". ", p.examples, " examples in ",
                                   detail::printed("%.1f", p.seconds), " s.");
  for (; warnings_ < p.warnings.size(); ++warnings_) {
    if (std::count(report_.warnings.begin(), report_.warnings.end(), p.warnings[warnings_]) > 0) continue;
    unwritten_lines_ += detail::message("{\"step\":", p.steps, ",\"warning\":", quoted(p.warnings[warnings_]), "}\n");
    report_.warnings.push_back(p.warnings[warnings_]);
  }
}

HALFSTEP_FILES_INLINE void RunLog::flush() {
  const std::string lines = std::exchange(unwritten_lines_, {}), events = std::exchange(unwritten_events_, {});
  // A write that failed may have left part of a record, after which readers would make nothing of further ones.
  if (std::exchange(files_->broken, true)) return;
  files_->lines->write(lines);
  files_->events->write(events);
  files_->broken = false;
}

}  // namespace halfstep
