#pragma once

#include <halfstep/tasks/cross_validation.hpp>
#include <halfstep/tasks/task_model.hpp>

namespace halfstep::detail::tasks {

HALFSTEP_TASKS_INLINE std::shared_ptr<LoadedModel> load_model(OpenJob open, NetworkFactory factory) {
  return std::make_shared<LoadedModel>(LoadedModel{.open = std::move(open), .factory = std::move(factory)});
}

HALFSTEP_TASKS_INLINE RunResult run_model(LoadedModel& model, const Selections& data, const FineTuneOptions& options) {
  const RunData all{.train = data.train, .valid = data.valid, .unlabelled = data.unlabelled};
  return options.folds != 0 ? CrossValidation(model, all, options).run() : TaskRun(model, all, options).run();
}

HALFSTEP_TASKS_INLINE PlanTable plan_models(const std::vector<LoadedModel*>& models, const Selections& data,
                                            const FineTuneOptions& options) {
  require(!models.empty() && data.train.size() > 0, "plan_task: needs a model, and examples to train on");
  const LoadedModel& first = *models[0];
  const PreparedRun run(first.open({}), {data.train, data.valid, data.unlabelled},
                        {.options = options, .factory = first.factory, .trains = true, .only_plans = true});
  PlanTable table{.device = first.factory.device};
  for (const LoadedModel* model : models)
    table.plans.emplace_back(model->factory.precision, plan_fine_tuning(run, model->factory, options));
  return table;
}

/// For the model as it now is.
inline std::unique_ptr<ScoredSet> prepare_for(LoadedModel& model, const Selection& examples) {
  model.open_as_stored();
  const FineTuneOptions usual;
  return model.job->prepare_scoring(examples, {.options = usual, .factory = model.factory});
}

HALFSTEP_TASKS_INLINE Evaluation evaluate_model(LoadedModel& model, const Selection& examples) {
  require(examples.size() > 0 && examples.source->labelled, "evaluate: needs labelled examples");
  const std::unique_ptr<ScoredSet> set = prepare_for(model, examples);
  set->score(model.loaded_network(), model.pass_size);
  return evaluation_of(*set, {});
}

HALFSTEP_TASKS_INLINE std::any predict_with(LoadedModel& model, const Selection& examples) {
  require(examples.size() > 0, "predict: there are no examples");
  Selection all = examples;
  all.ignores_labels = true;
  const std::unique_ptr<ScoredSet> set = prepare_for(model, all);
  return set->predict(model.loaded_network(), model.pass_size);
}

HALFSTEP_TASKS_INLINE void save_model(LoadedModel& model, const std::filesystem::path& folder,
                                      const SaveOptions& options) {
  require(!folder.empty(), "save: the folder has no name");
  model.open_as_stored();
  Network& network = model.loaded_network();
  const FineTuneOptions saving{.output = folder, .overwrite = options.overwrite};
  OutputFolder output(saving, {.saves_model = true, .inputs = model.inputs}, network.context.replicas(),
                      model.job->log);
  output.save_model([&](const std::filesystem::path& staged) { model.job->save(network, staged); },
                    RunRecord(saving, model.settings, model.progress), true);
}

}  // namespace halfstep::detail::tasks
