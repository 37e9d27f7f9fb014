#pragma once

#include <halfstep/data/epoch_order.hpp>
#include <halfstep/data/read_ahead.hpp>
#include <halfstep/train/callbacks.hpp>
#include <halfstep/train/diagnose.hpp>
#include <halfstep/train/feed.hpp>
#include <halfstep/train/trainer_options.hpp>
#include <halfstep/train/warnings.hpp>

#include <chrono>

namespace halfstep::detail {

/// The steps of one call of `fit`, and what happens between them.
template <class D>
class Run {
 public:
  Run(const Context<D>& context, Optimizer& optimizer, Scaler& scaler, const TrainerOptions& options,
      const Feed<D>& feed, const Callbacks& callbacks, Index& epochs_begun)
      : context_(context),
        runtime_(runtime_of(context)),
        optimizer_(optimizer),
        scaler_(scaler),
        options_(options),
        feed_(feed),
        callbacks_(callbacks),
        epochs_begun_(epochs_begun) {
    progress.total_steps = total_steps(options, feed.size);
    progress.epochs = ceil_div(progress.total_steps, ceil_div(examples_per_epoch(options, feed.size), options.batch));
    progress.rank = replicas().rank();
    runtime_.labels = {}, runtime_.warnings.clear();
    runtime_.labels.grouped = options.group_by_size && options.shuffle;
  }

  /// Returns whether there was a checkpoint to go on from.
  bool resume() {
    return callbacks_.keeper && callbacks_.keeper->resume(runtime_, std::bind_front(&Run::visit_state, this));
  }

  /// `planned_bytes` is what the arena may take, or 0.
  void train(Index planned_bytes) {
    planned_bytes_ = planned_bytes, kept_step_ = progress.steps;
    if (std::is_same_v<D, Cpu> && has_visible_gpu())
      runtime_.warn("gpu",
                    "this machine has an NVIDIA GPU, but training runs on the CPU. Choose the CUDA device to use it.");
    Callbacks::call(callbacks_.on_start, progress);
    over_ = progress.steps >= progress.total_steps || (progress.steps > 0 && replicas().any(callbacks_.end_run()));
    progress.stopped = !over_ && replicas().any(options_.stop.stop_requested());
    try {
      while (!over_ && !progress.stopped) run_epoch();
    } catch (const TrainingFault& fault) {
      explain(fault);
    }
    for (const auto& hook : callbacks_.on_end) hook(progress);
    if (unsaved_) std::rethrow_exception(unsaved_);
  }

  Progress progress;
  int ranks_before = 1;  ///< Of the run that made the checkpoint.

 private:
  using Clock = std::chrono::steady_clock;

  struct Read {
    std::vector<Index> rows;
    std::vector<MicroBatch> passes;
    std::vector<typename Feed<D>::Batch> parts{};
  };

  /// A step whose result has not been read yet.
  struct Pending {
    StepResult result;
    std::vector<Index> rows;
    std::uint64_t random_step;
  };

  const Replicas& replicas() const { return context_.replicas(); }
  std::vector<MicroBatch> passes_of(const std::vector<Index>& rows) const {
    return micro_batches(std::ssize(rows), progress.plan.micro_batch, replicas());
  }

  Index epoch() const { return epochs_begun_ - 1; }

  void run_epoch() {
    if (position_ == 0) ++progress.epoch, ++epochs_begun_, epoch_examples_ = 0, epoch_sum_ = 0;
    last_report_ = Clock::now();
    const EpochOrder order(feed_.size, options_.shuffle, context_.options().seed, epoch(), options_.batch,
                           examples_per_epoch(options_, feed_.size), options_.group_by_size ? feed_.size_of : nullptr);
    const Index first = position_;
    const Index steps = least(order.batches() - first, progress.total_steps - progress.steps);
    require(steps > 0, "Trainer: the checkpoint is at batch ", first, " of an epoch that has ", order.batches());
    scaler_.find_scale(optimizer_, [&] {
      const std::vector<Index> rows = order.rows(first);
      backward_in_parts(context_, scaler_, feed_.of_rows(epoch()), rows, passes_of(rows));
    });
    ReadAhead ahead(steps, options_.readers, [&](Index number) {
      const std::vector<Index> rows = order.rows(first + number);
      auto read = std::make_shared<Read>(Read{rows, passes_of(rows)});
      for (const MicroBatch& pass : read->passes) {
        if (options_.readers > 0)
          read->parts.push_back(feed_.fetch(std::span(rows).subspan(pass.first, pass.count), epoch()));
      }
      return read;
    });
    for (Index number = 0; number < steps && !over_ && !progress.stopped; ++number) {
      read_and_step(ahead);
      position_ = (position_ + 1) % order.batches();
      after_step();
    }
  }

