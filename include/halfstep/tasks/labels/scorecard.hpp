#pragma once

#include <halfstep/io/spool.hpp>
#include <halfstep/metrics/running_auc.hpp>
#include <halfstep/metrics/targets.hpp>
#include <halfstep/tasks/class_counts.hpp>
#include <halfstep/tasks/labels/scores.hpp>
#include <halfstep/tasks/log_sums.hpp>

namespace halfstep::detail::tasks {

/// A classifier's metrics, from its scores for all examples. Memory grows with the examples and with the labels that
/// hold, but not with examples times classes: that table, which `auc` needs, goes to a Spool.
class Scorecard {
 public:
  /// With `of_images`, the metrics are those usual for images.
  Scorecard(const Head& head, const Targets& targets, bool of_images)
      : head_(head), targets_(targets), outputs_(std::ssize(head.labels)), of_images_(of_images) {}

  /// Whether it needs every output of an example, and not only the best classes.
  bool needs_all() const { return !picks_one() || !of_images_ || outputs_ <= 100; }

  /// About the most memory that it takes for so many examples, while it gives the metrics and the verdicts.
  Index bytes(Index examples) const {
    // An example's mark, its verdict, its place in lists of rows, and what sorts it.
    constexpr Index for_example = 96;
    // A regression's numbers and targets as tables, and a column of each with its ranks.
    const Index for_numbers = head_.problem == Problem::regression ? 8 * outputs_ + 48 : 0;
    const Index table = needs_all() ? least(examples * outputs_ * Index{sizeof(float)}, Index{Spool::memory_limit}) : 0;
    return examples * (for_example + for_numbers) + 16 * targets_.most_that_hold() + 320 * outputs_ + table;
  }

  void clear() {
    marks_.clear();
    table_.shorten(0);
  }

  /// For the next examples.
  void add(const Scores& scores) {
    for (Index row = 0; picks_one() && row < scores.size(); ++row) {
      const std::span guesses = scores.guesses(row);
      const std::int32_t wanted = targets_.classes[marks_.size()];
      const auto is_right = [&](const Scores::Guess& guess) { return guess.number == wanted; };
      const auto rank = std::find_if(guesses.begin(), guesses.end(), is_right) - guesses.begin();
      marks_.push_back({.best = guesses[0], .of_wanted = scores.of_wanted(row), .among_five = rank < 5});
    }
    table_.append({reinterpret_cast<const char*>(scores.all().data()), scores.all().size_bytes()});
  }

  /// Of the example `number`, which is `row` in `scores`. For a regression, the mean squared error.
  double loss(const Scores& scores, Index row, Index number) const {
    if (picks_one()) return targets_.classes[number] < 0 ? 0 : softplus(-scores.of_wanted(row));
    std::vector<float> wanted;
    targets_.append_values(number, outputs_, wanted);
    return mean_loss(scores.all().subspan(row * outputs_, outputs_), wanted);
  }

  decltype(Evaluation::classes) by_class(std::span<const Index> rows) const {
    return head_.problem == Problem::regression ? decltype(Evaluation::classes){} : count(rows).by_class(head_.labels);
  }

  /// The main one first.
  std::vector<std::string> metric_names() const {
    if (head_.problem == Problem::regression) return {"rmse", "pearson", "spearman"};
    if (head_.problem == Problem::multi_label) return {"auc", "accuracy", "valid_loss", "f1", "macro_f1"};
    std::vector<std::string> names{"accuracy"};
    if (of_images_) names.emplace_back("gap");
    if (of_images_ && outputs_ > 5) names.emplace_back("top5_accuracy");
    if (needs_all()) names.emplace_back("auc");
    names.insert(names.end(), {"valid_loss", "macro_f1"});
    if (outputs_ == 2) names.emplace_back("f1");
    return names;
  }

  /// Those that are defined on these rows.
  Metrics metrics(std::span<const Index> rows) const {
    if (picks_one()) return class_metrics(rows);
    return head_.problem == Problem::multi_label ? label_metrics(rows) : regression_metrics(rows);
  }

