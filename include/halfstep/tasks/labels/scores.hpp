#pragma once

#include <halfstep/metrics/classification.hpp>
#include <halfstep/tasks/job.hpp>
#include <halfstep/tasks/labels/targets.hpp>
#include <halfstep/tasks/report_json.hpp>
#include <halfstep/tasks/results.hpp>

namespace halfstep::detail::tasks {

/// What is kept of a classifier's outputs for a run of examples, and the predictions that follow from it. Whatever
/// ranks examples takes their log-odds: probabilities near 1 all round to the same float.
class Scores {
 public:
  struct Guess {
    std::int32_t number;
    float log_odds;
  };

  /// Where one class is picked, only the best few are kept, unless this asks for more.
  struct Detail {
    bool all = false;
    bool logits = false;
  };

  Scores(const Head& head, Detail detail)
      : head_(head),
        outputs_(std::ssize(head.labels)),
        keeps_all_(detail.all || !picks_one()),
        keeps_logits_(detail.logits) {
    if (picks_one()) kept_ = outputs_ > 10 ? 5 : outputs_;
  }

  /// `logits` are [examples, outputs], and `wanted` their classes, if those are known. `first_row` and `precision` are
  /// for the error if a logit is not finite.
  void add(std::vector<float> logits, std::span<const std::int32_t> wanted, Index first_row,
           const std::string& precision) {
    const auto bad = std::find_if(logits.begin(), logits.end(), [](float x) { return !math::is_finite(x); });
    require(bad == logits.end(), "the logits of example ", first_row + (bad - logits.begin()) / outputs_,
            " are not finite in ", precision, ": a weight is NaN, or an activation overflowed");
    if (keeps_logits_) logits_.insert(logits_.end(), logits.begin(), logits.end());
    const Shape shape{std::ssize(logits) / outputs_, outputs_};
    HostTensor<float> table{shape, std::move(logits)};
    if (picks_one()) rank(table);
    for (Index row = 0; row < std::ssize(wanted); ++row)
      of_wanted_.push_back(wanted[row] < 0 ? 0 : table.values[row * outputs_ + wanted[row]]);
    if (keeps_all_) all_.insert(all_.end(), table.values.begin(), table.values.end());
  }

  /// Calls `add_own`, and then holds only what the ranks have added in that call, by rank.
  void gather(const Replicas& replicas, const std::function<void()>& add_own) {
    best_.clear();
    all_.clear();
    logits_.clear();
    of_wanted_.clear();
    best_ = replicas.gather([&] {
      add_own();
      return std::move(best_);
    });
    for (std::vector<float>* part : {&all_, &logits_, &of_wanted_})
      *part = replicas.gather([&] { return std::move(*part); });
  }

  Index size() const { return picks_one() ? std::ssize(best_) / kept_ : std::ssize(all_) / outputs_; }
  /// The best first.
  std::span<const Guess> guesses(Index row) const { return std::span(best_).subspan(row * kept_, kept_); }
  /// [examples, outputs]: log-odds, or a regression's numbers.
  std::span<const float> all() const { return all_; }
  /// The log-odds of an example's own class.
  float of_wanted(Index row) const { return of_wanted_[row]; }

  /// Empty unless they are kept.
  std::span<const float> logits(Index row) const {
    return keeps_logits_ ? std::span(logits_).subspan(row * outputs_, outputs_) : std::span<const float>();
  }

  /// Each output's probability or number. Empty unless all are kept.
  std::vector<double> by_output(Index row) const {
    std::vector<double> own;
    for (Index i = row * outputs_; keeps_all_ && i < (row + 1) * outputs_; ++i)
      own.push_back(head_.problem == Problem::regression ? all_[i] : 1 / (1 + std::exp(-double{all_[i]})));
    return own;
  }

  /// `in_full` gives every class its score, and needs all to be kept.
  Classification prediction(Index row, bool in_full = false) const {
    Classification result;
    if (picks_one() && (!in_full || kept_ == outputs_)) {
      for (const Guess& guess : guesses(row))
        result.scores.emplace_back(head_.labels[guess.number], probability(guess.log_odds));
      result.labels = {result.scores[0].first};
      return result;
    }
    const bool amounts = head_.problem == Problem::regression;
    const std::span own = std::span(all_).subspan(row * outputs_, outputs_);
    std::vector<Index> order = row_range(0, outputs_);
    for (const Index i : order) {
      if (head_.problem == Problem::multi_label && own[i] >= 0) result.labels.push_back(head_.labels[i]);
    }
    if (picks_one()) result.labels = {head_.labels[guesses(row)[0].number]};
    std::stable_sort(order.begin(), order.end(), [&](Index a, Index b) { return own[a] > own[b]; });
    for (const Index i : order) result.scores.emplace_back(head_.labels[i], amounts ? own[i] : probability(own[i]));
    return result;
  }

  /// A line of predictions.jsonl. Its `label` is the best class, the labels that hold, or the number or numbers.
  ReportJson line(Index row, const ReportJson& id, bool in_full = false) const {
    const Classification own = prediction(row, in_full);
    ReportJson json{{"id", id}, {"label", own.labels}};
    if (head_.problem == Problem::regression) {
      for (Index i = 0; i < outputs_; ++i) json["label"].push_back(rounded(all_[row * outputs_ + i], 7));
    }
    if (picks_one() || (head_.problem == Problem::regression && outputs_ == 1))
      json["label"] = ReportJson(json["label"][0]);
    json["scores"] = ReportJson::object();
    auto& scores = json["scores"].get_ref<ReportJson::object_t&>();
    std::set<std::string_view> seen;
    for (const auto& [name, score] : own.scores) {
      // ImageNet has two cranes; the likelier stays.
      if (!picks_one() || seen.insert(name).second) scores.emplace_back(name, rounded(score, 7));
    }
    return json;
  }

 private:
  static float probability(double log_odds) { return static_cast<float>(1 / (1 + std::exp(-log_odds))); }

  bool picks_one() const { return head_.problem == Problem::single_label; }

  /// Notes the best classes, and turns the logits into log-odds.
  void rank(HostTensor<float>& table) {
    const HostTensor<std::int32_t> top = top_classes(table, kept_);
    std::vector<double> odds(outputs_);
    for (Index row = 0; row < table.shape[0]; ++row) {
      const std::span own = std::span(table.values).subspan(row * outputs_, outputs_);
      log_odds_of(own, odds);
      for (Index i = 0; i < outputs_; ++i) own[i] = static_cast<float>(odds[i]);
      for (const std::int32_t number : std::span(top.values).subspan(row * kept_, kept_))
        best_.push_back({.number = number, .log_odds = own[number]});
    }
  }

  const Head& head_;
  Index outputs_;
  bool keeps_all_;
  bool keeps_logits_;
  Index kept_ = 0;           // The best classes of each example.
  std::vector<Guess> best_;  // [examples, kept], where one class is picked.
  std::vector<float> all_;
  std::vector<float> logits_;
  std::vector<float> of_wanted_;
};

}  // namespace halfstep::detail::tasks
