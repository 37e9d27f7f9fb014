#pragma once

#include <halfstep/metrics/classification.hpp>
#include <halfstep/metrics/targets.hpp>
#include <halfstep/tasks/job.hpp>
#include <halfstep/tasks/labels/targets.hpp>
#include <halfstep/tasks/results.hpp>

namespace halfstep::detail::tasks {

/// What is kept of a classifier's outputs, and the metrics and predictions that follow from it. Whatever ranks examples
/// takes their log-odds: probabilities near 1 all round to the same float.
class Scores {
 public:
  /// With `of_images`, time and memory stay linear in the classes, and the metrics are those usual for images.
  Scores(Head head, bool of_images)
      : head_(std::move(head)),
        outputs_(std::ssize(head_.labels)),
        of_images_(of_images),
        kept_(!picks_one()    ? 0
              : outputs_ > 10 ? 5
                              : outputs_) {}

  /// `logits` are [examples, outputs]. `first_row` and `precision` are for the error if one is not finite.
  void add(std::vector<float> logits, Index first_row, const std::string& precision) {
    const auto bad = std::find_if(logits.begin(), logits.end(), [](float x) { return !math::is_finite(x); });
    require(bad == logits.end(), "the logits of example ", first_row + (bad - logits.begin()) / outputs_,
            " are not finite in ", precision, ": a weight is NaN, or an activation overflowed");
    if (picks_one()) {
      const HostTensor<float> table = as_table(std::move(logits));
      const HostTensor<std::int32_t> top = top_classes(table, kept_);
      logits = convert_all<float>(log_odds(table).values);
      for (Index i = 0; i < top.shape.elements(); ++i)
        best_.push_back({.number = top.values[i], .log_odds = logits[i / kept_ * outputs_ + top.values[i]]});
    }
    if (keeps_all()) all_.insert(all_.end(), logits.begin(), logits.end());
  }

  /// Calls `add_own`, and then holds what all ranks have added, by rank.
  void gather(const Replicas& replicas, const std::function<void()>& add_own) {
    best_.clear();
    all_.clear();
    best_ = replicas.gather([&] {
      add_own();
      return std::move(best_);
    });
    all_ = replicas.gather([&] { return std::move(all_); });
  }

  /// The main one first.
  std::vector<std::string> metric_names() const {
    if (head_.problem == Problem::regression) return {"rmse", "pearson", "spearman"};
    if (head_.problem == Problem::multi_label) return {"auc", "accuracy"};
    std::vector<std::string> names{"accuracy"};
    if (of_images_) names.emplace_back("gap");
    if (of_images_ && outputs_ > 5) names.emplace_back("top5_accuracy");
    if (keeps_all()) names.emplace_back("auc");
    return names;
  }

  /// Those that are defined on these rows.
  Metrics metrics(const Targets& targets, std::span<const Index> rows) const {
    if (picks_one()) return class_metrics(targets.classes, rows);
    const HostTensor<float> outputs = rows_of(all_, rows);
    const HostTensor<float> wanted = rows_of(targets.values, rows);
    Metrics metrics;
    const auto add = [&](const char* name, std::optional<double> value) {
      if (value) metrics.emplace_back(name, *value);
    };
    if (head_.problem == Problem::multi_label) {
      HostTensor<float> holds = outputs;
      for (float& value : holds.values) value = value >= 0 ? 1 : 0;
      add("accuracy", multi_label_accuracy(holds, wanted));
      add("auc", multi_label_auc(outputs, wanted));
    } else {
      add("rmse", rmse(outputs, wanted));
      add("pearson", pearson(outputs, wanted));
      add("spearman", spearman(outputs, wanted));
    }
    return metrics;
  }

  /// A single label that holds or not counts as two classes. Several labels, and amounts, have no verdicts.
  std::optional<Verdicts> verdicts(const Targets& targets) const {
    if (picks_one()) {
      Verdicts result{.names = head_.labels, .labels = targets.classes};
      for (std::size_t i = 0; i < best_.size(); i += kept_) {
        result.predictions.push_back(best_[i].number);
        result.confidences.push_back(best_[i].log_odds);
      }
      return result;
    }
    if (head_.problem != Problem::multi_label || outputs_ > 1) return std::nullopt;
    Verdicts result{.names = {"not " + head_.labels[0], head_.labels[0]}};
    for (std::size_t row = 0; row < all_.size(); ++row) {
      result.predictions.push_back(all_[row] >= 0 ? 1 : 0);
      result.confidences.push_back(std::abs(all_[row]));
      result.labels.push_back(targets.values[row] >= 0.5F ? 1 : 0);
    }
    return result;
  }

