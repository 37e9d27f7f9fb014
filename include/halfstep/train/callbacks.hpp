#pragma once

#include <halfstep/backend/runtime.hpp>
#include <halfstep/tensor/state.hpp>
#include <halfstep/train/progress.hpp>

namespace halfstep::detail {

using VisitState = std::function<void(State)>;

/// A callback that saves and restores a whole run.
class RunKeeper {
 public:
  virtual ~RunKeeper() = default;
  virtual bool resume(Runtime& runtime, const VisitState& run) = 0;
  /// Asked after each step, and after any evaluation that follows it.
  virtual bool is_due(const Progress& progress, bool last) = 0;
  virtual void keep(Index step, Runtime& runtime, const VisitState& run) = 0;
};

/// What a callback has yet to take on the host, for the memory plan.
template <class C>
Index host_bytes_of(C& callback) {
  if constexpr (requires { callback.host_bytes(); }) {
    return callback.host_bytes();
  } else if constexpr (requires { callback->host_bytes(); }) {
    return callback ? callback->host_bytes() : 0;
  } else {
    return 0;
  }
}

/// A run's callbacks without their types, so that the loop is compiled once.
struct Callbacks {
  using Hooks = std::vector<std::function<void(const Progress&)>>;
  Hooks on_start, on_report, on_evaluation, on_epoch;
  std::vector<std::function<void(Progress&)>> on_end;
  std::vector<std::function<bool()>> finished;
  RunKeeper* keeper = nullptr;

  template <class... All>
  explicit Callbacks(All&... all) {
    (add(all), ...);
  }

  static void call(const Hooks& hooks, const Progress& progress) {
    for (const auto& hook : hooks) hook(progress);
  }

  bool end_run() const {
    return std::any_of(finished.begin(), finished.end(), [](const auto& asks) { return asks(); });
  }

  Index host_bytes() const {
    Index sum = 0;
    for (const auto& bytes : host_bytes_) sum += bytes();
    return sum;
  }

  /// By name, so that a resumed run may have other callbacks, or another order.
  void visit_state(const State& state) const {
    std::string names;
    for (const auto& [name, visits] : states_) {
      for (std::size_t i = 0; i < visits.size(); ++i)
        visits[i](state.part(message("callbacks.", name, ".", i))), names += (names.empty() ? "" : ", ") + name;
    }
    StateOf{state}.circumstance("callbacks", names.empty() ? "none" : names);
  }

 private:
  template <class C>
  static std::string state_name() {
    if constexpr (requires { C::state_name; }) {
      return std::string(C::state_name);
    } else {
      return "own";
    }
  }

  template <class C>
  void add(C& c) {
    static_assert(
        std::is_base_of_v<RunKeeper, C> || requires(const Progress& p) { c.on_report(p); } ||
            requires(const Progress& p) { c.on_evaluation(p); } || requires(const Progress& p) { c.on_epoch(p); },
        "halfstep: a callback needs on_report, on_evaluation or on_epoch, each of which takes a const Progress&.");
    if constexpr (requires(const Progress& p) { c.on_start(p); })
      on_start.push_back([&c](const Progress& p) { c.on_start(p); });
    if constexpr (requires(const Progress& p) { c.on_report(p); })
      on_report.push_back([&c](const Progress& p) { c.on_report(p); });
    if constexpr (requires(const Progress& p) { c.on_evaluation(p); })
      on_evaluation.push_back([&c](const Progress& p) { c.on_evaluation(p); });
    if constexpr (requires(const Progress& p) { c.on_epoch(p); })
      on_epoch.push_back([&c](const Progress& p) { c.on_epoch(p); });
    if constexpr (requires(Progress & p) { c.on_end(p); }) on_end.push_back([&c](Progress& p) { c.on_end(p); });
    if constexpr (requires { c.finished(); }) finished.push_back([&c] { return c.finished(); });
    if constexpr (requires(State state) { c.visit_state(state); })
      states_[state_name<C>()].push_back([&c](State state) { c.visit_state(std::move(state)); });
    host_bytes_.push_back([&c] { return host_bytes_of(c); });
    if constexpr (std::is_base_of_v<RunKeeper, C>) {
      require(keeper == nullptr, "Trainer: a run takes only one Checkpoints");
      keeper = &c;
    }
  }

  /// For a callback that a program uses only at times.
  template <class C>
  void add(std::optional<C>& c) {
    if (c) add(*c);
  }

  std::map<std::string, std::vector<VisitState>> states_;
  std::vector<std::function<Index()>> host_bytes_;
};

inline void visit_metrics(const State& state, Metrics& metrics) {
  auto count = std::ssize(metrics);
  state("count", count);
  metrics.resize(count);
  for (Index i = 0; i < count; ++i)
    state(message(i, ".name"), metrics[i].first), state(message(i, ".value"), metrics[i].second);
}

}  // namespace halfstep::detail
