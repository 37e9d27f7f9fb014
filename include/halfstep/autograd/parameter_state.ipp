#pragma once

#include <halfstep/autograd/parameter_state.hpp>

namespace halfstep::detail {

[[gnu::cold]] HALFSTEP_CORE_INLINE std::shared_ptr<Allocation> Neighbours::allocate(Runtime& runtime,
                                                                                    Index bytes) const {
  if (!whole) return detail::allocate(runtime, bytes, Purpose::weights);
  auto shared = whole->lock();
  if (!shared || &shared->memory() != &runtime) {
    shared = detail::allocate(runtime, count * bytes, Purpose::weights);
    *whole = shared;
  }
  return std::make_shared<Allocation>(shared, place * bytes);
}

HALFSTEP_CORE_INLINE Runtime& ParameterState::runtime() const {
  if (!compute)
    fail("a parameter of shape ", shape, " has no values yet: call context.initialize(model) or load it first");
  return static_cast<Runtime&>(compute->memory());
}

HALFSTEP_CORE_INLINE const std::shared_ptr<Allocation>& ParameterState::gradient_array() {
  if (!gradient.values)
    gradient.values = allocate(runtime(), size() * type->accumulator_bytes, tape_state(runtime()).gradient_purpose);
  return gradient.values;
}

HALFSTEP_CORE_INLINE void ParameterState::require_open_to(const Accumulation& accumulation) const {
  if (!gradient.present || gradient.accumulation.get() == &accumulation) return;
  require(gradient.accumulation != nullptr, "backward: the gradient of '", path,
          "' has been unscaled or assigned; step, or clear the gradients, before the next backward pass");
  require(!gradient.accumulation->open, "backward: '", path, "' still holds a gradient from another loss scaler");
}

HALFSTEP_CORE_INLINE void ParameterState::clear_gradient() {
  const bool for_one_step = gradient.values && gradient.values->purpose() == Purpose::step_gradients;
  gradient = {.values = for_one_step ? nullptr : gradient.values};
}

HALFSTEP_CORE_INLINE void ParameterState::end_backlog() {
  if (!backlog()) return;
  sparse.table->kernels->catch_up(runtime(), *this, {.count = shape[0]});
  sparse.table->backlog.reset();
}

[[gnu::cold]] HALFSTEP_CORE_INLINE void ParameterState::make_dense() {
  end_backlog();
  if (sparse.table && gradient.present) {
    const auto places = Buffer<std::int32_t>::copy_of(runtime(), sparse.table->gradient.place_of);
    if (!gradient.values) gradient.values = allocate(runtime(), size() * type->accumulator_bytes, Purpose::gradients);
    sparse.table->kernels->gather_gradient(*this, places.data(), places.size(), gradient.values->data());
  }
  sparse.table.reset();
  sparse.dense = true;
}

[[gnu::cold, gnu::noinline]] HALFSTEP_CORE_INLINE std::shared_ptr<ParameterState> make_parameter(
    const Shape& shape, Initializer initializer, bool statistic) {
  auto state = std::make_shared<ParameterState>();
  state->shape = shape;
  state->initializer = std::move(initializer);
  state->statistic = statistic;
  return state;
}

HALFSTEP_CORE_INLINE void note_gradient(const std::shared_ptr<ParameterState>& state,
                                        const std::shared_ptr<Accumulation>& accumulation) {
  Gradient& gradient = state->gradient;
  if (gradient.origin != accumulation.get()) accumulation->reached.push_back(state);
  gradient.present = true;
  gradient.accumulation = accumulation;
  gradient.origin = accumulation.get();
}

[[gnu::cold]] HALFSTEP_CORE_INLINE void preserve(Trace& trace, const std::shared_ptr<ParameterState>& state) {
  if (trace.undo.contains(state.get())) return;
  trace.undo[state.get()] = [state, before = *state] { *state = before; };
  state->clear_gradient();
}

HALFSTEP_CORE_INLINE void provide_rows(const std::shared_ptr<ParameterState>& table) {
  Trace* const trace = table->runtime().trace;
  if (trace == nullptr) return;
  trace->provisions[table.get()] = [weak = std::weak_ptr(table), capacity = table->sparse.table->gradient.capacity] {
    if (const auto state = weak.lock()) state->sparse.planned_rows = capacity;
  };
}

HALFSTEP_CORE_INLINE std::string drop_gradients(const Accumulation& accumulation) {
  std::string statistic;
  for (const auto& weak : accumulation.reached) {
    const auto state = weak.lock();
    if (!state || state->gradient.origin != &accumulation) continue;
    state->clear_gradient();
    if (state->statistic) statistic = state->path;
  }
  return statistic;
}

}  // namespace halfstep::detail