  /// A single label that holds or not counts as two classes. Several labels, and amounts, have no verdicts.
  std::optional<Verdicts> verdicts() const {
    if (picks_one()) {
      Verdicts result{.names = head_.labels, .labels = targets_.classes};
      for (const Mark& mark : marks_) {
        result.predictions.push_back(mark.best.number);
        result.confidences.push_back(mark.best.log_odds);
      }
      return result;
    }
    if (head_.problem != Problem::multi_label || outputs_ > 1) return std::nullopt;
    Verdicts result{.names = {"not " + head_.labels[0], head_.labels[0]}};
    std::vector<float> wanted;
    for_each(row_range(0, static_cast<Index>(table_.size() / sizeof(float))), [&](Index row, Row own) {
      targets_.append_values(row, 1, wanted);
      result.predictions.push_back(own[0] >= 0 ? 1 : 0);
      result.confidences.push_back(std::abs(own[0]));
      result.labels.push_back(wanted.back() >= 0.5F ? 1 : 0);
    });
    return result;
  }

 private:
  using Row = std::span<const float>;

  struct Mark {
    Scores::Guess best;
    float of_wanted;  // The right class's log-odds.
    bool among_five;  // Whether the right class is.
  };

  bool picks_one() const { return head_.problem == Problem::single_label; }

  /// Reads neighbouring rows of the table together.
  void for_each(std::span<const Index> rows, const std::function<void(Index row, Row scores)>& take) const {
    const Index together = most(1, (Index{1} << 16) / outputs_);
    std::vector<float> block;
    while (!rows.empty()) {
      Index count = 1;
      while (count < least(together, std::ssize(rows)) && rows[count] == rows[0] + count) ++count;
      block.resize(count * outputs_);
      table_.read(rows[0] * outputs_ * sizeof(float),
                  {reinterpret_cast<char*>(block.data()), block.size() * sizeof(float)});
      for (Index i = 0; i < count; ++i) take(rows[i], Row(block).subspan(i * outputs_, outputs_));
      rows = rows.subspan(count);
    }
  }

  double mean_loss(Row own, Row wanted) const {
    double sum = 0;
    for (Index i = 0; i < outputs_; ++i) {
      const double output = own[i];
      sum += head_.problem == Problem::regression ? std::pow(output - wanted[i], 2)
                                                  : softplus(output) - output * wanted[i];
    }
    return sum / static_cast<double>(outputs_);
  }

  ClassCounts count(std::span<const Index> rows) const {
    ClassCounts counts;
    if (picks_one()) {
      for (const Index row : rows) {
        const std::int32_t wanted = targets_.classes[row];
        const std::int32_t predicted = marks_[row].best.number;
        if (wanted < 0) continue;
        counts.add(wanted, predicted == wanted, true);
        if (predicted != wanted) counts.add(predicted, true, false);
      }
      return counts;
    }
    std::vector<float> wanted;
    for_each(rows, [&](Index row, Row own) {
      wanted.clear();
      targets_.append_values(row, outputs_, wanted);
      for (std::int32_t label = 0; label < outputs_; ++label) counts.add(label, own[label] >= 0, wanted[label] >= 0.5F);
    });
    return counts;
  }

  static void add_if_defined(Metrics& metrics, const char* name, std::optional<double> value) {
    if (value) metrics.emplace_back(name, *value);
  }

  std::optional<double> auc(std::span<const Index> rows, std::vector<RunningAuc::Positive> positives) const {
    RunningAuc areas(std::move(positives));
    for_each(rows, [&](Index /*row*/, Row own) { areas.add(own); });
    return areas.mean();
  }

