#pragma once

#include <halfstep/autograd/initializer.hpp>
#include <halfstep/autograd/parameter_type.hpp>
#include <halfstep/autograd/table_rows.hpp>
#include <halfstep/autograd/tape.hpp>
#include <halfstep/tensor/stored_floats.hpp>

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace halfstep::detail {

/// Asks that a parameter's compute weights lie end to end with those of others of its size, so that one product can
/// read them all.
struct Neighbours {
  std::shared_ptr<std::weak_ptr<Allocation>> whole{};
  Index place = 0, count = 0;

  [[gnu::cold]] std::shared_ptr<Allocation> allocate(Runtime& runtime, Index bytes) const {
    if (!whole) return std::make_shared<Allocation>(runtime, bytes, Purpose::weights);
    auto shared = whole->lock();
    if (!shared || &shared->memory() != &runtime)
      *whole = shared = std::make_shared<Allocation>(runtime, count * bytes, Purpose::weights);
    return std::make_shared<Allocation>(shared, place * bytes);
  }
};

/// A parameter without its types, so that one optimizer can hold those of several policies.
struct ParameterState {
  Shape shape{};
  Initializer initializer{};
  std::string path{};
  const ParameterType* type = nullptr;  ///< Known once its model has been walked.
  bool frozen = false;
  bool statistic = false;  ///< Its `gradient` is the value that it is to have after the step.
  std::uint64_t version = 0;

  std::shared_ptr<Allocation> compute{};
  std::shared_ptr<Allocation> master{};  ///< Is `compute` when the types agree, and null in an inference context.
  /// Gives the master's values again, from their file or seed, while the version is `source_version`. So a frozen
  /// parameter can do without the master, and still be saved or thawed with every bit.
  std::function<void(Index first, std::span<float> piece)> source{};
  std::uint64_t source_version = 0;
  std::uint64_t loaded_version = 0;  ///< The one that a whole model's file gave it, if any did.
  std::uint64_t merged_version = 0;  ///< The one that it got instead, if that file had an adapter for it.
  std::shared_ptr<Allocation> gradient{};
  bool has_gradient = false;
  std::shared_ptr<Window> window{};  ///< The units of the gradient; null when it is unscaled.
  const Window* origin = nullptr;    ///< The backward passes that made it, unscaled or not.

  /// While there is one, `gradient` is null; with a backlog, `compute` and `master` are out of date.
  std::optional<TableRows> by_rows{};
  Index planned_rows = 0;  ///< Of that gradient, for the worst batch.
  bool dense = false;      ///< Something has needed all of its gradient or update, and probably will again.
  Neighbours neighbours{};
  std::shared_ptr<Shard> shard{};  ///< While there is one, only its owner has `master`.
  bool summed = false;             ///< Whether the gradient is that of all ranks.

  std::shared_ptr<Allocation> user_gradient{};  ///< Only a ParameterView has one.
  bool user_gradient_is_compute = false;        ///< Its type; otherwise it is the accumulator's.

  /// The true gradient is the stored one times this, over the loss scale. The user takes a view's mean.
  double gradient_share() const { return window && !user_gradient ? window->share() : 1; }

  Index size() const { return shape.elements(); }
  Index width() const { return shape.elements(1, shape.rank()); }
  const Backlog* backlog() const { return by_rows && by_rows->backlog ? &*by_rows->backlog : nullptr; }

  [[gnu::noinline]] void end_backlog() {
    if (!backlog()) return;
    by_rows->kernels->catch_up(runtime(), *this, {shape[0]});
    by_rows->backlog.reset();
  }

  [[gnu::noinline]] void make_dense() {
    end_backlog();
    if (by_rows && has_gradient) {
      const auto places = Buffer<std::int32_t>::copy_of(runtime(), by_rows->gradient.place_of);
      if (!gradient)
        gradient =
            std::make_shared<Allocation>(runtime(), size() * by_rows->kernels->gradient_bytes, Purpose::gradients);
      by_rows->kernels->gather_gradient(*this, places.data(), places.size(), gradient->data());
    }
    by_rows.reset();
    dense = true;
  }

  bool has_master() const { return master || shard; }
  bool is_as_loaded() const { return version > 0 && loaded_version == version; }
  bool is_as_merged() const { return version > 0 && merged_version == version; }
  bool has_source() const { return source && source_version == version; }

  Runtime& runtime() const {
    if (!compute)
      fail("a parameter of shape ", shape, " has no values yet: call context.initialize(model) or load it first");
    return static_cast<Runtime&>(compute->memory());
  }

  void clear_gradient() {
    has_gradient = summed = false;
    window = nullptr;
    origin = nullptr;
    if (gradient && gradient->purpose() == Purpose::step_gradients) gradient = nullptr;
  }

  template <class A>
  Buffer<A> gradient_buffer() {
    if (!gradient) gradient = Buffer<A>(runtime(), size(), runtime().gradient_purpose).allocation();
    return {gradient, size()};
  }
};

/// Call it before a trace changes a parameter, which is then put back when the trace ends.
[[gnu::cold]] inline void preserve(Trace& trace, const std::shared_ptr<ParameterState>& state) {
  if (trace.undo.contains(state.get())) return;
  trace.undo[state.get()] = [state, before = *state] { *state = before; };
  state->clear_gradient();
}

/// Has the first real step make the room that a table's gradient has in this trace, if there is one.
inline void provide_rows(const std::shared_ptr<ParameterState>& table) {
  if (Trace* trace = table->runtime().trace) {
    trace->provisions[table.get()] = [weak = std::weak_ptr(table), capacity = table->by_rows->gradient.capacity] {
      if (const auto state = weak.lock()) state->planned_rows = capacity;
    };
  }
}

/// Clears the gradients of a window that no optimizer has consumed. Returns the path of a statistic among them, if any.
inline std::string drop_gradients(const Window& window) {
  std::string statistic;
  for (const auto& weak : window.reached) {
    const auto state = weak.lock();
    if (!state || state->origin != &window) continue;
    state->clear_gradient();
    if (state->statistic) statistic = state->path;
  }
  return statistic;
}

}  // namespace halfstep::detail
