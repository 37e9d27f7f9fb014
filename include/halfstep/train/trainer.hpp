#pragma once

#include <halfstep/data/epoch_order.hpp>
#include <halfstep/data/read_ahead.hpp>
#include <halfstep/train/planner.hpp>

#include <algorithm>
#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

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
    const std::vector<Index> rows = largest_rows(data, options_.batch);
    const auto of_rows = [&](std::span<const Index> part) { return loss(data.batch(part)); };
    const Index order_bytes = options_.shuffle ? detail::EpochOrder::bytes(static_cast<Index>(data.size())) : 0;
    chosen_ = planner().choose(of_rows, rows, typical_share(data, rows), (host_bytes_of(callbacks) + ... + order_bytes),
                               chosen_);
    return chosen_->plan;
  }

  /// `loss(data.batch(rows))` gives a micro-batch's loss. Each callback has on_report(const Progress&) or
  /// on_epoch(const Progress&), and may have finished(), which ends the run after an epoch, and on_end(Progress&).
  template <Dataset Data, class MakeLoss, class... Callbacks>
  Progress fit(const Data& data, const MakeLoss& loss, Callbacks&&... callbacks) {
    const auto all = static_cast<Index>(data.size());
    check(all);
    detail::require(SizedDataset<Data> || !options_.group_by_size,
                    "Trainer: group_by_size needs a data set with size_of(row)");
    detail::require(!context_.options().dry_run, "Trainer: a dry run can only plan");
    const Index size = detail::examples_per_epoch(options_, all);
    const RowsLoss of_rows = [&](std::span<const Index> rows) { return loss(data.batch(rows)); };
    progress_ = {.total_steps = total_steps(options_, all)};
    if (optimizer_.updates_statistics() && context_.training()) check_batches(of_rows, size);
    progress_.plan = options_.plan_memory ? plan(data, loss, callbacks...) : unplanned();
    detail::require(progress_.plan.refusal.empty(), "Trainer: ", progress_.plan.refusal);
    const detail::Recomputing recomputing(runtime(), progress_.plan.recompute);
    if (options_.plan_memory) {
      runtime().arena.reserve_planned(chosen_->pool_bytes);
      planned_bytes_ = chosen_->arena_bytes;
      for (const auto& provision : chosen_->provisions) provision.second();
    }

    context_.log("Training on " + context_.description() + ", in " + optimizer_.precision());
    if (options_.plan_memory) planner().explain(*chosen_, of_rows, SizedDataset<Data> ? 0 : all);
    progress_.epochs = detail::ceil_div(progress_.total_steps, detail::ceil_div(size, options_.batch));
    pending_.clear();
    while (!finished() && (progress_.epoch == 0 || !(ends_run(callbacks) || ...))) {
      run_epoch(data, loss, callbacks...);
      if (!pending_.empty()) report(callbacks...);
      end_epoch(callbacks...);
    }
    (notify_end(callbacks), ...);
    return progress_;
  }

 private:
  using Clock = std::chrono::steady_clock;
  using RowsLoss = detail::RowsLoss<D>;

  detail::Runtime& runtime() const { return detail::runtime_of(context_); }
  detail::Planner<D> planner() const { return {context_, optimizer_, options_}; }

  void check(Index examples) const {
    detail::require(examples > 0, "Trainer: the training set is empty");
    detail::require(total_steps(options_, examples) > 0, "Trainer: drop_last leaves none of ", examples,
                    " examples in batches of ", options_.batch);
    detail::require(options_.memory_limit_bytes >= 0, "Trainer: memory_limit_bytes must not be negative, but is ",
                    options_.memory_limit_bytes);
    detail::require(options_.plan_memory || options_.memory_limit_bytes == 0,
                    "Trainer: memory_limit_bytes needs plan_memory");
    detail::require(options_.readers >= 0, "Trainer: readers must not be negative, but is ", options_.readers);
    detail::require(!context_.planning(), "Trainer: a loss cannot itself use a Trainer");
  }

  MemoryPlan unplanned() const {
    return {.micro_batch = options_.micro_batch > 0 ? options_.micro_batch : options_.batch,
            .recompute = options_.recompute.value_or(context_.recomputing())};
  }

  /// The size of the mean example over that of the largest ones.
  template <class Data>
  static double typical_share(const Data& data, const std::vector<Index>& largest) {
    double all = 0, worst = 0;
    if constexpr (SizedDataset<Data>) {
      const auto size = static_cast<Index>(data.size());
      for (Index row = 0; row < size; ++row) all += static_cast<double>(data.size_of(row)) / static_cast<double>(size);
      for (const Index row : largest)
        worst += static_cast<double>(data.size_of(row)) / static_cast<double>(largest.size());
    }
    return all > 0 ? all / worst : 1;
  }

  template <class Callback>
  static Index host_bytes_of(Callback& callback) {
    if constexpr (requires { callback.host_bytes(); }) {
      return callback.host_bytes();
    } else {
      return 0;
    }
  }

  /// BatchNorm may refuse a single example, which would otherwise show only at the end of an epoch. Only the model
  /// knows, so it is tried; a forward pass changes nothing.
  void check_batches(const RowsLoss& loss, Index size) const {
    const Index whole = std::min(options_.batch, size), part = unplanned().micro_batch;
    if (part < whole) context_.log("BatchNorm takes its statistics from each micro-batch, not from the whole batch.");
    const auto leaves_one = [&](Index batch) { return batch > 0 && (batch - 1) % part == 0; };
    const bool reaches_last = progress_.total_steps * options_.batch > size;
    if (!leaves_one(whole) && !(reaches_last && leaves_one(size % options_.batch))) return;
    const ModeScope mode = context_.no_grad();
    const Index rows[] = {0, size - 1};
    static_cast<void>(loss(rows));  // Any other fault shows here, as itself.
    try {
      static_cast<void>(loss({rows, 1}));
    } catch (const Error& error) {
      detail::fail("Trainer: ", size, " examples in batches of ", options_.batch,
                   part < whole ? detail::message(" and micro-batches of ", part) : "", " leave one by itself; ",
                   leaves_one(whole) ? "change those sizes" : "set drop_last, or change the batch", ". ", error.what());
    }
  }

  template <class Data, class MakeLoss, class... Callbacks>
  void run_epoch(const Data& data, const MakeLoss& loss, Callbacks&... callbacks) {
    using Batch = std::remove_cvref_t<decltype(data.batch(std::span<const Index>{}))>;
    const detail::EpochOrder order = begin_epoch(data);
    const Index part = progress_.plan.micro_batch,
                steps = std::min(order.batches(), progress_.total_steps - progress_.steps);
    struct Read {
      std::vector<Index> rows;
      std::vector<std::shared_ptr<Batch>> parts{};
    };
    const auto fetch = [&, epoch = epochs_begun_ - 1](std::span<const Index> rows) {
      if constexpr (requires { data.batch(rows, epoch); }) {
        return std::shared_ptr<Batch>(new Batch(data.batch(rows, epoch)));
      } else {
        return std::shared_ptr<Batch>(new Batch(data.batch(rows)));
      }
    };
    detail::ReadAhead ahead(steps, options_.readers, [&](Index number) {
      auto read = std::make_shared<Read>(Read{order.rows(number)});
      for (Index first = 0, size = std::ssize(read->rows); options_.readers > 0 && first < size; first += part)
        read->parts.push_back(fetch(std::span(read->rows).subspan(first, std::min(part, size - first))));
      return read;
    });
    for (Index number = 0; number < steps && !finished(); ++number) {
      const auto read = std::static_pointer_cast<Read>(waiting([&] { return ahead.next(); }));
      const auto part_loss = [&](std::span<const Index> rows) {
        const auto batch = options_.readers > 0 ? std::move(read->parts[(rows.data() - read->rows.data()) / part])
                                                : waiting([&] { return fetch(rows); });
        return loss(std::move(*batch));
      };
      step(part_loss, read->rows);
      ++progress_.steps;
      if (report_due()) report(callbacks...);
    }
  }

  auto waiting(const auto& get) {
    const auto start = Clock::now();
    auto result = get();
    progress_.waiting_seconds += std::chrono::duration<double>(Clock::now() - start).count();
    return result;
  }

  void step(const RowsLoss& loss, std::span<const Index> rows) {
    const Index part = progress_.plan.micro_batch;
    pending_.emplace_back(detail::train_step(context_, optimizer_, scaler_, loss, rows, part), std::ssize(rows));
    if (pending_.size() % detail::RecordBook::lines == 0) {
      for (const auto& done : pending_) done.first.skipped();  // Reading them frees their page for the next ones.
    }
    if (planned_bytes_ > 0 && context_.memory().reserved_bytes > planned_bytes_) {
      planned_bytes_ = 0;
      context_.log(
          detail::message("By step ", progress_.steps + 1, ", tensors have taken more memory than was planned."));
    }
  }

  bool finished() {
    progress_.stopped = options_.stop.stop_requested() && progress_.steps < progress_.total_steps;
    return progress_.stopped || progress_.steps == progress_.total_steps;
  }

  template <class Data>
  detail::EpochOrder begin_epoch(const Data& data) {
    ++progress_.epoch;
    epoch_examples_ = 0;
    last_report_ = Clock::now();
    std::function<Index(Index)> size_of;
    if constexpr (SizedDataset<Data>) {
      if (options_.group_by_size) size_of = [&data](Index row) { return static_cast<Index>(data.size_of(row)); };
    }
    const auto size = static_cast<Index>(data.size());
    return {size,
            options_.shuffle,
            context_.options().seed,
            epochs_begun_++,
            options_.batch,
            detail::examples_per_epoch(options_, size),
            size_of};
  }

  bool report_due() const {
    if (options_.report_every > 0) return progress_.steps % options_.report_every == 0;
    return Clock::now() - last_report_ > std::chrono::milliseconds(200);
  }

  template <class... Callbacks>
  void report(Callbacks&... callbacks) {
    double sum = 0;
    Index examples = 0;
    for (const auto& [result, count] : std::exchange(pending_, {})) {
      sum += result.loss() * static_cast<double>(count);
      examples += count;
      progress_.skipped_steps += result.skipped() ? 1 : 0;
      progress_.lr = result.lr();
    }
    const double earlier = progress_.epoch_loss * static_cast<double>(epoch_examples_);
    progress_.loss = sum / static_cast<double>(examples);
    progress_.epoch_loss = (earlier + sum) / static_cast<double>(epoch_examples_ += examples);
    progress_.examples += examples;
    const auto now = Clock::now();
    progress_.seconds += std::chrono::duration<double>(now - std::exchange(last_report_, now)).count();
    (notify_report(callbacks), ...);
  }

  template <class... Callbacks>
  void end_epoch(Callbacks&... callbacks) {
    if (options_.evaluate) {
      const ModeScope mode = context_.evaluation();
      progress_.metrics = options_.evaluate();
    }
    (notify_epoch(callbacks), ...);
  }

  template <class Callback>
  void notify_report(Callback& callback) const {
    if constexpr (requires { callback.on_report(progress_); }) {
      callback.on_report(progress_);
    } else {
      static_assert(
          requires { callback.on_epoch(progress_); },
          "halfstep: a callback needs on_report(const Progress&) or on_epoch(const Progress&).");
    }
  }

  template <class Callback>
  void notify_epoch(Callback& callback) const {
    if constexpr (requires { callback.on_epoch(progress_); }) callback.on_epoch(progress_);
  }

  template <class Callback>
  static bool ends_run(Callback& callback) {
    if constexpr (requires { callback.finished(); }) {
      return callback.finished();
    } else {
      return false;
    }
  }

  template <class Callback>
  void notify_end(Callback& callback) {
    if constexpr (requires { callback.on_end(progress_); }) callback.on_end(progress_);
  }

  Context<D> context_;
  Optimizer& optimizer_;
  Scaler& scaler_;
  TrainerOptions options_;
  Progress progress_;
  std::optional<detail::TracedStep> chosen_;
  std::vector<std::pair<StepResult, Index>> pending_;
  Index epochs_begun_ = 0;  // Over all calls of fit, so that each epoch has a new order.
  Index epoch_examples_ = 0, planned_bytes_ = 0;
  Clock::time_point last_report_;
};

}  // namespace halfstep
