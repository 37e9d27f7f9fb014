#pragma once

#include <halfstep/train/fitting.hpp>
#include <halfstep/train/train_step.hpp>
#include <halfstep/train/trainer_options.hpp>

#include <limits>
#include <set>
#include <vector>

namespace halfstep::detail {

/// Finds out what a Trainer's steps need, by tracing them.
template <class D>
struct Planner {
  const Context<D>& context;
  Optimizer& optimizer;
  const TrainerOptions& options;

  /// `rows` are the worst batch, largest first, of which an ordinary one has the `typical` share.
  [[gnu::cold]] TracedStep choose(const RowsLoss<D>& loss, const std::vector<Index>& rows, double typical,
                                  Index host_bytes, const std::optional<TracedStep>& earlier) const {
    runtime().arena.trim();
    const bool batch_norm = Access::state(optimizer).has_statistics() && context.training();
    const auto recomputes = context.recomputing() ? options.recompute.value_or(true) : options.recompute;
    const std::tuple premises(std::ssize(rows), batch_norm, recomputes);
    std::optional<MemoryAround> around;
    const auto with_allowance = [&](Index micro_batch, bool recompute) {
      TracedStep step = trace(loss, rows, micro_batch, recompute);
      if (!around) around = runtime().memory_around();  // Only now, since the first trace wakes libraries.
      step.premises = premises;
      // Readers hold whole batches.
      const Index held = options.readers > 0 ? (options.readers + 2) * ceil_div(std::ssize(rows), micro_batch) : 1;
      step.plan.allowance +=
          around->process + around->growth + (on_cpu ? host_bytes + held * step.host_batch_bytes : 0);
      step.plan.limit = options.memory_limit_bytes > 0 ? options.memory_limit_bytes
                        : around->free ? *around->free / sharers() + around->process + runtime().arena_bytes()
                                       : std::numeric_limits<Index>::max();
      if (Group* group = runtime().group()) agree(*group, step.plan);
      return step;
    };
    if (earlier && earlier->plan.fits() && earlier->premises == premises) {
      if (TracedStep same = with_allowance(earlier->plan.micro_batch, earlier->plan.recompute); same.plan.fits())
        return same;
    }
    return Fitting{with_allowance,
                   std::ssize(rows),
                   options.micro_batch,
                   recomputes,
                   batch_norm,
                   optimizer.precision() != "pure-bf16",
                   efficient_rows / typical}
        .choose();
  }

  /// Logs the plan, and why it may be too low. `unsized` counts the examples of a data set without `size_of`.
  [[gnu::cold]] void explain(const TracedStep& step, const RowsLoss<D>& loss, Index unsized) const {
    const MemoryPlan& plan = step.plan;
    const bool limited = plan.limit < std::numeric_limits<Index>::max();
    context.log(message("Memory: ", plan.description(),
                        limited
                            ? message(" of ", plan.limit >> 20, options.memory_limit_bytes > 0 ? " allowed" : " free")
                            : ", of an unknown amount free",
                        "; ", plan.micro_batch, plan.micro_batch == 1 ? " example" : " examples", " at a time",
                        plan.recompute ? ", with recomputation" : "",
                        options.evaluate && !options.plan_evaluation ? "; evaluation is not planned" : ""));
    if (options.recompute.value_or(false) && !step.may_recompute)
      context.log("Nothing is recomputed, because the model does not call recompute_if_needed.");
    if (step.read_values) context.log("The loss reads values on the host, so the plan is for those being 0.");
    if (sizes_differ(loss, unsized, plan.micro_batch))
      context.log("The examples differ in size, so the plan may be too low; give the data set a size_of(row).");
  }

 private:
  static constexpr bool on_cpu = std::is_same_v<D, Cpu>;
  /// With fewer rows, reading the weights costs a product more than recomputation would.
  static constexpr double efficient_rows = on_cpu ? 128 : 2048;

  Runtime& runtime() const { return runtime_of(context); }
  Index sharers() const { return on_cpu && runtime().group() != nullptr ? runtime().group()->local_size : 1; }

  /// Every rank is left with the room that the tightest has, so that all choose alike.
  static void agree(Group& group, MemoryPlan& plan) {
    plan.allowance += Index{on_cpu ? 32 : 768} << 20;  // For what is on its way. NCCL connects in the first step.
    for (const auto& room : group.exchange("planning memory", std::vector{plan.limit - plan.total()})) {
      if (room[0] < plan.limit - plan.total()) plan.limit = most(0, plan.total() + room[0]);
    }
  }

  [[gnu::cold]] TracedStep trace(const RowsLoss<D>& loss, std::vector<Index> rows, Index part, bool recompute) const {
    Tracing tracing(runtime(), recompute);
    auto copy = Access::make<Optimizer>(Access::state(optimizer).for_tracing(tracing.trace()));
    NoScaler scaler;
    try {
      train_step(context, copy, scaler, loss, rows, micro_batches(std::ssize(rows), part));
      // The second step holds all state, and has its worst part after another, which leaves a little behind.
      if (2 * part <= std::ssize(rows)) std::rotate(rows.begin(), rows.begin() + part, rows.begin() + 2 * part);
      train_step(context, copy, scaler, loss, rows, micro_batches(std::ssize(rows), part));
      const double product_rows = tracing.result(part).product_rows;
      if (options.plan_evaluation) {
        const ModeScope mode = context.evaluation();
        options.plan_evaluation(part);
      }
      TracedStep step = tracing.result(part);
      step.product_rows = product_rows;
      step.plan.allowance += Access::state(copy).bytes_not_yet_taken();  // Other batches may reach other layers.
      step.arena_bytes = step.plan.total();
      return step;
    } catch (const std::exception& error) {
      if (!tracing.trace().read_values) throw;
      fail(
          "Trainer: planning gave the loss zeros for the values that it read, and then it failed; test "
          "context.planning() there, or turn plan_memory off. ",
          error.what());
    }
  }

  /// In pairs, since BatchNorm may refuse a single example.
  [[gnu::cold]] bool sizes_differ(const RowsLoss<D>& loss, Index examples, Index micro_batch) const {
    constexpr Index samples = 8;
    std::set<Index> peaks;
    for (Index i = 0; i < least(samples, examples / 2); ++i) {
      const Index row = i * (examples / least(samples, examples / 2)), pair[] = {row, row + 1};
      Tracing tracing(runtime(), false);
      const Index before = tracing.trace().arena.use().bytes;
      static_cast<void>(loss(std::span<const Index>(pair).first(least(Index{2}, micro_batch))));
      peaks.insert(tracing.trace().arena.use().peak_bytes - before);
    }
    return peaks.size() > 1;
  }
};

}  // namespace halfstep::detail