  /// A disk that fails for a moment must not cost the steps since the last checkpoint. Other ranks have gone on.
  void read_and_step(ReadAhead& ahead) try {
    step(*std::static_pointer_cast<Read>(waiting([&] { return ahead.next(); })));
  } catch (...) {
    if (!reading_ || callbacks_.keeper == nullptr || progress.steps == kept_step_ || replicas().size() > 1) throw;
    if (position_ == 0) --progress.epoch, --epochs_begun_;
    try {
      keep();
      context_.log(message("Reading the data failed. The checkpoint of step ", progress.steps, " is saved."));
    } catch (const Error& error) {
      context_.log(error.what());
    }
    throw;
  }

  void keep() {
    report();
    off_the_clock([&] { callbacks_.keeper->keep(progress.steps, runtime_, std::bind_front(&Run::visit_state, this)); });
    kept_step_ = progress.steps;
  }

  template <class Get>
  std::invoke_result_t<Get> waiting(const Get& get) {
    const auto start = Clock::now();
    reading_ = true;
    auto result = get();
    reading_ = false;
    progress.waiting_seconds += std::chrono::duration<double>(Clock::now() - start).count();
    return result;
  }

  void step(Read& read) {
    auto part = read.parts.begin();
    const RowsLoss<D> loss = [&](std::span<const Index> rows) {
      return feed_.loss(options_.readers > 0 ? std::move(*part++)
                                             : waiting([&] { return feed_.fetch(rows, epoch()); }));
    };
    const std::uint64_t random_step = runtime_.random.step;
    const auto work = [&] { return train_step(context_, optimizer_, scaler_, loss, read.rows, read.passes); };
    // The first step also makes the optimizer's state, so its graph would serve no other.
    StepResult result =
        std::exchange(has_stepped_, true) && options_.graphs && !runtime_.team ? as_graph(runtime_, work) : work();
    pending_.push_back({std::move(result), std::move(read.rows), random_step});
    ++progress.steps;
    if (pending_.size() % RecordBook::lines == 0) {
      for (const Pending& done : pending_) done.result.skipped();  // Reading them frees their page for the next ones.
    }
    if (planned_bytes_ > 0 && context_.memory().reserved_bytes > planned_bytes_) {
      planned_bytes_ = 0;
      context_.log(message("By step ", progress.steps, ", tensors have taken more memory than was planned."));
    }
  }

  void after_step() {
    const bool last = progress.steps == progress.total_steps, epoch_ends = progress.ends_epoch = position_ == 0 || last;
    const bool evaluates =
        last || (options_.evaluate_every > 0 ? progress.steps % options_.evaluate_every == 0 : epoch_ends);
    if (evaluates || epoch_ends || replicas().any(report_due())) report();
    if (evaluates) evaluate();
    if (epoch_ends) off_the_clock([&] { Callbacks::call(callbacks_.on_epoch, progress); });
    over_ = last || ((evaluates || epoch_ends) && replicas().any(callbacks_.end_run()));
    progress.stopped = !over_ && replicas().any(options_.stop.stop_requested());
    try {
      if (callbacks_.keeper && replicas().any(callbacks_.keeper->is_due(progress, over_))) keep();
    } catch (const Error&) {
      if (!over_ && !progress.stopped) throw;
      unsaved_ = std::current_exception();  // The run still ends in order, so that its model can be saved.
    }
    // Only after the checkpoint, since an unbroken run has no evaluation here.
    if (progress.stopped && !evaluates) report(), evaluate();
    if ((progress.stopped || over_) && !epoch_ends) Callbacks::call(callbacks_.on_epoch, progress);
  }

  bool report_due() const {
    if (options_.report_every > 0) return progress.steps % options_.report_every == 0;
    return Clock::now() - last_report_ > std::chrono::milliseconds(200);
  }

  void report() {
    if (pending_.empty()) return;
    double sum = 0;
    Index examples = 0, number = progress.steps - std::ssize(pending_);
    progress.recent.clear();
    for (const auto& [result, rows, random_step] : pending_) {
      progress.recent.push_back(
          {++number, result.loss(), result.lr(), result.scale(), result.norm(), result.skipped()});
      const double loss = result.loss() * static_cast<double>(rows.size());
      sum += loss, epoch_sum_ += loss, examples += std::ssize(rows);
      progress.skipped_steps += result.skipped() ? 1 : 0;
    }
    pending_.clear();
    progress.lr = progress.recent.back().lr;
    progress.loss = sum / static_cast<double>(examples);
    progress.epoch_loss = epoch_sum_ / static_cast<double>(epoch_examples_ += examples);
    progress.examples += examples;
    const auto now = Clock::now();
    progress.seconds += std::chrono::duration<double>(now - std::exchange(last_report_, now)).count();
    look_for_trouble(runtime_, Access::state(optimizer_), progress);
    collect_warnings();
    Callbacks::call(callbacks_.on_report, progress);
  }

