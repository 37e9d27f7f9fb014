#pragma once

#include <halfstep/train/planner.hpp>
#include <halfstep/train/run.hpp>

namespace halfstep {

/// The training loop, for any model, loss and metric.
template <class D = Cpu>
class Trainer {
 public:
  Trainer(const Context<D>& context, Optimizer& optimizer, Scaler& scaler, TrainerOptions options = {})
      : context_(context), optimizer_(optimizer), scaler_(scaler), options_(std::move(options)) {}

  /// What `fit` would choose and need, found by calling `loss` on the largest examples while context.planning().
  /// It takes no tensor memory and changes no parameter. The Trainer keeps a choice for as long as that fits.
  template <Dataset Data, class MakeLoss, class... Callbacks>
  MemoryPlan plan(const Data& data, const MakeLoss& loss, Callbacks&&... callbacks) {
    check(static_cast<Index>(data.size()));
    shard();
    return choose(detail::Feed<D>(data, loss), (detail::host_bytes_of(callbacks) + ... + 0), options_);
  }

  /// `loss(data.batch(rows))` gives a micro-batch's loss. A callback has any of on_start, on_report, on_evaluation and
  /// on_epoch, which take a const Progress&, and perhaps finished(), on_end(Progress&) and visit_state(State).
  template <Dataset Data, class MakeLoss, class... Callbacks>
  Progress fit(const Data& data, const MakeLoss& loss, Callbacks&&... callbacks) {
    return train(detail::Feed<D>(data, loss), detail::Callbacks(callbacks...));
  }

 private:
  detail::Runtime& runtime() const { return detail::runtime_of(context_); }

  Index own_batch() const { return detail::ceil_div(options_.batch, context_.replicas().size()); }

  void shard() const {
    if (runtime().team) runtime().team->shard(detail::Access::state(optimizer_));
  }

  Progress train(const detail::Feed<D>& feed, const detail::Callbacks& callbacks) {
    check(feed.size);
    detail::require(feed.size_of || !options_.group_by_size,
                    "Trainer: group_by_size needs a data set with size_of(row)");
    detail::require(!context_.options().dry_run, "Trainer: a dry run can only plan");
    shard();
    detail::Run<D> run(context_, optimizer_, scaler_, options_, feed, callbacks, epochs_begun_);
    if (detail::Access::state(optimizer_).has_statistics() && context_.training())
      check_batches(feed.of_rows(), detail::examples_per_epoch(options_, feed.size), run.progress.total_steps);
    MemoryPlan& plan = run.progress.plan;
    plan = run.resume() && run.ranks_before == context_.replicas().size() ? choose_again(feed, callbacks, plan)
           : options_.plan_memory ? choose(feed, callbacks.host_bytes(), options_)
                                  : unplanned();
    detail::require(plan.refusal.empty(), "Trainer: ", plan.refusal);
    const detail::Recomputing recomputing(runtime(), plan.recompute);
    context_.log("Training on " + context_.description() + ", in " + optimizer_.precision());
    if (const int ranks = context_.replicas().size(); ranks > 1)
      context_.log(detail::message(ranks, " ranks share each batch of ", options_.batch));
    if (options_.plan_memory) {
      runtime().arena.reserve_planned(chosen_->pool_bytes);
      for (const auto& provision : chosen_->provisions) provision.second();
      detail::Planner<D>{context_, optimizer_, options_}.explain(*chosen_, feed.of_rows(),
                                                                 feed.size_of ? 0 : feed.size);
    }
    run.train(options_.plan_memory ? chosen_->arena_bytes : 0);
    return run.progress;
  }

  MemoryPlan choose(const detail::Feed<D>& feed, Index host_bytes, const TrainerOptions& options) {
    const std::vector<Index> rows = feed.largest(own_batch());
    if (options.shuffle) host_bytes += detail::EpochOrder::bytes(feed.size);
    chosen_ = detail::Planner<D>{context_, optimizer_, options}.choose(feed.of_rows(), rows, feed.typical_share(rows),
                                                                       host_bytes, chosen_);
    return chosen_->plan;
  }

