#pragma once

#include <halfstep/data/read_ahead.hpp>
#include <halfstep/tasks/averaging.hpp>
#include <halfstep/tasks/fingerprint.hpp>
#include <halfstep/tasks/labels/scorecard.hpp>
#include <halfstep/tasks/labels/target_scale.hpp>
#include <halfstep/tasks/record_spool.hpp>
#include <halfstep/tasks/tally.hpp>

namespace halfstep::detail::tasks {

/// Texts or images that are scored in their order. Several threads may fetch from them at once.
class OrderedInputs {
 public:
  virtual ~OrderedInputs() = default;

  virtual Batch batch(Index first, Index count) const = 0;
  virtual std::vector<ExampleId> ids(Index first, Index count) const = 0;
  /// For the memory plan: it needs only the shapes.
  virtual Batch largest_batch(Index count) const = 0;
  /// What so many readers' batches of that size hold, beyond one view of each example.
  virtual Index host_bytes(Index /*count*/, int /*readers*/) const { return 0; }
};

/// Texts or images to score.
class ClassifierSet final : public ScoredSet {
 public:
  /// The scale is the job's, which may learn it only when the weights are loaded.
  ClassifierSet(Head head, bool of_images, const TargetScale& job_scale)
      : scale(&job_scale), head_(std::move(head)), card_(head_, targets, of_images) {}

  Batch largest_batch(Index count) const override { return inputs->largest_batch(least(count, examples.size())); }

  Index host_bytes(Index pass_size) const override {
    const Index rows = least(pass_size, examples.size());
    const Index turn = least(most(floats_in_turn, rows * floats_in_row()), examples.size() * floats_in_row());
    // A turn's scores are copied as they grow, as they are gathered, and into the scorecard.
    const Index on_the_way = (rows * floats_in_row() + 5 * turn) * Index{sizeof(float)};
    return on_the_way + inputs->host_bytes(rows, readers) +
           (examples.ignores_labels ? 0 : card_.bytes(examples.size()));
  }

  void run_through(const Scorer& model, Index pass_size) override {
    run(model, pass_size, {}, [](const Turn& /*turn*/) {});
  }

  void score(const Scorer& model, Index pass_size) override {
    card_.clear();
    worst_.clear();
    run(model, pass_size, {.all = card_.needs_all()}, [&](const Turn& turn) {
      card_.add(turn.scores);
      for (Index i = 0; i < turn.count; ++i) note_if_bad(turn, i);
    });
  }

  std::vector<std::string> metric_names() const override { return card_.metric_names(); }
  Metrics metrics(std::span<const Index> rows) const override { return card_.metrics(rows); }
  decltype(Evaluation::classes) by_class() const override { return card_.by_class(row_range(0, examples.size())); }
  HtmlReport::Table worst_examples() const override { return worst_.table({"example", "label", "prediction", "loss"}); }
  std::optional<Verdicts> verdicts() const override { return card_.verdicts(); }

  std::any predict(const Scorer& model, Index pass_size) override {
    std::vector<Classification> all;
    all.reserve(examples.size());
    run(model, pass_size, {}, [&](const Turn& turn) {
      for (Index i = 0; i < turn.count; ++i) {
        Classification& own = all.emplace_back(Classification{.error = turn.fault(i)});
        if (!own.error.empty()) continue;
        if (has_head()) own = turn.scores.prediction(i);
        own.embedding = turn.embedding(i);
      }
    });
    return all;
  }

  void write_predictions(const Scorer& model, Index pass_size, const PredictionTarget& target) override {
    const bool has_columns = target.has_columns(outputs());
    const auto fill = [&](PredictionFiles* files) {
      run(model, pass_size, {.all = has_columns, .logits = target.logits}, [&](const Turn& turn) {
        if (files) write(turn, target, *files);
      });
    };
    write_on_first<PredictionFiles>(model.context.replicas(), fill, target, examples.size(),
                                    has_columns ? head_.labels : std::vector<std::string>{});
  }

