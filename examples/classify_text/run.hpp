#pragma once

#include <iomanip>

#include "../support/job.hpp"
#include "evaluation.hpp"
#include "predictions.hpp"
#include "target_scale.hpp"

namespace classify_text {

inline hs::CrossEntropyOptions loss_options(const Flags& flags, const Task& task) {
  if (!flags.class_weights) return {};
  std::vector<double> weights(task.config.labels.size());
  const Classes classes(task.config.labels, flags.exact_labels);
  for (const auto& [label, count] : task.labels.spellings) weights[*classes.find(label)] += static_cast<double>(count);
  return {.class_weights = inverse_frequencies(weights)};
}

/// One run of the program, written once for every precision and device.
template <class P, class D>
class Run {
 public:
  Run(const Flags& flags, const Task& task, Mode mode)
      : flags_(flags), job_(flags, mode), task_(task), model_(task_.config) {
    const std::string size = prepare(job_, model_, flags);
    const hs::BertConfig& config = task_.config;
    if (config.problem == hs::Problem::regression && task_.train.size() > 0) scale_ = TargetScale(task_.labels);
    if (flags.from_scratch || mode == Mode::dry) {
      job_.context.initialize(model_);
    } else {
      const std::vector<std::string> fresh = hs::load_pretrained(job_.context, model_, task_.folder).fresh;
      if (std::count(fresh.begin(), fresh.end(), last_layer(config) + ".weight") == 0)
        scale_.inverse().fold_into(model_);
    }
    if (mode == Mode::dry) return;
    say(hs::detail::message(flags.from_scratch ? "A new model" : flags.model, ": ", size, ", ", config.labels.size(),
                            config.problem == hs::Problem::single_label ? " classes"
                            : config.labels.size() == 1                 ? " output"
                                                                        : " outputs"));
    if (const std::string notice = hs::detail::rounding_notice<P>(config.problem);
        flags.train.empty() && !notice.empty())
      say(notice);
  }

  hs::MemoryPlan fit(const hs::StopToken& stop) {
    const auto loss = [&, settings = loss_options(flags_, task_), to_standard = scale_.inverse()](
                          const auto& model, hs::TextDataset::Batch batch) {
      if (job_.context.planning()) batch = task_.train.at_worst(std::move(batch));
      const auto outputs = model(hs::TokenBatch(job_.context, batch.ids, batch.type_ids));
      if (task_.config.problem == hs::Problem::multi_label) return hs::binary_cross_entropy(outputs, batch.targets);
      if (task_.config.problem == hs::Problem::regression)
        return hs::mean_squared_error(outputs, to_standard(batch.targets));
      return hs::cross_entropy(outputs, batch.labels, settings);
    };
    const auto largest_evaluation = [&](hs::Index count) {
      for (const hs::TextDataset* data : {&task_.valid, &task_.unlabelled}) {
        const hs::TextDataset::Batch batch = data->batch(hs::largest_rows(*data, count));
        if (data->size() > 0) model_(hs::TokenBatch(job_.context, batch.ids, batch.type_ids));
      }
    };
    Recipe recipe = text_recipe(flags_, task_.config, {last_layer(task_.config)});
    recipe.readers = !task_.train.streams() ? 0 : std::is_same_v<D, hs::Cpu> ? 1 : 4;
    if (task_.valid.size() > 0) recipe.metrics = metric_names(task_.config.problem);
    recipe.data = task_.train_print.text(), recipe.validation_data = task_.valid_print.text();
    recipe.model_folder = task_.folder;
    const auto twin = [&] { return twin_of<hs::BertClassifier<Fp32, D>>(job_, task_.config, flags_); };
    return job_.run(
        model_, task_.train, loss, twin, recipe,
        {[&] { return evaluate(); }, largest_evaluation, [&] { save(); }, std::bind_front(layer_number, task_.config)},
        stop);
  }

  /// Predicts, and returns the run's line of JSON.
  Json finish() const {
    for (const auto& [name, group] : groups_) {
      std::ostringstream line;
      line << flags_.group_column << " " << Json(name) << "  examples " << group.examples << std::setprecision(4);
      for (const auto& [metric, value] : group.metrics) line << "  " << metric << " " << value;
      say(line.str());
    }
    if (task_.unlabelled.size() > 0) write_predictions(task_, predict(task_.unlabelled), flags_.output);

    Json summary = job_.summary(task_.train.size(), task_.valid.size());
    if (flags_.skip_faulty) summary["skipped_rows"] = task_.skipped_rows;
    for (const auto& [name, group] : groups_) {
      Json& entry = summary["groups"][name] = {{"examples", group.examples}};
      for (const auto& [metric, value] : group.metrics) entry[metric] = value;
    }
    return summary;
  }

 private:
  void save() {
    scale_.fold_into(model_);
    save_text_model(model_, task_.tokenizer, flags_);
    scale_.inverse().fold_into(model_);
  }

  hs::HostTensor<float> predict(const hs::TextDataset& data) const {
    hs::HostTensor<float> scores = hs::predict(job_.context, model_, data, {.batch = job_.pass_size()});
    return {scores.shape, scale_(std::move(scores.values))};
  }

  hs::Metrics evaluate() {
    if (task_.valid.size() == 0) return review_training_sample(), hs::Metrics{};
    const hs::HostTensor<float> scores = predict(task_.valid);
    Verdicts verdicts(task_.config);
    verdicts.add(scores, task_.valid.labels(), task_.valid.targets().values);
    review(verdicts, true);
    Evaluation result = evaluation_of(task_, scores);
    groups_ = std::move(result.groups);
    return result.overall;
  }

  void review_training_sample() {
    Verdicts verdicts(task_.config);
    if (!job_.is_mature() || verdicts.names.empty()) return;
    const auto mode = job_.context.evaluation();
    for (const std::vector<hs::Index>& rows : job_.sample_of(task_.train.size())) {
      const hs::TextDataset::Batch batch = task_.train.batch(rows);
      const auto logits = model_(hs::TokenBatch(job_.context, batch.ids, batch.type_ids)).template to_host<float>();
      verdicts.add(hs::detail::scores_from(logits, task_.config.problem, hs::precision_name<P>()), batch.labels,
                   batch.targets);
    }
    review(verdicts, false);
  }

  void review(const Verdicts& verdicts, bool held_out) {
    if (!verdicts.names.empty())
      job_.review(verdicts.predictions, verdicts.confidences, verdicts.labels, verdicts.names, held_out);
  }

  const Flags& flags_;
  Job<P, D> job_;
  const Task& task_;
  hs::BertClassifier<P, D, Fp32> model_;
  TargetScale scale_;
  std::map<std::string, GroupMetrics> groups_;
};

}  // namespace classify_text
