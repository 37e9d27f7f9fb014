#pragma once

#include <halfstep/io/strings.hpp>
#include <halfstep/tasks/report_json.hpp>
#include <halfstep/tasks/results.hpp>

#include <cmath>
#include <iomanip>

namespace halfstep {
namespace detail::tasks {

inline void add_metrics(ReportJson& object, const Metrics& metrics) {
  for (const auto& [name, value] : metrics) {
    if (!std::isnan(value)) object[name] = value;
  }
}

inline ReportJson metrics_json(Index examples, const Metrics& metrics) {
  ReportJson entry{{"examples", examples}};
  add_metrics(entry, metrics);
  return entry;
}

inline ReportJson plan_columns(const MemoryPlan& plan) {
  return {{"weights", in_mib(plan.weights)},
          {"gradients", in_mib(plan.gradients)},
          {"optimizer_state", in_mib(plan.optimizer_state)},
          {"activations", in_mib(plan.activations)},
          {"workspace", in_mib(plan.workspace)},
          {"allowance", in_mib(plan.allowance)},
          {"total", in_mib(plan.total())},
          {"micro_batch", plan.micro_batch},
          {"recompute", plan.recompute},
          {"fits", plan.fits()}};
}

inline const MemoryPlan& plan_in(const PlanTable& table, const std::string& precision) {
  for (const auto& [name, plan] : table.plans) {
    if (name == precision) return plan;
  }
  fail("PlanTable: there is no plan in ", precision);
}

}  // namespace detail::tasks

HALFSTEP_TASKS_INLINE double Evaluation::operator[](const std::string& metric) const {
  std::vector<std::string> names;
  for (const auto& [name, value] : metrics) {
    if (name == metric) return value;
    names.push_back(name);
  }
  detail::fail("this evaluation has no '", metric, "'", names.empty() ? "" : ", only ", detail::quoted_list(names));
}

HALFSTEP_TASKS_INLINE std::string RunResult::json() const {
  using namespace detail::tasks;
  const bool trained = progress.steps > 0;
  ReportJson line{{"device", device},
                  {"precision", precision},
                  {"ranks", ranks},
                  {"train_examples", train_examples},
                  {"valid_examples", evaluation.examples},
                  {"steps", progress.steps},
                  {"skipped_steps", progress.skipped_steps},
                  {"train_loss", nullptr},
                  {"examples_per_second", nullptr},
                  {"peak_mib", peak_mib}};
  if (trained) {
    line["train_loss"] = rounded(progress.epoch_loss, 7);
    line["examples_per_second"] = rounded(progress.examples_per_second(), 4);
    line["planned_mib"] = planned_mib;
    line["micro_batch"] = progress.plan.micro_batch;
    line["recompute"] = progress.plan.recompute;
    line["input_wait"] = rounded(progress.waiting_seconds / progress.seconds, 2);
  }
  add_metrics(line, evaluation.metrics);
  if (!progress.warnings.empty()) line["warnings"] = progress.warnings;
  for (const auto& [name, count] : counts) line[name] = count;
  if (!output.empty()) line["output"] = output.string();
  for (const auto& [name, group] : evaluation.groups)
    line["groups"][name] = metrics_json(group.examples, group.metrics);
  for (const Evaluation& fold : folds) line["folds"].push_back(metrics_json(fold.examples, fold.metrics));
  constexpr std::size_t most_classes = 1000;
  if (evaluation.classes.size() <= most_classes) {
    for (const auto& [name, own] : evaluation.classes) line["classes"][name] = metrics_json(own.examples, own.metrics);
  }
  return one_line(line);
}

HALFSTEP_TASKS_INLINE std::string PlanTable::text(const std::string& precision) const {
  using namespace detail::tasks;
  const auto width_of = [](const std::string& column) { return std::max(static_cast<int>(column.size()), 6) + 2; };
  const MemoryPlan& chosen = plan_in(*this, precision);
  std::ostringstream table;
  table << "MiB      ";
  const ReportJson header = plan_columns(chosen);
  for (const auto& column : header.items()) table << std::setw(width_of(column.key())) << column.key();
  for (const auto& [name, plan] : plans) {
    table << '\n' << std::left << std::setw(9) << name << std::right;
    const ReportJson columns = plan_columns(plan);
    for (const auto& [column, value] : columns.items()) {
      const std::string cell = value.is_boolean() ? (value.get<bool>() ? "yes" : "no") : value.dump();
      table << std::setw(width_of(column)) << cell;
    }
  }
  if (chosen.refusal.empty()) return detail::message(table.str(), "\nThe limit is ", chosen.limit >> 20, " MiB.");
  return detail::message(table.str(), "\nIn ", precision, ", ", chosen.refusal);
}

HALFSTEP_TASKS_INLINE std::string PlanTable::json(const std::string& precision) const {
  using namespace detail::tasks;
  const MemoryPlan& chosen = plan_in(*this, precision);
  ReportJson line{{"device", device},
                  {"precision", precision},
                  {"planned_mib", detail::in_mib(chosen.total())},
                  {"limit_mib", chosen.limit >> 20}};
  for (const auto& [name, plan] : plans) line["plans"][name] = plan_columns(plan);
  return one_line(line);
}

}  // namespace halfstep
