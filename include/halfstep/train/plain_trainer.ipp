#pragma once

#include <halfstep/train/plain_trainer.hpp>
#include <halfstep/train/planner.hpp>
#include <halfstep/train/run.hpp>

namespace halfstep::detail {

HALFSTEP_CORE_INLINE PlainTrainer::PlainTrainer(const AnyContext& context, Optimizer& optimizer, Scaler& scaler,
                                                TrainerOptions options)
    : context_(context),
      optimizer_(Access::state(optimizer).borrow()),
      scaler_(Access::state(scaler).borrow()),
      options_(std::move(options)) {}

[[gnu::cold]] HALFSTEP_CORE_INLINE MemoryPlan PlainTrainer::plan(const Feed& feed, Index host_bytes) {
  const auto optimizer = optimizer_.lock("Trainer");
  prepare(feed, *optimizer);
  chosen_ = Planner{context_, *optimizer, options_, feed, host_bytes}.choose(chosen_, false);
  return chosen_->plan;
}

[[gnu::cold]] HALFSTEP_CORE_INLINE Progress PlainTrainer::fit(const Feed& feed, const Callbacks& callbacks) {
  const auto optimizer = optimizer_.lock("Trainer");
  const auto scaler = scaler_.lock("Trainer");
  prepare(feed, *optimizer);
  require(feed.size_of || !options_.group_by_size, "Trainer: group_by_size needs a data set with size_of(row)");
  require(!context_.options().dry_run, "Trainer: a dry run can only plan");
  for (const Callback& callback : callbacks.all()) {
    if (const WeightKeeper* keeper = callback.weight_keeper)
      optimizer->require_kept(keeper->kept_parameters, keeper->keeper_name);
  }

  last_run_ = {};
  Progress& progress = last_run_.progress;
  Run run({.context = context_,
           .optimizer = *optimizer,
           .scaler = *scaler,
           .options = options_,
           .feed = feed,
           .callbacks = callbacks,
           .epochs_begun = epochs_begun_,
           .outcome = last_run_});
  if (optimizer->has_statistics() && context_.training()) check_batches(feed, progress.total_steps);
  const bool resumed = run.resume();
  if (progress.steps < progress.total_steps) optimizer->require_schedule_for(progress.total_steps - progress.steps);

  const Planner planner{context_, *optimizer, options_, feed, callbacks.host_bytes()};
  progress.plan = resumed ? choose_again(planner, progress.plan) : choose(planner);
  require(progress.plan.refusal.empty(), "Trainer: ", progress.plan.refusal);
  Runtime& runtime = runtime_of(context_);
  const Recomputing recomputing(runtime, progress.plan.recompute);
  context_.log(message("Training on ", context_.description(), ", in ", optimizer->precision()));
  if (const int ranks = context_.replicas().size(); ranks > 1)
    context_.log(message(ranks, " ranks share each batch of ", options_.batch));
  if (options_.plan_memory) {
    runtime.arena.reserve_planned(chosen_->pool_bytes);
    for (const auto& provision : chosen_->provisions) provision.second();
    planner.explain(*chosen_);
  }
  run.train(options_.plan_memory ? chosen_->arena_bytes : 0);
  return progress;
}

[[gnu::cold]] HALFSTEP_CORE_INLINE void PlainTrainer::prepare(const Feed& feed, OptimizerState& optimizer) const {
  require(feed.size > 0, "Trainer: the training set is empty");
  require(total_steps(options_, feed.size) > 0, "Trainer: drop_last leaves none of ", feed.size,
          " examples in batches of ", options_.batch);
  require(options_.memory_limit_bytes >= 0, "Trainer: memory_limit_bytes must not be negative, but is ",
          options_.memory_limit_bytes);
  require(options_.plan_memory || options_.memory_limit_bytes == 0, "Trainer: memory_limit_bytes needs plan_memory");
  require(options_.readers >= 0, "Trainer: readers must not be negative, but is ", options_.readers);
  require(options_.evaluate_every >= 0, "Trainer: evaluate_every must not be negative, but is ",
          options_.evaluate_every);
  require(!context_.planning(), "Trainer: a loss cannot itself use a Trainer");
  require(&optimizer.runtime() == &runtime_of(context_), "Trainer: the optimizer's model belongs to another context");
  if (Reducer* reducer = reducer_of(runtime_of(context_))) reducer->shard(optimizer);
}

HALFSTEP_CORE_INLINE MemoryPlan PlainTrainer::unplanned() const {
  return {.micro_batch = options_.micro_batch > 0 ? options_.micro_batch : own_batch(),
          .recompute = options_.recompute.value_or(context_.recomputing())};
}

[[gnu::cold]] HALFSTEP_CORE_INLINE MemoryPlan PlainTrainer::choose(const Planner& planner) {
  if (!options_.plan_memory) return unplanned();
  chosen_ = planner.choose(chosen_, true);
  return chosen_->plan;
}

[[gnu::cold]] HALFSTEP_CORE_INLINE MemoryPlan PlainTrainer::choose_again(const Planner& planner,
                                                                         const MemoryPlan& before) {
  TrainerOptions same = options_;
  if (same.micro_batch == 0) same.micro_batch = before.micro_batch;
  if (before.recompute && !same.recompute) same.recompute = true;
  chosen_.reset();
  MemoryPlan plan = choose({context_, planner.optimizer, same, planner.feed, planner.host_bytes});
  if (!plan.fits()) plan = choose(planner);
  if (plan.micro_batch != before.micro_batch) {
    context_.log(message("The micro-batch was ", before.micro_batch, " and is now ", plan.micro_batch,
                         ", so the bits will differ from an unbroken run's."));
  }
  return plan;
}

[[gnu::cold]] HALFSTEP_CORE_INLINE void PlainTrainer::check_batches(const Feed& feed, Index steps) const {
  Runtime& runtime = runtime_of(context_);
  const Index size = examples_per_epoch(options_, feed.size);
  const Index whole = least(own_batch(), size), part = unplanned().micro_batch;
  if (part < whole) context_.log("BatchNorm takes its statistics from each micro-batch, not from the whole batch.");
  const Index ranks = context_.replicas().size();
  const bool shared = ranks > 1 && runtime.group()->options.shared_batch_norm;
  const auto leaves_one = [&](Index batch) {
    const Index largest = ceil_div(batch, ranks), in_last_pass = (largest - 1) % part + 1;
    if (shared) return batch > 0 && in_last_pass == 1 && (batch - 1) % ranks == 0;
    return batch > 0 && (batch < 2 * ranks || in_last_pass == 1 || (batch / ranks - 1) % part == 0);
  };
  const bool reaches_last = steps > size / options_.batch;
  const bool always = leaves_one(least(options_.batch, size));
  if (!always && !(reaches_last && leaves_one(size % options_.batch))) return;
  const ModeScope mode = context_.no_grad();
  const Alone alone(runtime);
  const RowsLoss forward = feed.of_rows();
  const Index rows[] = {0, size - 1};
  forward(rows);  // Any other fault shows here, as itself.
  try {
    forward({rows, 1});
  } catch (const Error& error) {
    fail("Trainer: ", size, " examples in batches of ", options_.batch,
         part < whole ? message(" and micro-batches of ", part) : "", " leave one by itself; ",
         always ? "change those sizes" : "set drop_last, or change the batch", ". ", error.what());
  }
}

}  // namespace halfstep::detail
