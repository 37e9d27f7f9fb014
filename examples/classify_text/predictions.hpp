#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>

#include "task.hpp"

namespace classify_text {

/// The best class, the labels that hold, or the predicted number or numbers.
inline Json verdict(const hs::BertConfig& config, const float* scores) {
  const std::vector<std::string>& names = config.labels;
  if (config.problem == hs::Problem::single_label)
    return names[std::max_element(scores, scores + names.size()) - scores];
  Json list = Json::array();
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (config.problem == hs::Problem::regression) {
      list.push_back(rounded(scores[i], 7));
    } else if (scores[i] >= 0.5F) {
      list.push_back(names[i]);
    }
  }
  return config.problem == hs::Problem::regression && names.size() == 1 ? list[0] : list;
}

/// Writes predictions.jsonl and predictions.csv, in the input's order.
inline void write_predictions(const Task& task, const hs::HostTensor<float>& scores,
                              const std::filesystem::path& folder) {
  const std::vector<std::string>& names = task.config.labels;
  const std::size_t shown = names.size() > 10 && task.config.problem == hs::Problem::single_label ? 5 : names.size();
  PredictionFiles files;
  std::vector<std::size_t> order(names.size());
  for (hs::Index row = 0; row < scores.shape[0]; ++row) {
    const float* score = &scores.values[row * names.size()];
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](auto a, auto b) { return score[a] > score[b]; });
    Json best;
    for (std::size_t i = 0; i < shown; ++i) best[names[order[i]]] = rounded(score[order[i]], 7);
    const Json id = task.prediction_ids[row] ? Json(*task.prediction_ids[row]) : Json(row);
    files.add({{"id", id}, {"label", verdict(task.config, score)}, {"scores", best}});
  }
  files.write(folder);
}

}  // namespace classify_text
