#pragma once

#include <halfstep/autograd/initializer.hpp>
#include <halfstep/autograd/tape.hpp>
#include <halfstep/backend/kernels/elementwise.hpp>
#include <halfstep/tensor/tensor.hpp>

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
  std::shared_ptr<Allocation> gradient{};
  bool has_gradient = false;
  std::shared_ptr<Window> window{};  ///< The units of the gradient; null when it is unscaled.
  const Window* origin = nullptr;    ///< The backward passes that made it, unscaled or not.

  Index size() const { return shape.elements(); }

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
  state.runtime();
  if (state.master) return convert_all<To>(Buffer<typename P::master>(state.master, state.size()).read());
  return convert_all<To>(Buffer<typename P::compute>(state.compute, state.size()).read());
}

/// Sets all values, a piece at a time so that no second copy is held. `source(first, values)` fills in each piece.
/// A parameter that had none gets them only once the source has delivered everything.
template <class P, class D, class Source>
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
    if (!runtime.options.inference)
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
}

}  // namespace halfstep::detail
