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
  const double even = static_cast<double>(task.labels.rows) / static_cast<double>(weights.size());
  for (double& weight : weights) weight = weight > 0 ? even / weight : 0;
  return {.class_weights = weights};
}

/// One run of the program, written once for every precision and device.
template <class P, class D>
class Run {
 public:
  Run(const Flags& flags, const Task& task, Mode mode)
      : flags_(flags), job_(flags, mode), task_(task), model_(task_.config) {
    const std::string size = job_.prepare(model_);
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
    std::cerr << (flags.from_scratch ? "A new model" : flags.model) << ": " << size << ", " << config.labels.size()
              << (config.problem == hs::Problem::single_label ? " classes\n"
                  : config.labels.size() == 1                 ? " output\n"
                                                              : " outputs\n");
    if (const std::string notice = hs::detail::rounding_notice<P>(config.problem);
        flags.train.empty() && !notice.empty())
      say(notice);
  }

  hs::MemoryPlan fit(const hs::StopToken& stop) {
    const auto loss = [&, settings = loss_options(flags_, task_),
                       to_standard = scale_.inverse()](hs::TextDataset::Batch batch) {
      if (job_.context.planning()) batch = task_.train.at_worst(std::move(batch));
      const auto outputs = model_(hs::TokenBatch(job_.context, batch.ids, batch.type_ids));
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
    return job_.run(model_, task_.train, loss,
                    {{last_layer(task_.config)},
                     [&] { return evaluate(); },
                     largest_evaluation,
                     [&] { save(); },
                     task_.train.streams()},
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
    job_.save(model_, task_.tokenizer);
    scale_.inverse().fold_into(model_);
  }

  hs::HostTensor<float> predict(const hs::TextDataset& data) const {
    hs::HostTensor<float> scores = hs::predict(job_.context, model_, data, job_.pass_size());
    return {scores.shape, scale_(std::move(scores.values))};
  }

  hs::Metrics evaluate() {
    if (task_.valid.size() == 0) return {};
    Evaluation result = evaluation_of(task_, predict(task_.valid));
    groups_ = std::move(result.groups);
    return result.overall;
  }

  const Flags& flags_;
  Job<P, D> job_;
  const Task& task_;
  hs::BertClassifier<P, D> model_;
  TargetScale scale_;
  std::map<std::string, GroupMetrics> groups_;
};

}  // namespace classify_text