  void evaluate() {
    off_the_clock([&] {
      if (options_.evaluate) {
        const ModeScope mode = context_.evaluation();
        progress.metrics = of_first_rank(options_.evaluate());
      }
      progress.evaluated_step = progress.steps;
      collect_warnings();
      Callbacks::call(callbacks_.on_evaluation, progress);
    });
  }

  /// What callbacks decide by must not differ even in its last bit.
  Metrics of_first_rank(Metrics metrics) const {
    Group* const group = runtime_.group();
    if (group == nullptr) return metrics;
    std::vector<char> names;
    std::vector<double> values;
    for (const auto& [name, value] : metrics)
      names.insert(names.end(), name.c_str(), name.c_str() + name.size() + 1), values.push_back(value);
    names = group->exchange("evaluating", names)[0], values = group->exchange("evaluating", values)[0];
    metrics.clear();
    const char* name = names.data();
    for (const double value : values) name += metrics.emplace_back(name, value).first.size() + 1;
    return metrics;
  }

  void off_the_clock(const auto& work) {
    const auto start = Clock::now();
    work();
    last_report_ += Clock::now() - start;
  }

  void collect_warnings() {
    for (std::size_t i = progress.warnings.size(); i < runtime_.warnings.size(); ++i)
      progress.warnings.push_back(runtime_.warnings[i].second);
  }

  /// A skipped step has changed no weight, so running its batch again shows what happened in it.
  [[noreturn, gnu::cold]] void explain(const TrainingFault& fault) {
    const std::vector<Pending> steps = pending_;
    if (replicas().size() == 1) report();  // The ranks see a fault at different times.
    // A device may have run ahead. A bad loss is the first one's fault, and a run of skips ends at the lowest scale.
    const Pending* step = nullptr;
    for (const Pending& next : steps) {
      if (fault.kind == Fault::loss_not_finite ? step == nullptr && !math::is_finite(next.result.loss())
                                               : next.result.skipped())
        step = &next;
    }
    if (fault.certain || step == nullptr) throw fault;
    const RandomPosition now = std::exchange(runtime_.random, {step->random_step});
    const std::string cause = explain_first_bad_value(runtime_, step->result.scale(), [&](Scaler& scaler) {
      backward_in_parts(context_, scaler, feed_.of_rows(epoch()), step->rows,
                        micro_batches(std::ssize(step->rows), progress.plan.micro_batch));
    });
    runtime_.random = now;
    throw TrainingFault(fault.kind, message("step ", progress.steps - (&steps.back() - step)),
                        cause.empty() ? fault.cause : cause, true);
  }

  [[gnu::cold]] void visit_state(const State& all) {
    const State state = all.part("trainer");
    state.setting("examples", feed_.size), state.setting("batch", options_.batch);
    state.setting("shuffle", options_.shuffle), state.setting("drop_last", options_.drop_last);
    state.setting("group_by_size", options_.group_by_size), state.setting("dropout", context_.training());
    StateOf{state}.circumstance("total_steps", progress.total_steps);
    StateOf{state}.circumstance("evaluate_every", options_.evaluate_every);
    state("steps", progress.steps), state("skipped_steps", progress.skipped_steps),
        state("examples", progress.examples);
    state("epoch", progress.epoch), state("epochs_begun", epochs_begun_), state("position", position_);
    state("epoch_examples", epoch_examples_), state("epoch_sum", epoch_sum_), state("epoch_loss", progress.epoch_loss);
    state("loss", progress.loss), state("lr", progress.lr), state("evaluated_step", progress.evaluated_step);
    state("seconds", progress.seconds), state("waiting_seconds", progress.waiting_seconds);
    state("micro_batch", progress.plan.micro_batch), state("recompute", progress.plan.recompute);
    if (!state.restoring()) ranks_before = replicas().size();
    state("ranks", ranks_before);
    visit_metrics(state.part("metrics"), progress.metrics);
    optimizer_.visit_state(all.part("optimizer"));
    scaler_.visit_state(all.part("scaler"));
    runtime_.labels.visit_state(state.part("labels"));
    visit_warnings(state.part("warnings"), runtime_);
    callbacks_.visit_state(all);
  }

  const Context<D>& context_;
  Runtime& runtime_;
  Optimizer& optimizer_;
  Scaler& scaler_;
  const TrainerOptions& options_;
  const Feed<D>& feed_;
  const Callbacks& callbacks_;
  Index& epochs_begun_;
  std::vector<Pending> pending_;
  Index position_ = 0;  // The batches of this epoch that are done.
  Index epoch_examples_ = 0, planned_bytes_ = 0, kept_step_ = 0;
  std::exception_ptr unsaved_;
  double epoch_sum_ = 0;
  bool over_ = false, has_stepped_ = false;
  bool reading_ = false;
  Clock::time_point last_report_;
};

}  // namespace halfstep::detail