  Classification prediction(Index row) const {
    Classification result;
    if (picks_one()) {
      for (const Guess& guess : std::span(best_).subspan(row * kept_, kept_))
        result.scores.emplace_back(head_.labels[guess.number], probability(guess.log_odds));
      result.labels = {result.scores[0].first};
      return result;
    }
    const bool amounts = head_.problem == Problem::regression;
    const std::span own = std::span(all_).subspan(row * outputs_, outputs_);
    std::vector<Index> order = row_range(0, outputs_);
    for (const Index i : order) {
      if (!amounts && own[i] >= 0) result.labels.push_back(head_.labels[i]);
    }
    std::stable_sort(order.begin(), order.end(), [&](Index a, Index b) { return own[a] > own[b]; });
    for (const Index i : order) result.scores.emplace_back(head_.labels[i], amounts ? own[i] : probability(own[i]));
    return result;
  }

  /// A line of predictions.jsonl. Its `label` is the best class, the labels that hold, or the number or numbers.
  ReportJson line(Index row, const std::optional<std::string>& id) const {
    const Classification own = prediction(row);
    ReportJson json{{"id", id ? ReportJson(*id) : ReportJson(row)}, {"label", own.labels}};
    if (head_.problem == Problem::regression) {
      for (Index i = 0; i < outputs_; ++i) json["label"].push_back(rounded(all_[row * outputs_ + i], 7));
    }
    if (picks_one() || (head_.problem == Problem::regression && outputs_ == 1))
      json["label"] = ReportJson(json["label"][0]);
    json["scores"] = ReportJson::object();
    auto& scores = json["scores"].get_ref<ReportJson::object_t&>();
    for (const auto& [name, score] : own.scores) {
      // ImageNet has two cranes; the likelier stays. Among thousands of labels, looking each one up would take long.
      if (!picks_one() || scores.count(name) == 0) scores.emplace_back(name, rounded(score, 7));
    }
    return json;
  }

 private:
  struct Guess {
    std::int32_t number;
    float log_odds;
  };

  static float probability(double log_odds) { return static_cast<float>(1 / (1 + std::exp(-log_odds))); }

  bool picks_one() const { return head_.problem == Problem::single_label; }
  bool keeps_all() const { return !picks_one() || !of_images_ || outputs_ <= 100; }

  HostTensor<float> as_table(std::vector<float> values) const {
    const Shape shape{std::ssize(values) / outputs_, outputs_};
    return {shape, std::move(values)};
  }

  HostTensor<float> rows_of(const std::vector<float>& table, std::span<const Index> rows) const {
    std::vector<float> part;
    part.reserve(rows.size() * outputs_);
    for (const Index row : rows)
      part.insert(part.end(), table.begin() + row * outputs_, table.begin() + (row + 1) * outputs_);
    return as_table(std::move(part));
  }

  /// An example of no class counts only in `gap`.
  Metrics class_metrics(const std::vector<std::int32_t>& classes, std::span<const Index> rows) const {
    Verdicts part;
    double with_class = 0;
    double first = 0;
    double among_five = 0;
    for (const Index row : rows) {
      const std::span own = std::span(best_).subspan(row * kept_, kept_);
      part.predictions.push_back(own[0].number);
      part.confidences.push_back(own[0].log_odds);
      part.labels.push_back(classes[row]);
      if (classes[row] < 0) continue;
      const auto is_right = [&](const Guess& guess) { return guess.number == classes[row]; };
      const auto rank = std::find_if(own.begin(), own.end(), is_right) - own.begin();
      ++with_class;
      first += rank == 0 ? 1 : 0;
      among_five += rank < 5 ? 1 : 0;
    }
    if (with_class == 0) return {};
    Metrics metrics{{"accuracy", first / with_class}};
    if (of_images_ && outputs_ > 5) metrics.emplace_back("top5_accuracy", among_five / with_class);
    if (of_images_)
      metrics.emplace_back("gap", global_average_precision(part.predictions, part.confidences, part.labels));
    const auto [lowest, highest] = std::minmax_element(part.labels.begin(), part.labels.end());
    if (keeps_all() && *lowest >= 0 && *lowest < *highest)
      metrics.emplace_back("auc", roc_auc(rows_of(all_, rows), part.labels));
    return metrics;
  }

  Head head_;
  Index outputs_;
  bool of_images_;
  Index kept_;               // The best classes of each example.
  std::vector<Guess> best_;  // [examples, kept], where one class is picked.
  std::vector<float> all_;   // [examples, outputs]: log-odds, or a regression's numbers.
};

}  // namespace halfstep::detail::tasks
