#pragma once

#include <halfstep/autograd/op.hpp>

namespace halfstep::detail {

[[gnu::noinline]] HALFSTEP_CORE_INLINE const void* AnyParameterUse::weights() const {
  if (!state) return nullptr;
  require(state->version == version, "backward: the parameter '", state->path, "' has changed since the forward pass");
  return (copy ? copy : state->compute)->data();
}

[[gnu::noinline]] HALFSTEP_CORE_INLINE bool reach_parameter(const std::shared_ptr<ParameterState>& state,
                                                            const Pass& pass) {
  pass.sums.make_way(pass.runtime, state.get());
  state->require_open_to(*pass.accumulation);
  const bool accumulate = state->gradient.present && state->gradient.accumulation == pass.accumulation;
  note_gradient(state, pass.accumulation);
  return accumulate;
}

[[gnu::noinline]] HALFSTEP_CORE_INLINE NodeBuilder::NodeBuilder(const char* name, Runtime& runtime)
    : name_(name), runtime_(runtime), tape_(tape_state(runtime)) {}

HALFSTEP_CORE_INLINE NodeBuilder::~NodeBuilder() = default;

[[gnu::noinline]] HALFSTEP_CORE_INLINE void NodeBuilder::add_input(const Runtime& owner,
                                                                   const std::shared_ptr<Node>& node) {
  require(&owner == &runtime_, name_, ": its inputs belong to different contexts");
  inputs_.push_back(runtime_.recording ? node : nullptr);
  recorded_ |= inputs_.back() != nullptr;
}

[[gnu::noinline]] HALFSTEP_CORE_INLINE AnyParameterUse
NodeBuilder::use_rows(const std::shared_ptr<ParameterState>& state) {
  require(state != nullptr, name_, ": a parameter has been moved from");
  require(!state->view, name_, ": a ParameterView is for kernels of your own; give ops a Parameter");
  require(state->compute || !tape_.has_model || !state->path.empty(), name_, ": a parameter of shape ", state->shape,
          " has no values, because it is missing from its model's visit, or was added or replaced after "
          "context.initialize(model)");
  const Runtime& owner = state->runtime();
  const bool trained = runtime_.recording && !state->frozen && state->has_master();
  require(&owner == &runtime_ || !trained, name_, ": the parameter '", state->path,
          "' belongs to another context, which may read it only in evaluation() or no_grad()");
  require(owner.options.device_index == runtime_.options.device_index, name_, ": the parameter '", state->path,
          "' is on another GPU");
  require(!owner.shapes_only() || runtime_.shapes_only(), name_, ": the parameter '", state->path,
          "' belongs to a dry run, or to a context that is planning");
  if (trained && runtime_.trace) tape_.preserve(*runtime_.trace, state);
  // The number of rows that have a gradient changes at each step, and a compiled program's sizes cannot.
  if (trained && runtime_.compiles && !state->sparse.dense) state->make_dense();
  recorded_ |= trained;
  if (trained && runtime_.all_reduce) trains_.push_back(state.get());
  if (tape_.inspector) tape_.inspector->uses(state->path);
  tape_.used_versions += RandomKey{reinterpret_cast<std::uintptr_t>(state.get())}.fork(state->version).value;
  return {.state = state, .version = state->version, .trained = trained};
}

[[gnu::noinline]] HALFSTEP_CORE_INLINE AnyParameterUse NodeBuilder::use(const std::shared_ptr<ParameterState>& state) {
  AnyParameterUse whole = use_rows(state);
  if (whole.trained && !state->sparse.dense) state->make_dense();
  if (state->backlog()) {
    whole.copy = allocate(runtime_, state->size() * state->type->compute_bytes, Purpose::activations);
    state->sparse.table->kernels->catch_up(runtime_, *state, {.count = state->shape[0], .narrow = whole.copy->data()});
  }
  return whole;
}

[[gnu::noinline]] HALFSTEP_CORE_INLINE std::shared_ptr<Node> NodeBuilder::finish(Index size, BackwardStep backward) {
  if (!recorded_) return nullptr;
  auto node = std::make_shared<Node>();
  node->op = name_;
  node->order = ++tape_.recorded_ops;
  node->size = size;
  node->inputs = std::move(inputs_);
  node->trains = std::move(trains_);
  node->backward = std::move(backward);
  return node;
}

[[gnu::noinline]] HALFSTEP_CORE_INLINE void NodeBuilder::show(const Format& format,
                                                              const std::shared_ptr<Allocation>& values, Index size,
                                                              Node* node) const {
  if (tape_.inspector == nullptr) return;
  const int site = tape_.inspector->produced(name_, format, values, size);
  if (node != nullptr) node->site = site;
}

}  // namespace halfstep::detail
