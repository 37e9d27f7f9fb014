#pragma once

#include "task.hpp"

namespace classify_images {

/// What is kept of each image's probabilities: with many classes, only the best few.
class Scores {
 public:
  explicit Scores(hs::Index classes) : classes_(classes), kept_(classes > 10 ? 5 : classes) {}

  void add(const hs::HostTensor<float>& probabilities) {
    const hs::HostTensor<std::int32_t> top = hs::top_classes(probabilities, kept_);
    for (hs::Index i = 0; i < top.shape.elements(); ++i)
      best_.push_back({top.values[i], probabilities.values[i / kept_ * classes_ + top.values[i]]});
    if (classes_ <= most_for_auc) all_.insert(all_.end(), probabilities.values.begin(), probabilities.values.end());
  }

  /// Calls `add_own`, and then holds what all ranks have added, by rank.
  void gather(const std::function<void()>& add_own) {
    best_ = replicas.gather([&] { return add_own(), std::move(best_); });
    all_ = replicas.gather([&] { return std::move(all_); });
  }

  std::vector<std::int32_t> predictions() const {
    std::vector<std::int32_t> first;
    for (std::size_t i = 0; i < best_.size(); i += kept_) first.push_back(best_[i].number);
    return first;
  }

  std::vector<float> confidences() const {
    std::vector<float> first;
    for (std::size_t i = 0; i < best_.size(); i += kept_) first.push_back(best_[i].score);
    return first;
  }

  std::vector<std::string> metric_names() const {
    std::vector<std::string> names{"accuracy", "gap"};
    if (classes_ > 5) names.emplace_back("top5_accuracy");
    if (classes_ <= most_for_auc) names.emplace_back("auc");
    return names;
  }

  hs::Metrics metrics(const std::vector<std::int32_t>& labels) const {
    double with_class = 0, first = 0, among_five = 0;
    for (std::size_t row = 0; row < labels.size(); ++row) {
      const auto* own = &best_[row * kept_];
      const auto rank =
          std::find_if(own, own + kept_, [&](const auto& entry) { return entry.number == labels[row]; }) - own;
      if (labels[row] >= 0) ++with_class, first += rank == 0 ? 1 : 0, among_five += rank < 5 ? 1 : 0;
    }
    hs::Metrics metrics{{"accuracy", first / with_class}};
    if (classes_ > 5) metrics.emplace_back("top5_accuracy", among_five / with_class);
    metrics.emplace_back("gap", hs::global_average_precision(predictions(), confidences(), labels));
    const auto [lowest, highest] = std::minmax_element(labels.begin(), labels.end());
    if (!all_.empty() && *lowest >= 0 && *lowest < *highest)
      metrics.emplace_back("auc", hs::roc_auc({{std::ssize(labels), classes_}, all_}, labels));
    return metrics;
  }

  /// Writes predictions.jsonl and predictions.csv, in the input's order.
  void write(const Task& task, const std::filesystem::path& folder) const {
    PredictionFiles files;
    for (hs::Index row = 0; row < task.unlabelled.size(); ++row) {
      const auto own = std::span(best_).subspan(row * kept_, kept_);
      Json shown;
      for (const auto& [number, score] : own)
        shown.emplace(task.config.labels[number], rounded(score, 7));  // ImageNet has two cranes; the likelier stays.
      const std::optional<std::string> id = task.unlabelled[row].id;
      files.add({{"id", id ? Json(*id) : Json(row)}, {"label", task.config.labels[own[0].number]}, {"scores", shown}});
    }
    files.write(folder);
  }

 private:
  struct Guess {
    std::int32_t number;
    float score;
  };

  static constexpr hs::Index most_for_auc = 100;
  hs::Index classes_, kept_;
  std::vector<Guess> best_;
  std::vector<float> all_;
};

}  // namespace classify_images
