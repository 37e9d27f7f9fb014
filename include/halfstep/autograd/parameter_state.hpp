#pragma once

#include <halfstep/autograd/initializer.hpp>
#include <halfstep/autograd/tape.hpp>
#include <halfstep/backend/kernels/elementwise.hpp>
#include <halfstep/tensor/tensor.hpp>

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace halfstep::detail {

/// A parameter without its types, so that one optimizer can hold those of several policies.
struct ParameterState {
  Shape shape{};
  Initializer initializer{};
  std::string path{};
  bool frozen = false;
  bool statistic = false;  ///< Its `gradient` is the value that it is to have after the step.
  std::uint64_t version = 0;

  std::shared_ptr<Allocation> compute{};
  std::shared_ptr<Allocation> master{};  ///< Is `compute` when the types agree, and null in an inference context.
  /// Gives the master's values again, from their file or seed, while the version is `source_version`. So a frozen
  /// parameter can do without the master, and still be saved or thawed with every bit.
  std::function<void(Index first, std::span<float> piece)> source{};
  std::uint64_t source_version = 0;
  std::shared_ptr<Allocation> gradient{};
  bool has_gradient = false;
  std::shared_ptr<Window> window{};  ///< The units of the gradient; null when it is unscaled.
  const Window* origin = nullptr;    ///< The backward passes that made it, unscaled or not.

  Index size() const { return shape.elements(); }

  bool has_source() const { return source && source_version == version; }

  Runtime& runtime() const {
    if (!compute)
      fail("a parameter of shape ", shape, " has no values yet: call context.initialize(model) or load it first");
    return static_cast<Runtime&>(compute->memory());
  }

  void clear_gradient() {
    has_gradient = false;
    window = nullptr;
    origin = nullptr;
  }

  template <class A>
  Buffer<A> gradient_buffer() {
    if (!gradient) gradient = Buffer<A>(runtime(), size(), Lifetime::model).allocation();
    return {gradient, size()};
  }
};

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

template <class To, class P>
std::vector<To> read_values(const ParameterState& state) {
  using T = typename P::compute;
  state.runtime();
  if (state.master) return convert_all<To>(Buffer<typename P::master>(state.master, state.size()).read());
  const std::vector<T> narrow = Buffer<T>(state.compute, state.size()).read();
  if (!state.has_source()) return convert_all<To>(narrow);
  std::vector<float> values(narrow.size());
  state.source(0, values);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const auto held = convert<double>(narrow[i]), read = convert<double>(convert<T>(values[i]));
    if (held != read && (math::is_finite(held) || math::is_finite(read)))
      fail("the file that the frozen parameter '", state.path, "' came from has been overwritten in place");
  }
  return convert_all<To>(values);
}

/// Whether a source owns what it refers to, and would give the same values again.
enum class Repeatable { no, yes };

/// Sets all values, a piece at a time so that no second copy is held. `source(first, values)` fills in each piece.
/// A parameter that had none gets them only once the source has delivered everything.
template <class P, class D, Repeatable Again = Repeatable::no, class Source>
void write_values(ParameterState& state, Runtime& runtime, const Source& source) {
  using A = typename P::accumulator;
  using T = typename P::compute;
  const Index size = state.size();
  constexpr bool one_type = std::is_same_v<typename P::master, T>;
  auto compute = state.compute, master = state.master;
  if (compute) {
    require(&state.runtime() == &runtime, "the parameter '", state.path, "' belongs to another context");
  } else {
    compute = Buffer<T>(runtime, size, Lifetime::model).allocation();
  }
  constexpr bool keeps_source = Again == Repeatable::yes && !one_type;
  if (runtime.options.inference || (keeps_source && state.frozen)) {
    master = nullptr;
  } else if (!master) {
    master = one_type ? compute : Buffer<A>(runtime, size, Lifetime::model).allocation();
  }
  ++state.version;
  constexpr Index piece = Index{1} << 18;
  std::vector<A> values;
  for (Index first = 0; first < size; first += piece) {
    values.resize(least(piece, size - first));
    source(first, std::span<A>(values));
    if (master && !one_type) Buffer<A>(master, size).write(first, values);
    const auto wide = Buffer<A>::copy_of(runtime, values);
    launch<D>(runtime, kernel::Convert<A, T>{{wide.size()}, wide.data(), static_cast<T*>(compute->data()) + first});
  }
  state.compute = compute;
  state.master = master;
  state.source = nullptr;
  state.source_version = state.version;
  if constexpr (keeps_source) {
    if (!runtime.options.inference) state.source = source;
  }
}

}  // namespace halfstep::detail