  std::vector<ExampleId> ids(Index first, Index count) const override { return inputs->ids(first, count); }

  AnswerForm answer_form() const override {
    return {.key = has_head() ? "label" : nullptr,
            .problem = head_.problem,
            .scores = head_.labels,
            .separator = head_.separator.empty() ? " " : head_.separator};
  }

  std::string signature() const override {
    constexpr Index together = 1024;
    Fingerprint ids;
    for (Index first = 0; first < examples.size(); first += together) {
      for (const auto& id : inputs->ids(first, least(together, examples.size() - first))) ids.add(id.value_or(""));
    }
    return message(fingerprint, ", and ids with ", ids.checksum(), settings);
  }

  std::unique_ptr<const OrderedInputs> inputs;
  Targets targets;
  const TargetScale* scale;
  int readers = 0;
  /// For the report, by an example's number in the source.
  std::function<std::string(Index row)> describe;
  /// Those of the task's that shape the predictions.
  std::string settings;
  /// 0 unless embeddings are wanted.
  Index embedding_width = 0;
  bool unit_embeddings = false;

 private:
  /// The examples that all ranks score between two exchanges.
  struct Turn {
    Scores scores;
    Index first = 0;
    Index count = 0;
    std::map<Index, std::string> faults{};  // By row, from `first`.
    std::vector<float> embeddings{};

    /// NaNs for an example that could not be read.
    std::vector<float> embedding(Index row) const {
      const Index width = std::ssize(embeddings) / count;
      if (faults.contains(row)) return std::vector(width, std::numeric_limits<float>::quiet_NaN());
      return {embeddings.begin() + row * width, embeddings.begin() + (row + 1) * width};
    }
    std::string fault(Index row) const { return faults.contains(row) ? faults.at(row) : ""; }
  };

  static constexpr Index floats_in_turn = Index{1} << 18;

  Index outputs() const { return std::ssize(head_.labels); }
  /// A model without one gives only embeddings.
  bool has_head() const { return outputs() > 0; }
  Index floats_in_row() const { return outputs() + embedding_width; }

  /// Runs the model over all examples, and shows each turn to `take` on every rank. The passes are the same for any
  /// number of ranks.
  void run(const Scorer& network, Index pass_size, Scores::Detail detail,
           const std::function<void(const Turn&)>& take) {
    const ModeScope mode = network.context.evaluation();
    const Replicas& replicas = network.context.replicas();
    const Index size = examples.size();
    const Index passes = ceil_div(size, pass_size);
    // Several passes for each rank, so that their differences in length even out.
    const Index each = std::clamp<Index>(floats_in_turn / (pass_size * floats_in_row() * replicas.size()), 1, 64);
    const Index in_turn = each * replicas.size();
    const auto own_passes = [&](Index turn) { return replicas.share(least(in_turn, passes - turn * in_turn)); };
    const auto first_row = [&](Index own_pass) {
      return (own_pass / each * in_turn + own_passes(own_pass / each).first + own_pass % each) * pass_size;
    };
    ReadAhead ahead(passes / in_turn * each + replicas.share(passes % in_turn).count, readers, [&](Index own_pass) {
      const Index first = first_row(own_pass);
      auto batch = std::make_shared<Batch>(inputs->batch(first, least(pass_size, size - first)));
      for (Index row = first; row < least(first + pass_size, size); ++row) {
        batch->keys.push_back({.example = examples[row]});
        if (!targets.classes.empty()) batch->classes.push_back(targets.classes[row]);
      }
      return batch;
    });

    ScoringProgress progress(network.context, size);
    Tally unreadable;
    Turn turn{.scores = Scores(head_, detail)};
    for (Index number = 0; number < ceil_div(passes, in_turn); ++number) {
      turn.first = number * in_turn * pass_size;
      turn.count = least(in_turn * pass_size, size - turn.first);
      Packer own_faults;
      std::vector<float> own_embeddings;
      turn.scores.gather(replicas, [&] {
        for (Index i = 0; i < own_passes(number).count; ++i) {
          const Index first = first_row(number * each + i);
          const auto batch = std::static_pointer_cast<Batch>(ahead.next());
          for (const auto& [row, fault] : batch->faults) own_faults(first + row - turn.first, fault);
          Outputs given = network.run(*batch);
          if (has_head()) turn.scores.add((*scale)(std::move(given.logits)), batch->classes, first, network.precision);
          require_finite(given.embeddings, network,
                         [&] { return message("the embeddings from example ", first, " on"); });
          own_embeddings.insert(own_embeddings.end(), given.embeddings.begin(), given.embeddings.end());
          progress.reach(first + pass_size);
        }
      });
      turn.faults = gather_faults(replicas, own_faults.bytes);
      turn.embeddings = replicas.gather([&] { return std::move(own_embeddings); });
      if (unit_embeddings) normalize_rows(turn.embeddings, turn.count);
      for (const auto& [row, fault] : turn.faults) unreadable.add(fault);
      on_all(replicas, [&] { take(turn); });
    }
    without_prediction = unreadable.count();
    unreadable.report([&](std::string_view line) { network.context.log(line); },
                      "warning: examples that cannot be read, and so have no prediction");
  }

