#pragma once

#include <halfstep/tasks/examples.hpp>
#include <halfstep/tasks/network.hpp>
#include <halfstep/tasks/prediction_files.hpp>
#include <halfstep/tasks/results.hpp>
#include <halfstep/tasks/worst_examples.hpp>

#include <any>
#include <chrono>
#include <numeric>

namespace halfstep::detail::tasks {

/// One class for each example, for the report and for the warning of a collapse.
struct Verdicts {
  std::vector<std::string> names{};
  std::vector<std::int32_t> predictions{};
  std::vector<float> confidences{};
  std::vector<std::int32_t> labels{};
};

/// Examples to evaluate or to predict. They pass through the model a few at a time, and only what the metrics need of
/// each stays in memory. All ranks make each call that runs the model, share the work, and get all results.
class ScoredSet {
 public:
  virtual ~ScoredSet() = default;

  /// For the memory plan: a batch with the largest shapes, and what scoring takes on the host beside the examples.
  virtual Batch largest_batch(Index count) const = 0;
  virtual Index host_bytes(Index pass_size) const = 0;

  /// Runs the model, and keeps nothing.
  virtual void run_through(const Scorer& model, Index pass_size) = 0;

  /// Runs the model for the metrics.
  virtual void score(const Scorer& model, Index pass_size) = 0;
  /// Those that an evaluation gives, the main one first.
  virtual std::vector<std::string> metric_names() const = 0;
  /// Of some of `examples`.
  virtual Metrics metrics(std::span<const Index> rows) const = 0;
  virtual decltype(Evaluation::classes) by_class() const { return {}; }
  /// With a header.
  virtual HtmlReport::Table worst_examples() const = 0;
  /// Lets the model learn what is chosen on validation data, such as a threshold.
  virtual void calibrate() {}
  virtual std::optional<Verdicts> verdicts() const { return std::nullopt; }

  /// A vector of the task's Prediction.
  virtual std::any predict(const Scorer& model, Index pass_size) = 0;
  /// The first rank writes. Labelled examples get their labels beside their predictions.
  virtual void write_predictions(const Scorer& model, Index pass_size, const PredictionTarget& target) = 0;
  /// What those files depend on, beside the weights.
  virtual std::string signature() const = 0;
  virtual std::vector<ExampleId> ids(Index first, Index count) const = 0;
  virtual AnswerForm answer_form() const = 0;

  Selection examples;               ///< Those that are used.
  Index left_out = 0;               ///< For want of a label, or for a fault that shows only now.
  Index without_prediction = 0;     ///< Those that turned out to be unreadable.
  std::vector<std::string> groups;  ///< Each example's, if the metrics are wanted by group.
  std::vector<Index> folds;         ///< In cross-validation, the one that held each example out, from 0.
  std::string fingerprint;

 protected:
  ReportJson id_json(Index row, const ExampleId& id) const { return id ? ReportJson(*id) : ReportJson(examples[row]); }

  void add_group_and_fold(Index row, ReportJson& line) const {
    if (!groups.empty()) line["group"] = groups[row];
    if (!folds.empty()) line["fold"] = folds[row] + 1;
  }
};

inline std::vector<Index> row_range(Index first, Index count) {
  std::vector<Index> rows(count);
  std::iota(rows.begin(), rows.end(), first);
  return rows;
}

/// Runs `work` on all ranks. If it throws on one, it throws on all.
inline void on_all(const Replicas& replicas, const std::function<void()>& work) {
  replicas.gather([&] {
    work();
    return std::vector<char>();
  });
}

/// Calls fill(files) on all ranks, where only the first has files, and then commits those.
template <class Files, class... Arguments>
void write_on_first(const Replicas& replicas, const std::function<void(Files* files)>& fill,
                    const Arguments&... arguments) {
  std::optional<Files> files;
  on_all(replicas, [&] {
    if (replicas.rank() == 0) files.emplace(arguments...);
  });
  fill(files ? &*files : nullptr);
  on_all(replicas, [&] {
    if (files) files->commit();
  });
}

/// Throws unless all are finite. `whose` is called only then.
inline void require_finite(std::span<const float> outputs, const Scorer& model,
                           const std::function<std::string()>& whose) {
  if (std::all_of(outputs.begin(), outputs.end(), [](float x) { return math::is_finite(x); })) return;
  fail(whose(), " are not finite in ", model.precision, ": a weight is NaN, or an activation overflowed");
}

/// Says how far scoring has got, twice a minute.
class ScoringProgress {
 public:
  ScoringProgress(const AnyContext& context, Index examples) : context_(context), examples_(examples) {}

  void reach(Index row) {
    const auto now = std::chrono::steady_clock::now();
    if (now - last_line_ < std::chrono::seconds(30)) return;
    context_.log(message("scored ", least(row, examples_), "/", examples_));
    last_line_ = now;
  }

 private:
  const AnyContext& context_;
  Index examples_;
  std::chrono::steady_clock::time_point last_line_ = std::chrono::steady_clock::now();
};

}  // namespace halfstep::detail::tasks
