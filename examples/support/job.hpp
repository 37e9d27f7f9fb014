#pragma once

#include <exception>
#include <functional>
#include <halfstep/data/epoch_order.hpp>

#include "peak_memory.hpp"
#include "supervisor.hpp"

namespace examples {

using Fp32 = hs::Precision<float>;

/// A dry run only plans, and loads no weights.
enum class Mode { real, dry };

/// The part of a run that is the same whatever the model predicts.
template <class P, class D>
class Job {
 public:
  Job(const SharedFlags& flags, Mode mode)
      : context({.seed = flags.seed,
                 .threads = flags.threads,
                 .log = say,
                 .inference = flags.train.empty(),
                 .dry_run = mode == Mode::dry,
                 .replicas = replicas}),
        flags_(flags),
        pass_size_(flags.micro_batch > 0 ? std::min(flags.micro_batch, flags.batch) : flags.batch) {}

  /// Examples per forward pass of an evaluation.
  hs::Index pass_size() const { return pass_size_; }

  /// Applies --freeze, and returns the model's size in words. Before the weights are loaded, so that frozen ones never
  /// get a master copy.
  template <class Model>
  std::string freeze(Model& model) const {
    hs::freeze(model, flags_.freeze);
    hs::Index all = 0, frozen = 0;
    hs::for_each_parameter(model, [&](const std::string& /*path*/, const auto& parameter) {
      if (hs::detail::Access::state(parameter)->statistic) return;
      all += parameter.shape().elements();
      frozen += parameter.frozen() ? parameter.shape().elements() : 0;
    });
    if (frozen == all) throw hs::Error("--freeze leaves nothing to train");
    return hs::detail::message(all, " parameters (", frozen, " frozen)");
  }

  struct Hooks {
    std::function<hs::Metrics()> evaluate;
    /// Runs the model on so many of the largest examples to evaluate, and on those to predict.
    std::function<void(hs::Index count)> largest_evaluation;
    /// All ranks call it.
    std::function<void()> save;
    /// The number that --fp32-layers takes for the part of the encoder that holds a layer.
    std::function<std::optional<hs::Index>(const std::string& layer)> number_of;
  };

  /// Trains and saves, or without --train only evaluates. A dry run only returns the plan. `loss(model, batch)` also
  /// takes the model's twin in fp32, for --audit.
  template <class Model, class Data, class MakeLoss, class MakeTwin>
  hs::MemoryPlan run(Model& model, const Data& data, const MakeLoss& loss, const MakeTwin& make_twin,
                     const Recipe& recipe, const Hooks& hooks, const hs::StopToken& stop) {
    if (flags_.train.empty()) {
      say("Predicting on " + context.description() + ", in " + hs::precision_name<P>());
      progress_.metrics = hooks.evaluate();
      return {};
    }
    Supervisor& supervisor = supervisor_.emplace(model, flags_, recipe, context.options().dry_run);
    hs::TrainerOptions options = trainer_options(flags_, recipe);
    options.evaluate = [&] { return supervisor.completed(try_evaluation(hooks)); };
    options.stop = stop;
    options.plan_evaluation = hooks.largest_evaluation;
    hs::Optimizer optimizer = make_optimizer(model, recipe, flags_, hs::total_steps(options, data.size()));
    if (replicas.size() > 1 && !context.options().dry_run)
      say(hs::detail::message("The batch is ", flags_.batch, " over all ranks, and the learning rate ",
                              learning_rate(flags_, recipe)));
    hs::LossScaler<P> scaler;
    hs::Trainer trainer(context, optimizer, scaler, options);
    const auto own_loss = [&](auto batch) { return loss(model, std::move(batch)); };
    if (context.options().dry_run) return trainer.plan(data, own_loss, supervisor.best_weights);

    const auto audit = [&](const hs::MemoryPlan& plan) {
      const std::vector<hs::Index> rows = rows_to_audit(plan, data.size());
      const auto on_rows = [&](const auto& either) {
        if constexpr (requires { data.batch(rows, 0); }) {
          return loss(either, data.batch(rows, 0));
        } else {
          return loss(either, data.batch(rows));
        }
      };
      show(hs::audit(context, model, make_twin(), on_rows, {.lr = learning_rate(flags_, recipe)}), hooks);
    };
    Follow follow{*this};
    if (flags_.audit && flags_.resume) follow.before_first_step = audit;  // It is the resumed weights that matter.
    if (flags_.audit && !flags_.resume) audit(trainer.plan(data, own_loss));
    try {
      progress_ = trainer.fit(data, own_loss, hs::ProgressBar({.log_seconds = flags_.log_every > 0 ? 0.0 : 10.0}),
                              follow, supervisor.best_weights, supervisor.log, supervisor.checkpoints);
    } catch (const hs::Error& error) {
      rescue(follow, error, hooks);
      throw;
    }
    finish_training(hooks);
    return progress_.plan;
  }

  /// Whether the model has trained for long enough that a collapse is a failure.
  bool is_mature() const {
    return progress_.steps >=
           (progress_.steps == progress_.total_steps ? 10 : std::max<hs::Index>(100, progress_.total_steps / 4));
  }

  /// For the report, and for the warning of a collapse.
  void review(const std::vector<std::int32_t>& predictions, const std::vector<float>& confidences,
              const std::vector<std::int32_t>& labels, const std::vector<std::string>& names, bool held_out) {
    if (held_out && supervisor_ && supervisor_->log) supervisor_->log->set_predictions(predictions, labels, names);
    if (is_mature()) hs::check_predictions(context, predictions, confidences, labels, names);
  }