  static std::map<Index, std::string> gather_faults(const Replicas& replicas, const std::string& own) {
    const std::vector<char> all = replicas.gather([&] { return std::vector(own.begin(), own.end()); });
    std::map<Index, std::string> faults;
    for (Unpacker next({all.data(), all.size()}); !next.is_empty();) {
      Index row = 0;
      next(row);
      next(faults[row]);
    }
    return faults;
  }

  /// In the form of a prediction's label.
  ReportJson true_label(Index row) const {
    if (head_.problem == Problem::single_label)
      return targets.classes[row] < 0 ? ReportJson() : ReportJson(head_.labels[targets.classes[row]]);
    std::vector<float> values;
    targets.append_values(row, outputs(), values);
    ReportJson all = ReportJson::array();
    for (Index i = 0; i < outputs(); ++i) {
      if (head_.problem == Problem::regression) {
        all.push_back(rounded(values[i], 7));
      } else if (values[i] >= 0.5F) {
        all.push_back(head_.labels[i]);
      }
    }
    return head_.problem == Problem::regression && outputs() == 1 ? all[0] : all;
  }

  void note_if_bad(const Turn& turn, Index i) {
    const Index row = turn.first + i;
    const double loss = card_.loss(turn.scores, i, row);
    if (!worst_.would_keep(loss)) return;
    const std::string predicted = excerpt(plain_text(turn.scores.line(i, {})["label"]));
    worst_.keep(loss, [this, row, predicted, loss] {
      return WorstExamples::Cells{describe(examples[row]), excerpt(plain_text(true_label(row))), predicted,
                                  printed("%.3g", loss)};
    });
  }

  void write(const Turn& turn, const PredictionTarget& target, PredictionFiles& files) const {
    const std::vector<ExampleId> own_ids = inputs->ids(turn.first, turn.count);
    for (Index i = 0; i < turn.count; ++i) {
      const Index row = turn.first + i;
      const std::vector<float> embedding = examples.ignores_labels ? turn.embedding(i) : std::vector<float>{};
      PredictionExtras extras{.embedding = embedding, .error = turn.fault(i)};
      ReportJson line{{"id", id_json(row, own_ids[i])}};
      std::vector<double> scores;
      if (has_head() && extras.error.empty()) {
        line = turn.scores.line(i, line["id"], target.all_scores);
        scores = turn.scores.by_output(i);
        extras.scores = scores;
        extras.logits = turn.scores.logits(i);
      } else if (has_head()) {
        line.update({{"label", nullptr}, {"scores", nullptr}});
      }
      if (!examples.ignores_labels) line["true_label"] = true_label(row);
      add_group_and_fold(row, line);
      files.add(std::move(line), extras);
    }
  }

  WorstExamples worst_;
  Head head_;
  Scorecard card_;
};

}  // namespace halfstep::detail::tasks
