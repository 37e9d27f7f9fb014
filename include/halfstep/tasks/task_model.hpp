#pragma once

#include <halfstep/tasks/examples.hpp>
#include <halfstep/tasks/fine_tune_options.hpp>
#include <halfstep/tasks/network.hpp>
#include <halfstep/tasks/results.hpp>

namespace halfstep {

/// For `TaskModel::save`.
struct SaveOptions {
  /// Replace a model that is there. It stays until the new one is whole.
  bool overwrite = false;
};

namespace detail::tasks {

class Job;
struct LoadedModel;

/// Makes a job for the task's own model, or if a folder is given, for the model that a run has saved there.
using OpenJob = std::function<std::shared_ptr<Job>(const std::filesystem::path& saved)>;

struct Selections {
  Selection train, valid, unlabelled;

  template <class Task>
  explicit Selections(const TaskData<Task>& data)
      : train(Access::state(data.train)),
        valid(Access::state(data.valid)),
        unlabelled(Access::state(data.unlabelled)) {}
};

HALFSTEP_TASKS_INLINE std::shared_ptr<LoadedModel> load_model(OpenJob open, NetworkFactory factory);
HALFSTEP_TASKS_INLINE RunResult run_model(LoadedModel& model, const Selections& data, const FineTuneOptions& options);
HALFSTEP_TASKS_INLINE PlanTable plan_models(const std::vector<LoadedModel*>& models, const Selections& data,
                                            const FineTuneOptions& options);
HALFSTEP_TASKS_INLINE Evaluation evaluate_model(LoadedModel& model, const Selection& examples);
HALFSTEP_TASKS_INLINE std::any predict_with(LoadedModel& model, const Selection& examples);
HALFSTEP_TASKS_INLINE void save_model(LoadedModel& model, const std::filesystem::path& folder,
                                      const SaveOptions& options);

}  // namespace detail::tasks

/// A task's model in one policy, from the task's `load`. Its weights are read when they are first needed, since
/// fine-tuning chooses the head. Copies are the same model. With replicas, all ranks make each call.
template <class Task>
class TaskModel {
 public:
  Evaluation evaluate(const Examples<Task>& examples) const {
    return detail::tasks::evaluate_model(*state_, detail::Access::state(examples));
  }

  /// One for each example, in their order. All are held in memory; `run_task` writes them to files as they are made.
  std::vector<typename Task::Prediction> predict(const Examples<Task>& examples) const {
    return std::any_cast<std::vector<typename Task::Prediction>>(
        detail::tasks::predict_with(*state_, detail::Access::state(examples)));
  }

  /// Writes a folder that the task and `transformers` or timm open.
  void save(const std::filesystem::path& folder, const SaveOptions& options = {}) const {
    detail::tasks::save_model(*state_, folder, options);
  }

 private:
  friend detail::Access;
  TaskModel(detail::tasks::OpenJob open, detail::tasks::NetworkFactory factory)
      : state_(detail::tasks::load_model(std::move(open), std::move(factory))) {}

  std::shared_ptr<detail::tasks::LoadedModel> state_;
};

/// All that our programs do: trains on `data.train` if there is any, evaluates on `data.valid`, and writes the model
/// and the predictions for `data.unlabelled` to the output folder. Everything is checked before the first step.
/// With `options.folds`, each fold trains a copy, and `model` stays as it is.
template <class Task>
RunResult run_task(TaskModel<Task>& model, const TaskData<Task>& data, const FineTuneOptions& options = {}) {
  return detail::tasks::run_model(*detail::Access::state(model), detail::tasks::Selections(data), options);
}

/// Gives the model a head for the labels of `train`, trains it, and evaluates it on `valid`, which may be `{}`. If the
/// options name an output folder, it saves the model there.
template <class Task>
RunResult fine_tune(TaskModel<Task>& model, const Examples<Task>& train, const Examples<Task>& valid,
                    const FineTuneOptions& options = {}) {
  detail::require(train.size() > 0, "fine_tune: there are no examples to train on");
  return run_task(model, {.train = train, .valid = valid}, options);
}

/// The memory that `run_task` would need with each of these, which are one task's model in several policies. It loads
/// no weights.
template <class Task>
PlanTable plan_task(const std::vector<TaskModel<Task>>& models, const TaskData<Task>& data,
                    const FineTuneOptions& options = {}) {
  std::vector<detail::tasks::LoadedModel*> loaded;
  loaded.reserve(models.size());
  for (const TaskModel<Task>& model : models) loaded.push_back(detail::Access::state(model).get());
  return detail::tasks::plan_models(loaded, detail::tasks::Selections(data), options);
}

}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_TASKS
#include <halfstep/tasks/task_model.ipp>
#endif
