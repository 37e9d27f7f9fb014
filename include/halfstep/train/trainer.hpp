#pragma once

#include <halfstep/data/dataset.hpp>
#include <halfstep/optim/loss_scaler.hpp>
#include <halfstep/train/progress.hpp>

#include <algorithm>
#include <chrono>
#include <functional>
#include <span>
#include <utility>
#include <vector>

namespace halfstep {

struct TrainerOptions {
  Index epochs = 1;
  /// If positive, the run ends after this many steps or its epochs, whichever comes first.
  Index max_steps = 0;
  /// Examples per update. An epoch's last batch may be shorter.
  Index batch = 32;
  /// Examples per forward pass, if that is fewer. It changes the memory needed, not the update, BatchNorm aside.
  Index micro_batch = 0;
  bool shuffle = true;
  /// A report waits for the device, so by default they come five times a second. If positive, every so many steps.
  Index report_every = 0;
  /// Called after each epoch, in evaluation mode.
  std::function<Metrics()> evaluate{};
  StopToken stop{};
  /// Leave out each epoch's last batch if it is short.
  bool drop_last = false;
};

namespace detail {

inline Index examples_per_epoch(const TrainerOptions& options, Index examples) {
  return options.drop_last ? examples - examples % options.batch : examples;
}

}  // namespace detail

/// The steps that a run over so many examples takes: the length for its schedule.
inline Index total_steps(const TrainerOptions& options, Index examples) {
  detail::require(
      options.epochs > 0 && options.batch > 0 && options.micro_batch >= 0 && options.max_steps >= 0,
      "Trainer: epochs and batch must be positive, and micro_batch and max_steps not negative, but they are ",
      options.epochs, ", ", options.batch, ", ", options.micro_batch, " and ", options.max_steps);
  const Index steps = options.epochs * detail::ceil_div(detail::examples_per_epoch(options, examples), options.batch);
  return options.max_steps > 0 ? std::min(steps, options.max_steps) : steps;
}

/// The training loop, for any model, loss and metric.
template <class D = Cpu>
class Trainer {
 public:
  Trainer(const Context<D>& context, Optimizer& optimizer, Scaler& scaler, TrainerOptions options = {})
      : context_(context), optimizer_(optimizer), scaler_(scaler), options_(std::move(options)) {}

  /// `loss(data.batch(rows))` gives a micro-batch's loss. Each callback has on_report(const Progress&) or
  /// on_epoch(const Progress&), and may have finished(), which ends the run after an epoch, and on_end(Progress&).
  template <Dataset Data, class MakeLoss, class... Callbacks>
  Progress fit(const Data& data, const MakeLoss& loss, Callbacks&&... callbacks) {
    const auto all = static_cast<Index>(data.size());
    detail::require(all > 0, "Trainer: the training set is empty");
    progress_ = {.total_steps = total_steps(options_, all)};
    const Index size = detail::examples_per_epoch(options_, all);
    detail::require(size > 0, "Trainer: drop_last leaves none of ", all, " examples in batches of ", options_.batch);
    if (optimizer_.updates_statistics() && context_.training()) check_batches(data, loss, size);
    context_.log("Training on " + context_.description() + ", in " + optimizer_.precision());
    progress_.epochs = detail::ceil_div(progress_.total_steps, detail::ceil_div(size, options_.batch));
    pending_.clear();
    while (!finished() && (progress_.epoch == 0 || !(ends_run(callbacks) || ...))) {
      const std::vector<Index> order = begin_epoch(all);
      for (Index first = 0; first < size && !finished(); first += options_.batch) {
        const auto rows = std::span(order).subspan(first, std::min(options_.batch, size - first));
        pending_.emplace_back(step(data, loss, rows), std::ssize(rows));
        ++progress_.steps;
        if (report_due()) report(callbacks...);
      }
      if (!pending_.empty()) report(callbacks...);
      end_epoch(callbacks...);
    }
    (notify_end(callbacks), ...);
    return progress_;
  }

 private:
  using Clock = std::chrono::steady_clock;

  /// BatchNorm may refuse a single example, which would otherwise show only at the end of an epoch. Only the model
  /// knows, so it is tried; a forward pass changes nothing.
  template <class Data, class MakeLoss>
  void check_batches(const Data& data, const MakeLoss& loss, Index size) const {
    const Index whole = std::min(options_.batch, size), part = options_.micro_batch > 0 ? options_.micro_batch : whole;
    if (part < whole) context_.log("BatchNorm takes its statistics from each micro-batch, not from the whole batch.");
    const auto leaves_one = [&](Index batch) { return batch > 0 && (batch - 1) % part == 0; };
    const bool reaches_last = progress_.total_steps * options_.batch > size;
    if (!leaves_one(whole) && !(reaches_last && leaves_one(size % options_.batch))) return;
    const ModeScope mode = context_.no_grad();
    const Index rows[] = {0, size - 1};
    static_cast<void>(loss(data.batch(std::span<const Index>(rows))));  // Any other fault shows here, as itself.
    try {
      static_cast<void>(loss(data.batch(std::span<const Index>(rows, 1))));
    } catch (const Error& error) {
      detail::fail("Trainer: ", size, " examples in batches of ", options_.batch,
                   part < whole ? detail::message(" and micro-batches of ", part) : "", " leave one by itself; ",
                   leaves_one(whole) ? "change those sizes" : "set drop_last, or change the batch", ". ", error.what());
    }
  }

  template <class Data, class MakeLoss>
  StepResult step(const Data& data, const MakeLoss& loss, std::span<const Index> rows) {
    const Index size = std::ssize(rows), part = options_.micro_batch > 0 ? options_.micro_batch : size;
    try {
      for (Index first = 0; first < size; first += part) {
        context_.begin_micro_batch(first);
        scaler_.backward(loss(data.batch(rows.subspan(first, std::min(part, size - first)))));
      }
    } catch (...) {
      scaler_.discard();
      throw;
    }
    return scaler_.step(optimizer_);
  }

  bool finished() {
    progress_.stopped = options_.stop.stop_requested() && progress_.steps < progress_.total_steps;
    return progress_.stopped || progress_.steps == progress_.total_steps;
  }

  std::vector<Index> begin_epoch(Index size) {
    ++progress_.epoch;
    epoch_examples_ = 0;
    last_report_ = Clock::now();
    if (options_.shuffle) return shuffled_order(size, context_.options().seed, epochs_begun_++);
    std::vector<Index> order(size);
    std::iota(order.begin(), order.end(), 0);
    return order;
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
  std::vector<std::pair<StepResult, Index>> pending_;
  Index epochs_begun_ = 0;  // Over all calls of fit, so that each epoch has a new order.
  Index epoch_examples_ = 0;
  Clock::time_point last_report_;
};

}  // namespace halfstep
