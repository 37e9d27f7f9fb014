#pragma once

#include <halfstep/autograd/tape.hpp>

namespace halfstep::detail {

[[gnu::noinline]] HALFSTEP_CORE_INLINE TapeState& tape_state(Runtime& runtime) { return runtime.part<TapeState>(); }

HALFSTEP_CORE_INLINE Node::~Node() {
  backward = {};
  while (!inputs.empty()) {
    const std::shared_ptr<Node> input = std::move(inputs.back());
    inputs.pop_back();
    if (input.use_count() != 1) continue;
    input->backward = {};
    for (auto& next : input->inputs) inputs.push_back(std::move(next));
  }
}

HALFSTEP_CORE_INLINE Tape collect_tape(std::vector<std::shared_ptr<Node>> pending, std::uint64_t after) {
  Tape tape;
  while (!pending.empty()) {
    const std::shared_ptr<Node> node = std::move(pending.back());
    pending.pop_back();
    if (!node || node->order <= after || !tape.emplace(node->order, node).second) continue;
    require(static_cast<bool>(node->backward), "backward: an earlier backward pass has already released what '",
            node->op, "' saved; add the losses and call backward once, or detach() the shared value");
    pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
  }
  return tape;
}

HALFSTEP_CORE_INLINE void run_tape(Tape tape, const Pass& pass) {
  Inspector* const inspector = tape_state(pass.runtime).inspector;
  for (; !tape.empty(); tape.erase(tape.begin())) {
    Node& node = *tape.begin()->second;
    if (inspector) inspector->before_backward(node);
    std::exchange(node.backward, {})(node, pass);
    if (inspector) inspector->after_backward(node);
    node.inputs.clear();
    node.gradient_sums = {};
    if (pass.after_node) pass.after_node(node.order);
  }
  pass.sums.finish(pass.runtime);
}

}  // namespace halfstep::detail
