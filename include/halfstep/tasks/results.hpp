#pragma once

#include <halfstep/train/progress.hpp>

#include <filesystem>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace halfstep {

/// How a model does on labelled examples. A metric that they leave undefined is left out.
struct Evaluation {
  struct Group {
    Index examples = 0;
    Metrics metrics{};
  };

  /// Those that were scored.
  Index examples = 0;
  Metrics metrics{};
  /// For each value of the group column, if the task has one.
  std::map<std::string, Group> groups{};
  /// Each class or type of entity that occurs or is predicted, with its precision, recall and f1.
  std::vector<std::pair<std::string, Group>> classes{};

  /// Throws if there is no such metric.
  HALFSTEP_TASKS_INLINE double operator[](const std::string& metric) const;
};

/// What a run did.
struct RunResult {
  std::string device{};
  std::string precision{};
  int ranks = 1;
  Index train_examples = 0;
  /// Where training ended. It has no steps if the run did not train.
  Progress progress{};
  /// Of the final weights, on the validation examples.
  Evaluation evaluation{};
  /// Such as "skipped_rows", or "valid_in_train" for validation examples that are copies of training ones.
  std::vector<std::pair<std::string, Index>> counts{};
  /// On the CPU, the process's peak resident memory; on a GPU, the memory reserved for tensors.
  Index peak_mib = 0;
  /// The plan's total, or what reading the data took if that was more.
  Index planned_mib = 0;
  /// Where the model or the predictions are; empty if nothing was saved.
  std::filesystem::path output{};
  /// Each fold's model on its own held-out examples. `evaluation` is then of all those examples together.
  std::vector<Evaluation> folds{};

  /// All of this as one line of JSON, as the programs print it.
  HALFSTEP_TASKS_INLINE std::string json() const;
};

/// The memory that one run would need in each of several precisions.
struct PlanTable {
  std::string device{};
  std::vector<std::pair<std::string, MemoryPlan>> plans{};

  /// A table, followed by the limit or by why `precision` does not fit.
  HALFSTEP_TASKS_INLINE std::string text(const std::string& precision) const;
  /// The same as one line of JSON.
  HALFSTEP_TASKS_INLINE std::string json(const std::string& precision) const;
};

/// What a classifier says of a text or an image.
struct Classification {
  /// The best class, or the labels that hold. A regression has none.
  std::vector<std::string> labels{};
  /// Each label with its probability or number, the highest first. Of more than 10 classes, only the best 5.
  std::vector<std::pair<std::string, float>> scores{};
  /// Why an image could not be read. It then has neither labels nor scores.
  std::string error{};
  /// Of an image, if the task's options ask for it.
  std::vector<float> embedding{};
};

}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_TASKS
#include <halfstep/tasks/results.ipp>
#endif
