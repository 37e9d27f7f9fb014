#pragma once

#include <map>

#include "task.hpp"

namespace classify_text {

inline hs::HostTensor<float> rows_of(const hs::HostTensor<float>& all, const std::vector<hs::Index>& rows) {
  const hs::Index width = all.shape[1];
  hs::HostTensor<float> part{{std::ssize(rows), width}};
  for (const hs::Index row : rows) {
    part.values.insert(part.values.end(), all.values.begin() + row * width, all.values.begin() + (row + 1) * width);
  }
  return part;
}

/// The metrics that are defined on some of the validation rows, from the scores of all.
inline hs::Metrics metrics_of(const Task& task, const hs::HostTensor<float>& all_scores,
                              const std::vector<hs::Index>& rows) {
  const hs::HostTensor<float> scores = rows_of(all_scores, rows);
  hs::Metrics metrics;
  const auto add = [&](const char* name, std::optional<double> value) {
    if (value) metrics.emplace_back(name, *value);
  };
  if (task.config.problem == hs::Problem::single_label) {
    const std::vector<std::int32_t> labels = task.valid.batch(rows).labels;
    add("accuracy", hs::accuracy(scores, labels));
    if (std::count(labels.begin(), labels.end(), labels[0]) < std::ssize(labels))
      add("auc", hs::roc_auc(scores, labels));
    return metrics;
  }
  const hs::HostTensor<float> targets = rows_of(task.valid.targets(), rows);
  if (task.config.problem == hs::Problem::multi_label) {
    add("accuracy", hs::multi_label_accuracy(scores, targets));
    add("auc", hs::multi_label_auc(scores, targets));
  } else {
    add("rmse", hs::rmse(scores, targets));
    add("pearson", hs::pearson(scores, targets));
    add("spearman", hs::spearman(scores, targets));
  }
  return metrics;
}

inline std::vector<std::string> metric_names(hs::Problem problem) {
  if (problem == hs::Problem::regression) return {"rmse", "pearson", "spearman"};
  if (problem == hs::Problem::multi_label) return {"auc", "accuracy"};
  return {"accuracy", "auc"};
}

/// One class for each text. A single label that holds or not counts as two classes; other tasks have no `names`.
struct Verdicts {
  std::vector<std::string> names;
  std::vector<std::int32_t> predictions, labels;
  std::vector<float> confidences;

  explicit Verdicts(const hs::BertConfig& config) {
    if (config.problem == hs::Problem::single_label) names = config.labels;
    if (config.problem == hs::Problem::multi_label && config.labels.size() == 1)
      names = {"not " + config.labels[0], config.labels[0]};
  }

  void add(const hs::HostTensor<float>& scores, std::span<const std::int32_t> classes, std::span<const float> targets) {
    const hs::Index width = scores.shape[1];
    for (hs::Index row = 0; !names.empty() && row < scores.shape[0]; ++row) {
      const float *own = &scores.values[row * width], *best = std::max_element(own, own + width);
      predictions.push_back(static_cast<std::int32_t>(width > 1 ? best - own : *own >= 0.5F));
      confidences.push_back(width > 1 ? *best : std::max(*own, 1 - *own));
      labels.push_back(width > 1 ? classes[row] : targets[row] >= 0.5F);
    }
  }
};

struct GroupMetrics {
  hs::Index examples;
  hs::Metrics metrics;
};

struct Evaluation {
  hs::Metrics overall{};
  std::map<std::string, GroupMetrics> groups{};
};

inline Evaluation evaluation_of(const Task& task, const hs::HostTensor<float>& scores) {
  std::vector<hs::Index> all(task.valid.size());
  std::iota(all.begin(), all.end(), 0);
  Evaluation result{metrics_of(task, scores, all)};
  std::map<std::string, std::vector<hs::Index>> members;
  for (hs::Index row = 0; row < std::ssize(task.valid_groups); ++row) members[task.valid_groups[row]].push_back(row);
  for (const auto& [name, rows] : members) result.groups[name] = {std::ssize(rows), metrics_of(task, scores, rows)};
  return result;
}

}  // namespace classify_text
