#pragma once

#include <halfstep/autograd/parameter_list.hpp>
#include <halfstep/tensor/state.hpp>
#include <halfstep/train/progress.hpp>

#include <functional>
#include <optional>
#include <type_traits>

namespace halfstep::detail {

using VisitState = std::function<void(State)>;

/// A callback that keeps a model's weights. The Trainer sees to it that they are all that the optimizer trains.
struct WeightKeeper {
  const char* keeper_name;
  ParameterList kept_parameters;
};

/// A callback that saves and restores a whole run.
class RunKeeper {
 public:
  virtual ~RunKeeper() = default;
  virtual bool resume(Runtime& runtime, const VisitState& run) = 0;
  /// Asked after each step, and after any evaluation that follows it.
  virtual bool is_due(const Progress& progress, bool last) = 0;
  virtual void keep(Index step, Runtime& runtime, const VisitState& run) = 0;
};

/// A callback that only writes a record of the run. Once training has begun, its failure is no reason to stop.
struct RecordWriter {};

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

/// A callback without its type. What it lacks is null.
struct Callback {
  using Hook = void (*)(void* object, Progress&);

  void* object;
  Hook on_start = nullptr, on_report = nullptr, on_evaluation = nullptr, on_epoch = nullptr, on_end = nullptr;
  bool (*finished)(void* object) = nullptr;
  Index (*host_bytes)(void* object) = nullptr;
  void (*visit_state)(void* object, State&) = nullptr;
  std::string state_name = "own";
  const WeightKeeper* weight_keeper = nullptr;
  RunKeeper* run_keeper = nullptr;
  bool only_records = false;
};

/// Every name that the Trainer looks for. In a class that derives from this and from a callback, a name is ambiguous
/// just if the callback has it too, be it private, overloaded or a template.
struct HookNames {
  int on_start, on_report, on_evaluation, on_epoch, on_end, finished, visit_state;
};
struct Nothing {};
template <class C>
struct BesideHookNames : std::conditional_t<std::is_class_v<C> && !std::is_final_v<C>, C, Nothing>, HookNames {};

// Whether C has the member in a form that the call does not fit.
// NOLINTBEGIN(bugprone-macro-parentheses): a type and a member's name cannot have them.
#define HALFSTEP_MISFITS(C, member, callable) \
  (!(callable) && (                           \
                      requires { &C::member; } || !requires { &BesideHookNames<std::remove_const_t<C>>::member; }))
// NOLINTEND(bugprone-macro-parentheses)

template <class C>
Callback erase_callback(C& c) {
  constexpr bool starts = requires(const Progress& p) { c.on_start(p); };
  constexpr bool reports = requires(const Progress& p) { c.on_report(p); };
  constexpr bool evaluates = requires(const Progress& p) { c.on_evaluation(p); };
  constexpr bool epochs = requires(const Progress& p) { c.on_epoch(p); };
  constexpr bool ends = requires(Progress & p) { c.on_end(p); };
  constexpr bool finishes = requires { static_cast<bool>(c.finished()); };
  constexpr bool has_state = requires(State state) { c.visit_state(state); };
  constexpr bool hooks_fit = !HALFSTEP_MISFITS(C, on_start, starts) && !HALFSTEP_MISFITS(C, on_report, reports) &&
                             !HALFSTEP_MISFITS(C, on_evaluation, evaluates) && !HALFSTEP_MISFITS(C, on_epoch, epochs);
  static_assert(hooks_fit,
                "halfstep: a callback's on_start, on_report, on_evaluation and on_epoch must be public and take a "
                "const Progress&, and must be const if the callback is.");
  static_assert(!HALFSTEP_MISFITS(C, on_end, ends) && !HALFSTEP_MISFITS(C, finished, finishes) &&
                    !HALFSTEP_MISFITS(C, visit_state, has_state),
                "halfstep: a callback's on_end(Progress&), finished() and visit_state(State) must be public and take "
                "just those arguments, and must be const if the callback is.");
  static_assert(
      !hooks_fit || starts || reports || evaluates || epochs || ends,
      "halfstep: a callback needs on_report, on_evaluation or on_epoch, each of which takes a const Progress&.");

  Callback erased{.object = const_cast<std::remove_const_t<C>*>(std::addressof(c))};
  if constexpr (starts) erased.on_start = [](void* o, Progress& p) { static_cast<C*>(o)->on_start(std::as_const(p)); };
  if constexpr (reports)
    erased.on_report = [](void* o, Progress& p) { static_cast<C*>(o)->on_report(std::as_const(p)); };
  if constexpr (evaluates)
    erased.on_evaluation = [](void* o, Progress& p) { static_cast<C*>(o)->on_evaluation(std::as_const(p)); };
  if constexpr (epochs) erased.on_epoch = [](void* o, Progress& p) { static_cast<C*>(o)->on_epoch(std::as_const(p)); };
  if constexpr (ends) erased.on_end = [](void* o, Progress& p) { static_cast<C*>(o)->on_end(p); };
  if constexpr (finishes) erased.finished = [](void* o) { return static_cast<bool>(static_cast<C*>(o)->finished()); };
  if constexpr (has_state) erased.visit_state = [](void* o, State& state) { static_cast<C*>(o)->visit_state(state); };
  if constexpr (requires { C::state_name; }) erased.state_name = C::state_name;
  if constexpr (std::is_base_of_v<WeightKeeper, C>) erased.weight_keeper = &c;
  if constexpr (std::is_base_of_v<RunKeeper, C>) erased.run_keeper = &c;
  erased.host_bytes = [](void* o) { return host_bytes_of(*static_cast<C*>(o)); };
  erased.only_records = std::is_base_of_v<RecordWriter, C>;
  return erased;
}

#undef HALFSTEP_MISFITS

/// A run's callbacks, which must outlive this.
class Callbacks {
 public:
  template <class... All>
  explicit Callbacks(All&... callbacks) {
    (add(callbacks), ...);
  }

  template <class C>
  void add(C& callback) {
    append(erase_callback(callback));
  }

  /// For a callback that a program uses only at times.
  template <class C>
  void add(std::optional<C>& callback) {
    if (callback) add(*callback);
  }

  const std::vector<Callback>& all() const { return all_; }
  RunKeeper* keeper() const { return keeper_; }

  bool end_run() const;

  Index host_bytes() const;

  /// By name, so that a resumed run may have other callbacks, or another order.
  void visit_state(const State& state) const;

 private:
  void append(Callback callback);

  std::vector<Callback> all_;
  RunKeeper* keeper_ = nullptr;
};

void visit_metrics(const State& state, Metrics& metrics);

}  // namespace halfstep::detail

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/train/callbacks.ipp>
#endif