  /// Training rows to review when there is no validation data, a pass at a time.
  std::vector<std::vector<hs::Index>> sample_of(hs::Index size) const {
    const hs::detail::EpochOrder order(size, true, flags_.seed, -3, pass_size_, std::min<hs::Index>(size, 256));
    std::vector<std::vector<hs::Index>> passes(order.batches());
    for (hs::Index i = 0; i < order.batches(); ++i) passes[i] = order.rows(i);
    return passes;
  }

  /// The run's line of JSON.
  Json summary(hs::Index train_examples, hs::Index valid_examples) const {
    const bool trained = progress_.steps > 0;
    Json line{{"device", D::name},
              {"precision", hs::precision_name<P>()},
              {"ranks", replicas.size()},
              {"train_examples", train_examples},
              {"valid_examples", valid_examples},
              {"steps", progress_.steps},
              {"skipped_steps", progress_.skipped_steps},
              {"train_loss", trained ? Json(rounded(progress_.epoch_loss, 7)) : Json()},
              {"examples_per_second", trained ? Json(rounded(progress_.examples_per_second(), 4)) : Json()},
              {"peak_mib", peak_mib()}};
    if (trained) {
      // Reading the data may have taken more than training does.
      line["planned_mib"] = std::max(hs::detail::in_mib(progress_.plan.total()), peak_from_data_);
      line["micro_batch"] = progress_.plan.micro_batch;
      line["recompute"] = progress_.plan.recompute;
      line["input_wait"] = rounded(progress_.waiting_seconds / progress_.seconds, 2);
    }
    for (const auto& [name, value] : progress_.metrics) {
      if (!std::isnan(value)) line[name] = value;
    }
    if (!progress_.warnings.empty()) line["warnings"] = progress_.warnings;
    return line;
  }

  const hs::Context<D> context;

 private:
  struct Follow {
    Job& job;
    std::function<void(const hs::MemoryPlan&)> before_first_step{};
    bool started = false, ended = false;

    void on_start(const hs::Progress& progress) {
      job.progress_ = progress, job.pass_size_ = progress.plan.micro_batch;
      if (before_first_step) before_first_step(progress.plan);
      started = true;
    }
    void on_report(const hs::Progress& progress) const { job.progress_.steps = progress.steps; }
    void on_end(const hs::Progress& progress) { job.progress_ = progress, ended = true; }
  };

  /// A run that lacks only its last checkpoint still has a model to save.
  void rescue(const Follow& follow, const hs::Error& error, const Hooks& hooks) try {
    if (follow.ended) finish_training(hooks);
    if (follow.started && supervisor_->log) supervisor_->log->write_report(error.what());
  } catch (const hs::Error& another) {
    say(std::string("error: ") + another.what());
  }

  /// A validation example that overflows must not cost the trained model, so its error waits until that is saved.
  hs::Metrics try_evaluation(const Hooks& hooks) {
    try {
      failure_ = nullptr, evaluated_ = true;
      return hooks.evaluate();
    } catch (const hs::Error& error) {
      say(std::string("The evaluation failed: ") + error.what());
      failure_ = std::current_exception();
      return {};
    }
  }

  /// fp32 takes twice the memory, and an audit does not recompute.
  std::vector<hs::Index> rows_to_audit(const hs::MemoryPlan& plan, hs::Index size) const {
    const hs::Index count = std::min(size, std::max<hs::Index>(2, plan.recompute ? 0 : plan.micro_batch / 2));
    return hs::detail::EpochOrder(size, true, flags_.seed, 0, count, size).rows(0);
  }

  void show(hs::Audit audit, const Hooks& hooks) {
    std::set<hs::Index> numbers(flags_.fp32_layers.begin(), flags_.fp32_layers.end());
    const std::size_t given = numbers.size();
    for (const std::string& layer : audit.fragile) {
      if (const auto number = hooks.number_of(layer)) numbers.insert(*number);
    }
    std::string flag = "run again with --fp32-layers";
    for (const hs::Index number : numbers) flag += " " + std::to_string(number);
    if (numbers.size() > given) audit.advice.push_back(flag);
    say(audit.text());
    if (supervisor_->log) supervisor_->log->set_audit(std::move(audit));
  }

  void finish_training(const Hooks& hooks) {
    const auto& best = supervisor_->best_weights;
    if (best && best->best())
      say(hs::detail::message("Keeping the weights with the best ", supervisor_->goal->metric, ", ", *best->best(),
                              ", from epoch ", best->best_epoch()));
    // So that the groups and the report describe the weights that are saved.
    if ((best || !evaluated_) && !progress_.stopped) try_evaluation(hooks);
    if (!flags_.output.empty()) hooks.save(), supervisor_->log->write_report();
    say(flags_.output.empty() ? "The model is not saved; --output names a folder for it."
                              : "Saved the model in " + flags_.output);
    if (progress_.stopped && progress_.steps > 0 && !flags_.output.empty())
      say("To go on, run the same command with --resume.");
    if (failure_) std::rethrow_exception(failure_);
  }

  hs::Index peak_mib() const {
    return std::is_same_v<D, hs::Cpu> ? std::lround(peak_resident_mib()) : context.memory().reserved_bytes >> 20;
  }

  const SharedFlags& flags_;
  hs::Index pass_size_, peak_from_data_ = peak_mib();
  hs::Progress progress_;
  std::optional<Supervisor> supervisor_;
  std::exception_ptr failure_;
  bool evaluated_ = false;
};

}  // namespace examples
