#pragma once

#include <halfstep/data/read_ahead.hpp>
#include <halfstep/tasks/fingerprint.hpp>
#include <halfstep/tasks/labels/scorecard.hpp>
#include <halfstep/tasks/labels/target_scale.hpp>
#include <halfstep/tasks/prediction_files.hpp>
#include <halfstep/tasks/record_spool.hpp>
#include <halfstep/tasks/tally.hpp>

namespace halfstep::detail::tasks {

/// Texts or images that are scored in their order. Several threads may fetch from them at once.
class OrderedInputs {
 public:
  /// Nothing for an example that is numbered.
  using Id = std::optional<std::string>;

  virtual ~OrderedInputs() = default;

  virtual Batch batch(Index first, Index count) const = 0;
  virtual std::vector<Id> ids(Index first, Index count) const = 0;
  /// For the memory plan: it needs only the shapes.
  virtual Batch largest_batch(Index count) const = 0;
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
    const Index turn = least(most(floats_in_turn, rows * outputs()), examples.size() * outputs());
    // A turn's scores are copied as they grow, as they are gathered, and into the scorecard.
    const Index on_the_way = (rows * outputs() + 4 * turn) * Index{sizeof(float)};
    return on_the_way + (examples.ignores_labels ? 0 : card_.bytes(examples.size()));
  }

  void score(Network& network, Index pass_size) override {
    card_.clear();
    run(network, pass_size, card_.needs_all(), [&](const Turn& turn) { card_.add(turn.scores); });
  }

  std::vector<std::string> metric_names() const override { return card_.metric_names(); }
  Metrics metrics(std::span<const Index> rows) const override { return card_.metrics(rows); }
  std::optional<Verdicts> verdicts() const override { return card_.verdicts(); }

  std::any predict(Network& network, Index pass_size) override {
    std::vector<Classification> all;
    all.reserve(examples.size());
    run(network, pass_size, false, [&](const Turn& turn) {
      for (Index i = 0; i < turn.scores.size(); ++i)
        all.push_back(turn.fault(i).empty() ? turn.scores.prediction(i) : Classification{.error = turn.fault(i)});
    });
    return all;
  }

  void write_predictions(Network& network, Index pass_size, const std::filesystem::path& folder) override {
    const Replicas& replicas = network.context.replicas();
    std::optional<PredictionFiles> files;
    on_all(replicas, [&] {
      if (replicas.rank() == 0) files.emplace(folder);
    });
    run(network, pass_size, false, [&](const Turn& turn) {
      if (files) write(turn, *files);
    });
    on_all(replicas, [&] {
      if (files) files->commit();
    });
  }

  std::string signature() const override {
    constexpr Index together = 1024;
    Fingerprint ids;
    for (Index first = 0; first < examples.size(); first += together) {
      for (const auto& id : inputs->ids(first, least(together, examples.size() - first))) ids.add(id.value_or(""));
    }
    return message(fingerprint, ", and ids with ", ids.checksum());
  }

  std::unique_ptr<const OrderedInputs> inputs;
  Targets targets;
  const TargetScale* scale;
  int readers = 0;

 private:
  /// The examples that all ranks score between two exchanges.
  struct Turn {
    Scores scores;
    Index first = 0;
    std::map<Index, std::string> faults{};  // By row, from `first`.

    std::string fault(Index row) const { return faults.contains(row) ? faults.at(row) : ""; }
  };

  static constexpr Index floats_in_turn = Index{1} << 18;

  Index outputs() const { return std::ssize(head_.labels); }

  /// Runs the model over all examples, and shows each turn to `take` on every rank. The passes are the same for any
  /// number of ranks.
  void run(Network& network, Index pass_size, bool keeps_all, const std::function<void(const Turn&)>& take) {
    const ModeScope mode = network.context.evaluation();
    const Replicas& replicas = network.context.replicas();
    const Index size = examples.size();
    const Index passes = ceil_div(size, pass_size);
    // Several passes for each rank, so that their differences in length even out.
    const Index each = std::clamp<Index>(floats_in_turn / (pass_size * outputs() * replicas.size()), 1, 64);
    const Index in_turn = each * replicas.size();
    const auto own_passes = [&](Index turn) { return replicas.share(least(in_turn, passes - turn * in_turn)); };
    const auto first_row = [&](Index own_pass) {
      return (own_pass / each * in_turn + own_passes(own_pass / each).first + own_pass % each) * pass_size;
    };
    ReadAhead ahead(passes / in_turn * each + replicas.share(passes % in_turn).count, readers, [&](Index own_pass) {
      const Index first = first_row(own_pass);
      return std::make_shared<Batch>(inputs->batch(first, least(pass_size, size - first)));
    });

    ScoringProgress progress(network.context, size);
    Tally unreadable;
    Turn turn{.scores = Scores(head_, keeps_all)};
    for (Index number = 0; number < ceil_div(passes, in_turn); ++number) {
      turn.first = number * in_turn * pass_size;
      Packer own_faults;
      turn.scores.gather(replicas, [&] {
        for (Index i = 0; i < own_passes(number).count; ++i) {
          const Index first = first_row(number * each + i);
          const auto batch = std::static_pointer_cast<Batch>(ahead.next());
          for (const auto& [row, fault] : batch->faults) own_faults(first + row - turn.first, fault);
          turn.scores.add((*scale)(network.run(*batch).logits), first, network.precision);
          progress.reach(first + pass_size);
        }
      });
      turn.faults = gather_faults(replicas, own_faults.bytes);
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

  void write(const Turn& turn, PredictionFiles& files) const {
    const std::vector<OrderedInputs::Id> ids = inputs->ids(turn.first, turn.scores.size());
    for (Index i = 0; i < std::ssize(ids); ++i) {
      const OrderedInputs::Id& own = ids[i];
      const ReportJson id = own ? ReportJson(*own) : ReportJson(turn.first + i);
      if (const std::string fault = turn.fault(i); fault.empty()) {
        files.add(turn.scores.line(i, id));
      } else {
        files.add({{"id", id}, {"label", nullptr}, {"scores", nullptr}}, fault);
      }
    }
  }

  Head head_;
  Scorecard card_;
};

}  // namespace halfstep::detail::tasks