  /// An example of no class counts only in `gap`.
  Metrics class_metrics(std::span<const Index> rows) const {
    Verdicts part;
    double with_class = 0;
    double first = 0;
    double among_five = 0;
    double losses = 0;
    for (const Index row : rows) {
      const Mark& mark = marks_[row];
      const std::int32_t wanted = targets_.classes[row];
      part.predictions.push_back(mark.best.number);
      part.confidences.push_back(mark.best.log_odds);
      part.labels.push_back(wanted);
      if (wanted < 0) continue;
      ++with_class;
      first += mark.best.number == wanted ? 1 : 0;
      among_five += mark.among_five ? 1 : 0;
      losses += softplus(-mark.of_wanted);
    }
    if (with_class == 0) return {};
    Metrics metrics{{"accuracy", first / with_class}};
    if (of_images_ && outputs_ > 5) metrics.emplace_back("top5_accuracy", among_five / with_class);
    if (of_images_)
      metrics.emplace_back("gap", global_average_precision(part.predictions, part.confidences, part.labels));
    if (needs_all() && with_class == static_cast<double>(rows.size())) add_if_defined(metrics, "auc", class_auc(rows));
    metrics.emplace_back("valid_loss", losses / with_class);
    const ClassCounts counts = count(rows);
    if (outputs_ == 2) metrics.emplace_back("f1", counts.of(1).f1());
    metrics.emplace_back("macro_f1", counts.macro_f1());
    return metrics;
  }

  std::optional<double> class_auc(std::span<const Index> rows) const {
    std::vector<RunningAuc::Positive> positives;
    for_each(rows, [&](Index row, Row own) {
      const std::int32_t wanted = targets_.classes[row];
      // Of two classes, the area is the second one's.
      if (outputs_ > 2 || wanted == 1) positives.emplace_back(wanted, own[wanted]);
    });
    return auc(rows, std::move(positives));
  }

  Metrics label_metrics(std::span<const Index> rows) const {
    std::vector<RunningAuc::Positive> positives;
    std::vector<float> wanted;
    Index right = 0;
    double losses = 0;
    for_each(rows, [&](Index row, Row own) {
      wanted.clear();
      targets_.append_values(row, outputs_, wanted);
      losses += mean_loss(own, wanted);
      for (std::int32_t label = 0; label < outputs_; ++label) {
        const bool holds = wanted[label] >= 0.5F;
        if (holds) positives.emplace_back(label, own[label]);
        right += (own[label] >= 0) == holds ? 1 : 0;
      }
    });
    Metrics metrics{{"accuracy", static_cast<double>(right) / static_cast<double>(std::ssize(rows) * outputs_)}};
    add_if_defined(metrics, "auc", auc(rows, std::move(positives)));
    const ClassCounts counts = count(rows);
    metrics.insert(metrics.end(), {{"valid_loss", losses / static_cast<double>(rows.size())},
                                   {"f1", counts.total().f1()},
                                   {"macro_f1", counts.macro_f1(outputs_)}});
    return metrics;
  }

  /// Its outputs are columns of the data, so the table is no larger than the targets.
  Metrics regression_metrics(std::span<const Index> rows) const {
    HostTensor<float> outputs{{std::ssize(rows), outputs_}};
    HostTensor<float> wanted = outputs;
    outputs.values.reserve(outputs.shape.elements());
    wanted.values.reserve(outputs.shape.elements());
    for_each(rows, [&](Index row, Row own) {
      outputs.values.insert(outputs.values.end(), own.begin(), own.end());
      targets_.append_values(row, outputs_, wanted.values);
    });
    Metrics metrics{{"rmse", rmse(outputs, wanted)}};
    add_if_defined(metrics, "pearson", pearson(outputs, wanted));
    add_if_defined(metrics, "spearman", spearman(outputs, wanted));
    return metrics;
  }

  const Head& head_;
  const Targets& targets_;
  Index outputs_;
  bool of_images_;
  std::vector<Mark> marks_;  // Where one class is picked.
  Spool table_;              // [examples, outputs] floats, if it needs all.
};

}  // namespace halfstep::detail::tasks