  /// Sums round by the micro-batch, so a resumed run keeps its own, unless it is told another or that no longer fits.
  MemoryPlan choose_again(const detail::Feed<D>& feed, const detail::Callbacks& callbacks, const MemoryPlan& before) {
    TrainerOptions same = options_;
    if (same.micro_batch == 0) same.micro_batch = before.micro_batch;
    if (before.recompute && !same.recompute) same.recompute = true;
    chosen_.reset();
    MemoryPlan plan = options_.plan_memory ? choose(feed, callbacks.host_bytes(), same) : unplanned();
    if (!plan.fits()) plan = choose(feed, callbacks.host_bytes(), options_);
    if (plan.micro_batch != before.micro_batch) {
      context_.log(detail::message("The micro-batch was ", before.micro_batch, " and is now ", plan.micro_batch,
                                   ", so the bits will differ from an unbroken run's."));
    }
    return plan;
  }

  void check(Index examples) const {
    detail::require(examples > 0, "Trainer: the training set is empty");
    detail::require(total_steps(options_, examples) > 0, "Trainer: drop_last leaves none of ", examples,
                    " examples in batches of ", options_.batch);
    detail::require(options_.memory_limit_bytes >= 0, "Trainer: memory_limit_bytes must not be negative, but is ",
                    options_.memory_limit_bytes);
    detail::require(options_.plan_memory || options_.memory_limit_bytes == 0,
                    "Trainer: memory_limit_bytes needs plan_memory");
    detail::require(options_.readers >= 0, "Trainer: readers must not be negative, but is ", options_.readers);
    detail::require(options_.evaluate_every >= 0, "Trainer: evaluate_every must not be negative, but is ",
                    options_.evaluate_every);
    detail::require(!context_.planning(), "Trainer: a loss cannot itself use a Trainer");
  }

  MemoryPlan unplanned() const {
    return {.micro_batch = options_.micro_batch > 0 ? options_.micro_batch : own_batch(),
            .recompute = options_.recompute.value_or(context_.recomputing())};
  }

  /// BatchNorm may refuse a single example, which would otherwise show only at the end of an epoch. Only the model
  /// knows, so it is tried; a forward pass changes nothing.
  void check_batches(const detail::RowsLoss<D>& loss, Index size, Index steps) const {
    const Index whole = std::min(own_batch(), size), part = unplanned().micro_batch;
    if (part < whole) context_.log("BatchNorm takes its statistics from each micro-batch, not from the whole batch.");
    const Index ranks = context_.replicas().size();
    const bool shared = ranks > 1 && runtime().group()->options.shared_batch_norm;
    const auto leaves_one = [&](Index batch) {
      const Index largest = detail::ceil_div(batch, ranks), in_last_pass = (largest - 1) % part + 1;
      if (shared) return batch > 0 && in_last_pass == 1 && (batch - 1) % ranks == 0;
      return batch > 0 && (batch < 2 * ranks || in_last_pass == 1 || (batch / ranks - 1) % part == 0);
    };
    const bool reaches_last = steps * options_.batch > size;
    const bool always = leaves_one(std::min(options_.batch, size));
    if (!always && !(reaches_last && leaves_one(size % options_.batch))) return;
    const ModeScope mode = context_.no_grad();
    const detail::Alone alone(runtime());
    const Index rows[] = {0, size - 1};
    static_cast<void>(loss(rows));  // Any other fault shows here, as itself.
    try {
      static_cast<void>(loss({rows, 1}));
    } catch (const Error& error) {
      detail::fail("Trainer: ", size, " examples in batches of ", options_.batch,
                   part < whole ? detail::message(" and micro-batches of ", part) : "", " leave one by itself; ",
                   always ? "change those sizes" : "set drop_last, or change the batch", ". ", error.what());
    }
  }

  Context<D> context_;
  Optimizer& optimizer_;
  Scaler& scaler_;
  TrainerOptions options_;
  std::optional<detail::TracedStep> chosen_;
  Index epochs_begun_ = 0;  // Over all calls of fit, so that each epoch has a new order.
};

}  // namespace halfstep
